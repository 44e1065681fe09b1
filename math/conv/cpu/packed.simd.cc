// Some pixels and channels of a convolution: see PackedJob.

#include <algorithm>

#include "math/conv/cpu/packed_job.h"
#include "math/conv/cpu/streams.h"

namespace plo::detail::cpu {
namespace {

using Block = PackedJob::Block;
using Chunk = PackedJob::Chunk;

constexpr int kTableWidth = PackedJob::kTableWidth;
// A tile's sums, a block's weights and one input fill the 32 or 16 registers. A wide block needs
// fewer loads for its products, but suits only outputs that fill it.
constexpr PackedKernel::Shape kWide = {6, kVectorBytes == 64 ? 4 : 2};
constexpr PackedKernel::Shape kUsual = kVectorBytes == 64 ? PackedKernel::Shape{8, 3} : kWide;

enum Wanted : uint8_t { kWeights, kInputs, kResiduals, kResults, kKinds };
using Upcoming = Prefetches<kKinds>;

// Fills a task's table of pointers.
class Windows {
 public:
  Windows(const PackedJob& job, const ConvArgs& args, const PackedScratch& scratch)
      : job_(job),
        p_(job.problem),
        x_(static_cast<const float*>(args.x)),
        gate_(static_cast<const float*>(args.gate)),
        scratch_(scratch),
        patch_(scratch.patches) {}

  void List(Range pixels) {
    const auto segments = std::ssize(job_.segments);
    const int64_t row = pixels.begin / p_.w.output, slab = row / p_.h.output;
    Pixel at{slab / p_.d.output, slab % p_.d.output, row % p_.h.output, pixels.begin % p_.w.output};
    const int64_t step = p_.w.stride * p_.x_channels();
    const float** table = scratch_.table;
    bool* is_padding = scratch_.is_padding;
    for (int64_t first = pixels.begin; first < pixels.end; first += job_.tile) {
      const auto count = static_cast<int>(Min(pixels.end - first, job_.tile));
      Origin origins[kTableWidth];
      origins[0] = OriginOf(at);
      const int64_t reach = (count - 1) * p_.w.stride + p_.w.span();
      if (!p_.gated && origins[0].is_inside && origins[0].w + reach <= p_.w.input &&
          at.w + count <= p_.w.output) {
        const float* starts[kTableWidth];
        for (int i = 0; i < kTableWidth; ++i)
          starts[i] = x_ + origins[0].element + (i < count ? i : 0) * step;
        ListInside(starts, table, is_padding);
        Advance(at, count);
      } else {
        for (int i = 0; i < count; ++i, Advance(at, 1)) origins[i] = OriginOf(at);
        ListAny(origins, count, table, is_padding);
      }
      table += segments * kTableWidth;
      is_padding += segments;
    }
  }

 private:
  struct Pixel {
    int64_t sample, d, h, w;
  };

  // Where a window starts, perhaps in the padding.
  struct Origin {
    int64_t sample, d, h, w, element;
    bool is_inside;
  };

  // At most to the start of the next row.
  PLO_INLINE void Advance(Pixel& at, int count) const {
    at.w += count;
    if (at.w < p_.w.output) return;
    at.w = 0;
    if (++at.h < p_.h.output) return;
    at.h = 0;
    if (++at.d < p_.d.output) return;
    at.d = 0;
    ++at.sample;
  }

  PLO_INLINE Origin OriginOf(const Pixel& at) const {
    const auto fits = [](const Axis& axis, int64_t start) {
      return start >= 0 && start + axis.span() <= axis.input;
    };
    const int64_t sample = at.sample, d = p_.d.Start(at.d), h = p_.h.Start(at.h),
                  w = p_.w.Start(at.w);
    const int64_t position = ((sample * p_.d.input + d) * p_.h.input + h) * p_.w.input + w;
    return {sample,
            d,
            h,
            w,
            position * p_.x_channels(),
            fits(p_.d, d) && fits(p_.h, h) && fits(p_.w, w)};
  }

  PLO_INLINE void ListInside(const float* const* starts, const float** table,
                             bool* is_padding) const {
    for (const PackedJob::Segment& segment : job_.segments) {
      const int64_t distance = segment.distance;
      for (int i = 0; i < kTableWidth; ++i) table[i] = starts[i] + distance;
      table += kTableWidth;
      *is_padding++ = false;
    }
  }

  void ListAny(const Origin* origins, int count, const float** table, bool* is_padding) {
    for (const PackedJob::Segment& segment : job_.segments) {
      bool any = false;
      for (int i = 0; i < kTableWidth; ++i) {
        table[i] = i < count ? Locate(origins[i], segment) : scratch_.zeros;
        any = any || table[i] != scratch_.zeros;
      }
      table += kTableWidth;
      *is_padding++ = !any;
    }
  }

