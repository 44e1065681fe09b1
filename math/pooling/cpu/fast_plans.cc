// Chooses among the quick pooling kernels, and plans them.

#include <algorithm>
#include <atomic>

#include "math/dispatch/plan.h"
#include "math/pooling/cpu/tiles.h"

namespace plo::detail::cpu {
namespace {

constexpr int64_t kChunkTaps = 32;

int64_t LanesOf(Isa isa) { return VectorBytes(isa) / 4; }

bool IsQuick(const PoolingProblem& p) {
  const auto never_empty = [](const Axis& axis) {
    return axis.Taps(0).size() > 0 && axis.Taps(axis.output - 1).size() > 0 &&
           axis.dilation <= axis.input && !axis.IsMostlyPadding();
  };
  return IsFloating(p.dtype) && SizeOf(p.dtype) <= 4 && p.type != PoolingType::kLp &&
         std::ranges::all_of(std::array{p.d, p.h, p.w}, never_empty);
}

// A plane is one window, and one run of memory.
bool IsRun(const PoolingProblem& p) {
  return p.inner == 1 && p.d.IsAbsent() && p.h.IsAbsent() && p.w.IsGlobal();
}

// How often the direct kernels read each element.
double Rereads(const PoolingProblem& p) {
  return static_cast<double>(p.taps()) * static_cast<double>(p.output_plane()) /
         static_cast<double>(p.input_plane());
}

bool SuitsSliding(const PoolingProblem& p, int64_t lanes) {
  const auto slides = [](const Axis& axis) {
    return axis.IsPlain() && axis.stride == 1 && axis.ksize <= 255;
  };
  // The direct kernel is at its best with several vectors of channels.
  const int64_t least = p.inner >= 4 * lanes ? 28 : (p.inner > 1 && p.inner <= lanes ? 8 : 20);
  return p.d.IsAbsent() && slides(p.h) && slides(p.w) && Rereads(p) >= static_cast<double>(least) &&
         p.w.output * p.inner >= 32 && p.h.input * p.w.ksize < 1 << 30;
}

// Whole windows that share no element, with none between them along W.
bool SuitsBlocks(const PoolingProblem& p, int64_t lanes) {
  const auto apart = [](const Axis& axis) {
    return axis.IsPlain() && axis.pad_begin == 0 && axis.stride >= axis.ksize &&
           axis.Start(axis.output - 1) + axis.ksize <= axis.input;
  };
  const bool few_channels = p.inner == 1 || (lanes >= 8 && 2 * p.inner <= lanes);
  return std::ranges::all_of(std::array{p.d, p.h, p.w}, apart) && p.w.ksize == p.w.stride &&
         p.w.ksize >= 2 && p.w.ksize <= 4 && p.d.ksize * p.h.ksize <= kMaxBlockRows &&
         few_channels && 2 * p.w.output * p.inner > lanes;
}

// Channels-first, the gradient is quicker in vectors along the rows, if those are mostly full. A
// short row does not repay the loops over many windows.
bool SuitsRowGathering(const PoolingProblem& p, int64_t lanes) {
  const Axis& w = p.w;
  const bool interleaves = !w.adaptive && (w.stride <= 2 || w.stride == 4);
  return p.inner == 1 && interleaves && w.span() <= kMaxGatheredSpan && p.offset_bytes <= 1 &&
         p.d.MaxWindows() * p.h.MaxWindows() <= kMaxRowReaders &&
         4 * w.input >= 3 * w.stride * lanes && Rereads(p) <= (w.input >= 3 * lanes ? 12 : 4);
}

// Channels-first planes go through scratch memory as pixels, a band of the outermost real axis at
// a time, so that the kernels for channels-last serve them whatever their geometry.
class Turning {
 public:
  // The tiles are of the result, which for the gradient is the input.
  Turning(const PoolingProblem& p, Isa isa, bool backward)
      : pixels(p),
        tiling(WholeOf(p, backward ? &Axis::input : &Axis::output)),
        p_(p),
        backward_(backward) {
    const int level = !p.d.IsAbsent() ? 0 : (!p.h.IsAbsent() ? 1 : 2);
    axis_ = std::array{p.d, p.h, p.w}[level];
    range_ = std::array{&Tile::d, &Tile::h, &Tile::w}[level];
    Tiling::Cut& band = tiling.*std::array{&Tiling::d, &Tiling::h, &Tiling::w}[level];
    const int threads = ThreadsOf(p);
    const int64_t lanes = LanesOf(isa), input_slice = p.input_plane() / axis_.input,
                  output_slice = p.output_plane() / axis_.output;
    pixels.outer = 1;
    pixels.inner = Min(RoundUp(p.outer, lanes), 4 * lanes);
    pixels.mask_bytes = p.mask_bytes == 0 ? 0 : 4;
    const auto lay_out = [&] {
      const int64_t inputs = backward ? band.piece : axis_.Extent(band.piece);
      const int64_t outputs =
          !backward ? band.piece
                    : Min(axis_.output,
                          CeilDiv(band.piece * axis_.output, axis_.input) + axis_.MaxWindows() + 1);
      const auto cells = [&](int64_t positions) {
        return RoundUp(positions, lanes) * pixels.inner;
      };
      scratch = {};
      scratch.Add(pixels.inner * 8);
      input = scratch.Add(cells(inputs * input_slice) * SizeOf(p.dtype));
      output = scratch.Add(cells(outputs * output_slice) * SizeOf(p.dtype));
      offsets = scratch.Add(cells(outputs * output_slice) * p.offset_bytes);
      mask = scratch.Add(cells(outputs * output_slice) * pixels.mask_bytes);
      return static_cast<int64_t>(scratch.size());
    };
    // A band stays a few windows deep, as the rows that two bands share are turned twice.
    const int64_t shared =
        Max(axis_.span() - (axis_.adaptive ? axis_.span() - 1 : axis_.stride), 0);
    const int64_t least = Max(CeilDiv(3 * shared * band.total, axis_.input), 1);
    if (level == 2) band.piece = Min(band.piece, MostColumns(p, backward));
    while (lay_out() > kTileBytes && band.piece > least) band.piece = Max(band.piece / 2, least);
    while (lay_out() > kTileBytes && pixels.inner > lanes)
      pixels.inner = RoundUp(pixels.inner / 2, lanes);
    // Kernels sum in different orders, so this must not depend on the threads.
    fits = lay_out() <= 4 * kTileBytes && 2 * p.outer >= lanes &&
           tiling.w.piece <= MostColumns(p, backward);
    pixels.inner = Min(pixels.inner, RoundUp(CeilDiv(p.outer, threads), lanes));
    tiling.outer.piece = pixels.inner;
    if (tiling.count() < threads)
      band.piece = CeilDiv(band.piece, CeilDiv(threads, tiling.count()));
    lay_out();
  }

