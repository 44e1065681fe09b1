// Some quads and channels of y: see winograd_job.h. Weights become terms just before they are used,
// which costs less than reading 16 numbers from memory in place of 9.

#include <algorithm>

#include "math/conv/cpu/winograd_terms.h"

namespace plo::detail::cpu {
namespace {

using Block = PackedJob::Block;

constexpr int kTaps = 9;
constexpr int kStepsOfPrefetch = 4;

class Convolver {
 public:
  Convolver(const PackedJob& job, const ConvArgs& args, const WinogradTask& task)
      : job_(job),
        p_(job.problem),
        args_(args),
        task_(task),
        quads_(p_),
        vectors_of_slab_(CeilDiv(p_.inputs, kWidth)),
        vectors_(p_.d.ksize * vectors_of_slab_) {}

  bool Run() {
    PrefetchInputs();
    const Range blocks = task_.blocks;
    Terms weights = task_.weights;
    for (int64_t first = 0; first < vectors_; first += task_.chunk) {
      const Range chunk{first, Min(first + task_.chunk, vectors_)};
      TransformInputs(chunk);
      Terms sums = task_.sums;
      for (int64_t b = blocks.begin; b < blocks.end; ++b) {
        const Block& block = job_.blocks[b];
        VisitVectors(block.vectors, [&]<int kVectors>() {
          if (!task_.has_weights) {
            TransformWeights<kVectors>(block, chunk, weights);
            if (b + 1 < blocks.end) {
              PrefetchWeights(job_.blocks[b + 1], first);
            } else if (chunk.end < vectors_) {
              PrefetchWeights(job_.blocks[blocks.begin], chunk.end);
            }
          }
          Multiply<kVectors>(chunk, weights, sums);
        });
        if (chunk.end == vectors_) WriteResults(block, sums);
        weights.data += task_.next_weights;
        sums.data += task_.next_sums;
      }
    }
    return witness_.AreAllFinite();
  }

 private:
  [[gnu::noinline]] void TransformInputs(Range chunk) const {
    const int64_t count = task_.quads.size(), pitch = task_.inputs.pitch;
    for (int64_t slab = chunk.begin / vectors_of_slab_; slab * vectors_of_slab_ < chunk.end;
         ++slab) {
      const int64_t before = slab * vectors_of_slab_, first = Max(chunk.begin, before);
      const int64_t begin = (first - before) * kWidth,
                    end = Min((chunk.end - before) * kWidth, p_.inputs);
      Quads::Quad quad = quads_[task_.quads.begin];
      for (int64_t i = 0; i < RoundUp(count, 2); ++i, quads_.Advance(quad)) {
        const int64_t vector = i / kProductRows * chunk.size() + first - chunk.begin;
        float* to = task_.inputs.data + (vector * kProductRows + i % kProductRows) * kWidth;
        const QuadInputs pixels =
            i < count ? QuadInputs(p_, args_.x, task_.zeros, quad, slab) : QuadInputs(task_.zeros);
        for (int64_t c = begin; c < end; c += kWidth, to += kProductRows * kWidth)
          pixels.Transform(c, static_cast<int>(Min(end - c, kWidth)), to, pitch);
      }
    }
  }

  // Where tap 0 has the weights of that vector of inputs.
  const float* WeightsOf(const Block& block, int64_t vector) const {
    const int64_t row =
        vector / vectors_of_slab_ * kTaps * p_.inputs + vector % vectors_of_slab_ * kWidth;
    return static_cast<const float*>(args_.filter) + block.weights + row * block.vectors * kWidth;
  }

  template <typename F>
  static PLO_INLINE FloatVector WeightTerm(int term, const F& tap) {
    if (term == 0 || term == 3) return tap(term == 0 ? 0 : 2);
    return (term == 1 ? tap(0) + tap(2) + tap(1) : tap(0) + tap(2) - tap(1)) * 0.5F;
  }

  template <int kVectors>
  [[gnu::noinline]] void TransformWeights(const Block& block, Range chunk, Terms terms) const {
    constexpr int kRow = kVectors * kWidth;
    const int64_t pitch = terms.pitch, tap = p_.inputs * kRow;
    float* to = terms.data;
    for (int64_t vector = chunk.begin; vector < chunk.end; ++vector, to += kWidth * kRow) {
      const float* const from = WeightsOf(block, vector);
      const int64_t real = Min(p_.inputs - vector % vectors_of_slab_ * kWidth, kWidth) * kRow;
      for (int64_t at = 0; at < real; at += kWidth) {
        FloatVector taps[kTaps];
        Unrolled<kTaps>([&](int k) PLO_LAMBDA { taps[k] = Load(from + at + k * tap); });
        float* own = to + at;
        Unrolled<4>([&](int i) PLO_LAMBDA {
          FloatVector row[3];
          Unrolled<3>([&](int j) PLO_LAMBDA {
            row[j] = WeightTerm(i, [&](int k) PLO_LAMBDA { return taps[3 * k + j]; });
          });
          Unrolled<4>([&](int j) PLO_LAMBDA {
            Store(own, WeightTerm(j, [&](int k) PLO_LAMBDA { return row[k]; }), kWidth);
            own += pitch;
          });
        });
      }
      for (int term = 0; real < kWidth * kRow && term < kTerms; ++term)
        std::fill(to + term * pitch + real, to + term * pitch + kWidth * kRow, 0.0F);
    }
  }

  void PrefetchWeights(const Block& block, int64_t vector) {
    const int64_t row = block.vectors * kWidth;
    const int64_t inputs =
        Min(task_.chunk * kWidth, p_.inputs - vector % vectors_of_slab_ * kWidth);
    for (int k = 0; k < kTaps; ++k)
      upcoming_.Set(k, WeightsOf(block, vector) + k * p_.inputs * row, inputs * row);
  }