  PLO_INLINE const float* Locate(const Origin& origin, const PackedJob::Segment& segment) {
    if (origin.is_inside && !p_.gated) return x_ + origin.element + segment.distance;
    const auto has = [](const Axis& axis, int64_t at) { return at >= 0 && at < axis.input; };
    if (!has(p_.d, origin.d + segment.d) || !has(p_.h, origin.h + segment.h)) return scratch_.zeros;
    const int64_t element = origin.element + segment.distance, w = origin.w + segment.w;
    if (job_.joins_rows && (w < 0 || w + p_.w.ksize > p_.w.input)) return PaddedRow(element, w);
    if (!job_.joins_rows && !has(p_.w, w)) return scratch_.zeros;
    return p_.gated ? Gated(x_ + element, gate_ + origin.sample * p_.inputs) : x_ + element;
  }

  const float* PaddedRow(int64_t element, int64_t w) {
    const int64_t begin = Min(Max(-w, 0), p_.w.ksize) * p_.inputs;
    const int64_t end = Min(Max(p_.w.input - w, 0), p_.w.ksize) * p_.inputs;
    std::fill_n(patch_, job_.length, 0.0F);
    if (begin < end) std::copy_n(x_ + (element + begin), end - begin, patch_ + begin);
    return std::exchange(patch_, patch_ + job_.length);
  }

  const float* Gated(const float* pixel, const float* gate) {
    int64_t i = 0;
    for (; i + kWidth <= job_.length; i += kWidth)
      Store(patch_ + i, Load(pixel + i) * Load(gate + i), kWidth);
    for (; i < job_.length; ++i) patch_[i] = pixel[i] * gate[i];
    return std::exchange(patch_, patch_ + job_.length);
  }

  const PackedJob& job_;
  const ConvProblem& p_;
  const float *x_, *gate_;
  const PackedScratch& scratch_;
  float* patch_;
};

// One chunk of one block, for every tile of a task.
struct Pass {
  const float* const* table;  // At the chunk's first segment.
  const bool* is_padding;
  int64_t all_segments, segments;
  int64_t offset, elements;  // Within a segment.
  const float* weights;
  float* sums;
  bool is_first, is_last;
  const float* residual;  // May be null. These two are at the task's first pixel.
  float* y;
  int64_t pixels, residual_pitch, y_pitch;
  int last_lanes;  // Of the last vector.
  FloatVector bias[kWide.vectors], low, high;
};

template <int kPixels, int kVectors>
struct Sums {
  template <typename F>
  PLO_INLINE void Each(const F& visit) {
    Unrolled<kPixels>([&](int i) PLO_LAMBDA {
      Unrolled<kVectors>([&](int v) PLO_LAMBDA { visit(at[i][v], i, v); });
    });
  }

  template <bool kPrefetches>
  PLO_INLINE void AddProducts(const float* const* table, int64_t offset, int64_t elements,
                              const float* weights, const float* ahead) {
    const float* rows[kPixels];
    Unrolled<kPixels>([&](int i) PLO_LAMBDA { rows[i] = table[i] + offset + elements; });
    // Counting up to 0 saves a register and a comparison.
#pragma GCC unroll 2
    for (int64_t k = -elements; k != 0; ++k, weights += kVectors * kWidth) {
      FloatVector factors[kVectors];
      Unrolled<kVectors>([&](int v) PLO_LAMBDA { factors[v] = Load(weights + v * kWidth); });
      if constexpr (kPrefetches) Prefetch<true>(ahead, (k + elements) * kLineFloats);
      Unrolled<kPixels>([&](int i) PLO_LAMBDA {
        const auto input = Broadcast<FloatVector>(rows[i][k]);
        Unrolled<kVectors>([&](int v)
                               PLO_LAMBDA { at[i][v] = MultiplyAdd(input, factors[v], at[i][v]); });
      });
    }
  }

  PLO_INLINE void AddChannels(const float* const* table, int64_t offset, const float* weights) {
    FloatVector factors[kVectors];
    Unrolled<kVectors>([&](int v) PLO_LAMBDA { factors[v] = Load(weights + v * kWidth); });
    Each([&](FloatVector& sum, int i, int v) PLO_LAMBDA {
      sum = MultiplyAdd(Load(table[i] + offset + v * kWidth), factors[v], sum);
    });
  }