  static int64_t MostColumns(const PoolingProblem& p, bool backward) {
    return backward ? Min(kMaxTileColumns, kMaxColumnReadings / p.w.MaxWindows()) : kMaxTileColumns;
  }

  struct Band {
    Turn input, output;
    Tile tile;  // In the problem of pixels.
    Shifts shifts;
  };

  Band BandOf(const Tile& tile) const {
    Range inputs = tile.*range_, outputs = inputs;
    if (backward_) {
      outputs = {axis_.Windows(inputs.begin).begin, axis_.Windows(inputs.end - 1).end};
    } else {
      const int64_t last = outputs.end - 1;
      inputs = {Max(axis_.Start(outputs.begin), 0),
                Min(axis_.Start(last) + axis_.span(), axis_.input)};
    }
    const Shifts shifts{inputs.begin * (p_.input_plane() / axis_.input),
                        outputs.begin * (p_.output_plane() / axis_.output)};
    const auto turn = [&](int64_t plane, int64_t shift, int64_t positions) {
      return Turn{tile.outer.begin * plane + shift, tile.outer.size(), plane, positions,
                  pixels.inner};
    };
    return {
        turn(p_.input_plane(), shifts.input, inputs.size() * (p_.input_plane() / axis_.input)),
        turn(p_.output_plane(), shifts.output, outputs.size() * (p_.output_plane() / axis_.output)),
        {{0, 1}, tile.d, tile.h, tile.w, {0, pixels.inner}},
        shifts};
  }

  PoolingProblem pixels;
  Tiling tiling;
  WorkspaceLayout scratch;
  WorkspaceLayout::Part input, output, offsets, mask;
  bool fits;