  // The next task's, roughly: the two rows of each of its quads that no earlier one has read.
  void PrefetchInputs() {
    if (task_.next_quads == 0 || p_.h.dilation > 1) return;
    const auto pixel = [&](const Quads::Quad& quad, int row) {
      const auto within = [](const Axis& axis, int64_t at) {
        return std::clamp<int64_t>(at, 0, axis.input - 1);
      };
      const int64_t d = within(p_.d, p_.d.Start(quad.d) + p_.d.span() - 1);
      const int64_t h = within(p_.h, p_.h.Start(quad.h) + row);
      return ((quad.sample * p_.d.input + d) * p_.h.input + h) * p_.w.input +
             within(p_.w, p_.w.Start(quad.w));
    };
    const Quads::Quad first = quads_[task_.quads.end],
                      last = quads_[task_.quads.end + task_.next_quads - 1];
    const int64_t begin = pixel(first, 2), end = pixel(last, 3);
    upcoming_.Set(kTaps, static_cast<const float*>(args_.x) + begin * p_.inputs,
                  Min(end - begin, 6 * task_.next_quads) * p_.inputs);
  }

  template <int kVectors>
  [[gnu::noinline]] void Multiply(Range chunk, Terms all_weights, Terms sums) {
    constexpr int kRow = kVectors * kWidth;
    const int64_t count = chunk.size();
    for (int term = 0; term < kTerms; ++term) {
      ForEachRowGroup(task_.quads.size(), [&]<int kRows>(int64_t first) PLO_LAMBDA {
        const float* inputs =
            task_.inputs.data + term * task_.inputs.pitch + first * count * kWidth;
        const float* weights = all_weights.data + term * all_weights.pitch;
        const float* ahead = upcoming_.Take(count * kWidth / kStepsOfPrefetch);
        int64_t line = 0;
        const int64_t step = ahead == nullptr ? 0 : kLineFloats;
        if (ahead == nullptr) ahead = weights;
        Products<kRows, kVectors> products;
        for (int64_t left = count; left > 0; --left, inputs += (kProductRows - 1) * kWidth) {
#pragma GCC unroll 1
          for (int lane = 0; lane < kWidth; lane += kStepsOfPrefetch, line += step) {
            Prefetch<true>(ahead, line);
            Unrolled<kStepsOfPrefetch>([&](int) PLO_LAMBDA {
              products.template Add<kWidth>(inputs++, weights);
              weights += kRow;
            });
          }
        }
        products.Write(sums.data + term * sums.pitch + first * kRow, kRow, chunk.begin > 0);
      });
    }
  }

  template <typename F>
  static PLO_INLINE FloatVector Result(int output, const F& term) {
    return output == 0 ? term(0) + (term(1) + term(2)) : (term(1) - term(2)) - term(3);
  }

  [[gnu::noinline]] void WriteResults(const Block& block, Terms terms) {
    const auto low = Broadcast<FloatVector>(Narrow<float>(task_.bounds.low)),
               high = Broadcast<FloatVector>(Narrow<float>(task_.bounds.high));
    const auto* const bias = p_.bias ? static_cast<const float*>(args_.bias) : task_.zeros;
    const auto* const residual = p_.residual ? static_cast<const float*>(args_.residual) : nullptr;
    auto* const y = static_cast<float*>(args_.result);
    const int64_t pitch = terms.pitch, y_pitch = args_.result_pitch, outputs = p_.outputs;
    const int64_t begin = block.output, end = begin + block.outputs;
    const float* sums = terms.data;
    FiniteWitness witness = witness_;
    const Quads quads = quads_;
    Quads::Quad quad = quads[task_.quads.begin];
    for (int64_t left = task_.quads.size(); left > 0; --left, quads.Advance(quad)) {
      int64_t pixels[4];
      Unrolled<4>([&](int i) PLO_LAMBDA { pixels[i] = quads.PixelOf(quad, i / 2, i % 2); });
      for (int64_t c = begin; c < end; c += kWidth, sums += kWidth) {
        const auto lanes = static_cast<int>(Min(end - c, kWidth));
        FloatVector rows[2][4];
        Unrolled<8>([&](int i) PLO_LAMBDA {
          rows[i % 2][i / 2] =
              Result(i % 2, [&](int k) PLO_LAMBDA { return Load(sums + (4 * k + i / 2) * pitch); });
        });
        const FloatVector shift = LoadSome(bias + c, lanes);
        Unrolled<4>([&](int i) PLO_LAMBDA {
          if (pixels[i] < 0) return;
          FloatVector value = Result(i % 2, [&](int k) PLO_LAMBDA { return rows[i / 2][k]; });
          witness.Show(value);
          value += shift;
          if (residual != nullptr) value += LoadSome(residual + pixels[i] * outputs + c, lanes);
          Store(y + pixels[i] * y_pitch + c, Smaller(high, Larger(low, value)), lanes);
        });
      }
    }
    witness_ = witness;
  }

  const PackedJob& job_;
  const ConvProblem& p_;
  const ConvArgs& args_;
  const WinogradTask& task_;
  const Quads quads_;
  const int64_t vectors_of_slab_, vectors_;  // Of inputs.
  Prefetches<kTaps + 1> upcoming_;
  FiniteWitness witness_;
};

}  // namespace

bool ConvolveQuads(const PackedJob& job, const ConvArgs& args, const WinogradTask& task) {
  return Convolver(job, args, task).Run();
}

PLO_SIMD_TABLE(WinogradKernels) = {.convolve = ConvolveQuads,
                                   .differentiate = DifferentiateQuads,
                                   .block = kProductVectors * kWidth};

}  // namespace plo::detail::cpu