  FloatVector at[kPixels][kVectors];
};

// For a tile that lacks pixels or lanes.
[[gnu::noinline]] void FinishRagged(const Pass& pass, const float* sums, int64_t first, int pixels,
                                    int vectors) {
  for (int64_t i = first; i < Min(first + pixels, pass.pixels); ++i) {
    for (int v = 0; v < vectors; ++v, sums += kWidth) {
      const int lanes = v + 1 == vectors ? pass.last_lanes : kWidth;
      FloatVector sum = Load(sums);
      if (pass.residual != nullptr)
        sum += LoadSome(pass.residual + i * pass.residual_pitch + v * kWidth, lanes);
      Store(pass.y + i * pass.y_pitch + v * kWidth, Smaller(pass.high, Larger(pass.low, sum)),
            lanes);
    }
  }
}

template <bool kDepthwise, int kTile, int kPixels, int kVectors>
PLO_INLINE void RunTile(const Pass& pass, int64_t tile, Upcoming& upcoming) {
  Sums<kPixels, kVectors> sums;
  float* held = pass.sums + tile * kTile * kVectors * kWidth;
  sums.Each([&](FloatVector& sum, int, int v)
                PLO_LAMBDA { sum = pass.is_first ? pass.bias[v] : FloatVector{}; });
  const float* const* table = pass.table + tile * pass.all_segments * kTableWidth;
  const bool* is_padding = pass.is_padding + tile * pass.all_segments;
  const float* weights = pass.weights;
  for (int64_t segment = 0; segment < pass.segments; ++segment, table += kTableWidth) {
    if constexpr (kDepthwise) {
      if (const float* ahead = upcoming.Take(2 * kVectors))
        Unrolled<2 * kVectors>([&](int i) PLO_LAMBDA { Prefetch<true>(ahead, i * kLineFloats); });
      sums.AddChannels(table, pass.offset, weights);
    } else if (!is_padding[segment]) {
      const float* ahead = upcoming.Take(pass.elements);
      ahead == nullptr
          ? sums.template AddProducts<false>(table, pass.offset, pass.elements, weights, ahead)
          : sums.template AddProducts<true>(table, pass.offset, pass.elements, weights, ahead);
    }
    weights += pass.elements * kVectors * kWidth;
  }

  // A long sum rounds less if each chunk is added up on its own.
  if (!pass.is_first) {
    sums.Each([&](FloatVector& sum, int i, int v)
                  PLO_LAMBDA { sum += Load(held + (i * kVectors + v) * kWidth); });
  }
  const int64_t first = tile * kTile;
  if (!pass.is_last || pass.last_lanes < kWidth || first + kPixels > pass.pixels) {
    sums.Each([&](FloatVector& sum, int i, int v)
                  PLO_LAMBDA { Store(held + (i * kVectors + v) * kWidth, sum, kWidth); });
    if (pass.is_last) FinishRagged(pass, held, first, kPixels, kVectors);
    return;
  }
  if (pass.residual != nullptr) {
    const float* residual = pass.residual + first * pass.residual_pitch;
    sums.Each([&](FloatVector& sum, int i, int v)
                  PLO_LAMBDA { sum += Load(residual + i * pass.residual_pitch + v * kWidth); });
  }
  float* y = pass.y + first * pass.y_pitch;
  const int64_t pitch = pass.y_pitch;
  const FloatVector low = pass.low, high = pass.high;
  sums.Each([&](FloatVector& sum, int i, int v) PLO_LAMBDA {
    Store(y + i * pitch + v * kWidth, Smaller(high, Larger(low, sum)), kWidth);
  });
}

template <bool kDepthwise, int kTile, int kVectors>
[[gnu::noinline]] void RunPass(const Pass& pass, Upcoming& upcoming) {
  int64_t tile = 0;
  for (; pass.pixels - tile * kTile > kTile / 2; ++tile)
    RunTile<kDepthwise, kTile, kTile, kVectors>(pass, tile, upcoming);
  const int64_t rest = pass.pixels - tile * kTile;
  if (rest == 1) RunTile<kDepthwise, kTile, 1, kVectors>(pass, tile, upcoming);
  if (rest > 1) RunTile<kDepthwise, kTile, kTile / 2, kVectors>(pass, tile, upcoming);
}

template <bool kDepthwise>
void RunPassOf(int vectors, const Pass& pass, Upcoming& upcoming) {
  if (vectors == 1) return RunPass<kDepthwise, kUsual.tile, 1>(pass, upcoming);
  if (vectors == 2) return RunPass<kDepthwise, kUsual.tile, 2>(pass, upcoming);
  if (vectors == kUsual.vectors)
    return RunPass<kDepthwise, kUsual.tile, kUsual.vectors>(pass, upcoming);
  RunPass<kDepthwise, kWide.tile, kWide.vectors>(pass, upcoming);
}

// The element of x after the last that the pixels before this one read, roughly.
int64_t InputsBefore(const ConvProblem& p, int64_t pixel) {
  int64_t position = 0, step = 1;
  for (const Axis* axis : {&p.w, &p.h, &p.d}) {
    position += std::clamp<int64_t>(axis->Start(pixel % axis->output) + axis->span() - 1, 0,
                                    axis->input - 1) *
                step;
    pixel /= axis->output;
    step *= axis->input;
  }
  return Min((pixel * step + position) * p.x_channels(), p.x_size());
}

void RunPacked(const PackedJob& job, const ConvArgs& args, const PackedTask& task,
               const PackedScratch& scratch) {
  const auto& [pixels, blocks, next_pixels, bounds, has_cold_weights] = task;
  Windows(job, args, scratch).List(pixels);
  const ConvProblem& p = job.problem;
  Upcoming upcoming;
  if (next_pixels > 0) {
    const int64_t first = InputsBefore(p, pixels.end), channels = p.y_channels();
    upcoming.Set(kInputs, static_cast<const float*>(args.x) + first,
                 InputsBefore(p, pixels.end + next_pixels) - first);
    if (p.residual) {
      upcoming.Set(kResiduals, static_cast<const float*>(args.residual) + pixels.end * channels,
                   next_pixels * channels);
    }
    upcoming.Set(kResults, static_cast<const float*>(args.result) + pixels.end * args.result_pitch,
                 (next_pixels - 1) * args.result_pitch + channels);
  }
  const auto* filter = static_cast<const float*>(args.filter);
  const auto weights_of = [&](const Block& block, const Chunk& chunk) {
    const int64_t row = chunk.segments.begin * job.length + chunk.elements.begin;
    return filter + block.weights + row * block.vectors * kWidth;
  };
  Pass pass{.all_segments = std::ssize(job.segments),
            .pixels = pixels.size(),
            .residual_pitch = p.y_channels(),
            .y_pitch = args.result_pitch,
            .low = Broadcast<FloatVector>(Narrow<float>(bounds.low)),
            .high = Broadcast<FloatVector>(Narrow<float>(bounds.high))};
  for (const Chunk& chunk : job.chunks) {
    pass.table = scratch.table + chunk.segments.begin * kTableWidth;
    pass.is_padding = scratch.is_padding + chunk.segments.begin;
    pass.segments = chunk.segments.size();
    pass.elements = chunk.elements.size();
    pass.is_first = &chunk == &job.chunks.front();
    pass.is_last = &chunk == &job.chunks.back();
    pass.sums = scratch.sums;
    for (int64_t b = blocks.begin; b < blocks.end; ++b) {
      const Block& block = job.blocks[b];
      const bool wraps = b + 1 == blocks.end;
      const Block& next = job.blocks[wraps ? blocks.begin : b + 1];
      const Chunk& next_chunk = !wraps ? chunk : (pass.is_last ? job.chunks.front() : (&chunk)[1]);
      const int64_t rows = next_chunk.segments.size() * next_chunk.elements.size();
      if (has_cold_weights)
        upcoming.Set(kWeights, weights_of(next, next_chunk), rows * next.vectors * kWidth);
      pass.weights = weights_of(block, chunk);
      pass.offset = block.input + chunk.elements.begin;
      pass.last_lanes = block.outputs - (block.vectors - 1) * kWidth;
      for (int v = 0; pass.is_first && p.bias && v < block.vectors; ++v) {
        pass.bias[v] = LoadSome(static_cast<const float*>(args.bias) + block.output + v * kWidth,
                                v + 1 == block.vectors ? pass.last_lanes : kWidth);
      }
      if (p.residual) {
        pass.residual =
            static_cast<const float*>(args.residual) + pixels.begin * p.y_channels() + block.output;
      }
      pass.y = static_cast<float*>(args.result) + pixels.begin * pass.y_pitch + block.output;
      job.is_depthwise ? RunPassOf<true>(block.vectors, pass, upcoming)
                       : RunPassOf<false>(block.vectors, pass, upcoming);
      if (job.chunks.size() > 1)
        pass.sums += RoundUp(pixels.size(), job.tile) * block.vectors * kWidth;
    }
  }
}

}  // namespace

PLO_SIMD_TABLE(PackedKernel) = {.usual = kUsual, .wide = kWide, .run = RunPacked};

}  // namespace plo::detail::cpu