 private:
  PoolingProblem p_;
  bool backward_;
  Axis axis_;
  Range Tile::* range_;
};

// Runs kernel(args, tile, scratch) on the tiles, and the exact plan instead if any returns false.
template <typename Kernel>
PlanOr<ForwardPlan> PlanOrRedo(const PoolingProblem& p, const Tiling& tiling, int64_t scratch,
                               const std::shared_ptr<const ForwardPlan>& exact, Kernel kernel) {
  const TileRunner runner(tiling, ThreadsOf(p), scratch);
  const auto run = [=](const PoolingForwardArgs& args) {
    std::atomic<bool> ordinary = true;
    runner.Run(args.workspace, [&](const Tile& tile, void* memory) {
      if (ordinary.load(std::memory_order_relaxed) && !kernel(args, tile, memory)) ordinary = false;
    });
    if (!ordinary) exact->run(args);
  };
  return OwnPlan<ForwardPlan>(p, run, std::max(runner.workspace_size(), exact->workspace_size));
}

Tiling SlidingTiles(const PoolingProblem& p, int64_t lanes) {
  Tiling tiling = WholeOf(p, &Axis::output);
  const auto too_large = [&] {
    return SlidingShape(p, tiling.w.piece, tiling.inner.piece, lanes).bytes > kTileBytes;
  };
  while (too_large() && tiling.inner.piece > 2 * lanes)
    tiling.inner.piece = RoundUp(tiling.inner.piece / 2, lanes);
  while (too_large() && tiling.w.piece >= 8 * p.w.ksize)
    tiling.w.piece = RoundUp(tiling.w.piece / 2, lanes);
  return tiling;
}

}  // namespace

// Strips take regular, small windows, channels-first.
bool FitsStrips(const PoolingProblem& p) {
  const auto small = [](const Axis& axis) {
    return !axis.adaptive && axis.span() <= kMaxStripWidth;
  };
  return IsQuick(p) && p.inner == 1 && p.d.IsPlain() && small(p.h) && small(p.w) &&
         p.w.stride <= 2 && p.h.stride <= p.h.ksize && p.taps() <= kMaxTapsInARun;
}

std::optional<PlanOr<ForwardPlan>> PlanQuickForward(
    const PoolingProblem& p, Isa isa, const std::shared_ptr<const ForwardPlan>& exact) {
  if (!IsQuick(p)) return std::nullopt;
  const PoolingKernels& kernels = KernelsFor<PoolingKernels>(isa);
  const int64_t lanes = LanesOf(isa);
  QuickJob job{p, p.taps() > 2 * kChunkTaps ? static_cast<int>(kChunkTaps) : 0};
  const auto plan = [&](QuickForward kernel, const Tiling& tiling, int64_t scratch) {
    return PlanOrRedo(p, tiling, scratch, exact,
                      [job, kernel](const auto& args, const Tile& tile, void* memory) {
                        return kernel(job, args, tile, {}, memory);
                      });
  };
  Tiling tiling = WholeOf(p, &Axis::output);
  if (IsRun(p) && p.w.input >= lanes) {
    ShareOut(tiling, ThreadsOf(p), false);
    return plan(kernels.runs, tiling, 0);
  }
  if (SuitsBlocks(p, lanes)) {
    ShareOut(tiling, ThreadsOf(p), false);
    return plan(kernels.blocks, tiling, 0);
  }
  if (SuitsSliding(p, lanes)) {
    tiling = SlidingTiles(p, lanes);
    const int64_t scratch = SlidingShape(p, tiling.w.piece, tiling.inner.piece, lanes).bytes;
    if (scratch > 16 * kTileBytes) return std::nullopt;
    ShareOut(tiling, ThreadsOf(p), false);
    return plan(kernels.sliding, tiling, scratch);
  }
  const int64_t rows = p.d.ksize * p.h.ksize;
  if (rows > kMaxWindowRows || p.taps() > kChunkTaps * kMaxTapsInARun / 2 || Rereads(p) > 40)
    return std::nullopt;
  if (p.inner > 1) {
    // A wide pixel is a stream of its own, and the processor follows so many without help.
    constexpr int kStreams = 16;
    const int64_t pixel_bytes = p.inner * static_cast<int64_t>(SizeOf(p.dtype));
    if (p.taps() > kStreams && pixel_bytes >= (job.chunk_taps != 0 ? 2048 : 4096)) {
      job.chunk_taps = kStreams;
      job.prefetches = false;
    }
    tiling.w.piece = Min(p.w.output, kMaxTileColumns);
    tiling.inner.piece = Min(p.inner, 4096);
    ShareOut(tiling, ThreadsOf(p), true);
    return plan(kernels.pixels, tiling,
                job.chunk_taps == 0 ? 0 : RoundUp(tiling.inner.piece, lanes) * 8);
  }

  const Turning turning(p, isa, false);
  // Strips are quicker, if their vectors are mostly full.
  if ((FitsStrips(p) && 2 * p.w.output > lanes) || !turning.fits) return std::nullopt;
  job.problem = turning.pixels;
  return PlanOrRedo(p, turning.tiling, turning.scratch.size(), exact,
                    [p, job, turning, &kernels](const auto& args, const Tile& tile, void* memory) {
                      const Turning::Band band = turning.BandOf(tile);
                      const PoolingForwardArgs turned{
                          turning.input.In(memory), turning.output.In(memory),
                          turning.mask.In(memory), turning.offsets.In(memory)};
                      kernels.to_pixels(band.input, SizeOf(p.dtype), args.x, p.input_size(),
                                        turning.input.In(memory));
                      if (!kernels.pixels(job, turned, band.tile, band.shifts, memory))
                        return false;
                      kernels.to_planes(band.output, SizeOf(p.dtype), turned.out, args.out);
                      kernels.to_planes(band.output, p.mask_bytes, turned.mask, args.mask);
                      kernels.to_planes(band.output, p.offset_bytes, turned.offsets, args.offsets);
                      return true;
                    });
}

std::optional<PlanOr<BackwardPlan>> PlanQuickBackward(const PoolingProblem& p, Isa isa) {
  if (!IsQuick(p) || p.offset_bytes > 2) return std::nullopt;
  const PoolingKernels& kernels = KernelsFor<PoolingKernels>(isa);
  const bool max = p.type == PoolingType::kMax;
  const auto plan = [&](QuickBackward kernel, Tiling tiling, bool cut_channels) {
    ShareOut(tiling, ThreadsOf(p), cut_channels);
    return PlanTiles<PoolingBackwardArgs>(
        p, tiling, ThreadsOf(p), 0,
        [p, kernel](const auto& args, const Tile& tile, void*) { kernel(p, args, tile, {}); });
  };
  if (IsRun(p) && !max && p.outer >= 8)
    return plan(kernels.fill_runs, WholeOf(p, &Axis::output), false);
  if (SuitsBlocks(p, LanesOf(isa)) && p.offset_bytes <= 1) {
    Tiling tiling = WholeOf(p, &Axis::input);
    tiling.w = {p.w.output, p.w.output};
    return plan(kernels.expand_blocks, tiling, false);
  }
  if (SuitsRowGathering(p, LanesOf(isa))) {
    Tiling tiling = WholeOf(p, &Axis::input);
    tiling.h.piece = EvenPiece(p.h.input, kMaxGatheredRows);
    tiling.w.piece = Min(p.w.input, kMaxGatheredColumns);
    return plan(kernels.gather_rows, tiling, false);
  }
  // Beyond this a maximum's scatter, or an average's two steps, do less work.
  const double most = max ? 2.0 * static_cast<double>(LanesOf(isa)) : 12;
  if (p.overlap() > kMaxGatheredWindows || Rereads(p) > most) return std::nullopt;
  if (p.inner > 1) {
    Tiling tiling = WholeOf(p, &Axis::input);
    tiling.w.piece = Min(p.w.input, Turning::MostColumns(p, true));
    return plan(kernels.gather_pixels, tiling, true);
  }

  // Scattering costs by the output, and turning by the input.
  const bool scatters = max && (2 * p.output_plane() < p.input_plane() || Rereads(p) > 12);
  const Turning turning(p, isa, true);
  if (scatters || !turning.fits) return std::nullopt;
  return PlanTiles<PoolingBackwardArgs>(
      p, turning.tiling, ThreadsOf(p), turning.scratch.size(),
      [p, turning, &kernels](const auto& args, const Tile& tile, void* memory) {
        const Turning::Band band = turning.BandOf(tile);
        const PoolingBackwardArgs turned{.offsets = turning.offsets.In(memory),
                                         .out_grad = turning.output.In(memory),
                                         .x_grad = turning.input.In(memory)};
        kernels.to_pixels(band.output, SizeOf(p.dtype), args.out_grad, p.output_size(),
                          turning.output.In(memory));
        if (p.offset_bytes != 0) {
          kernels.to_pixels(band.output, p.offset_bytes, args.offsets, p.output_size(),
                            turning.offsets.In(memory));
        }
        kernels.gather_pixels(turning.pixels, turned, band.tile, band.shifts);
        kernels.to_planes(band.input, SizeOf(p.dtype), turned.x_grad, args.x_grad);
      });
}

}  // namespace plo::detail::cpu
