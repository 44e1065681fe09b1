#include "math/pooling/cpu/fast_plans.h"

#include <algorithm>
#include <array>

namespace plo::detail::cpu {
namespace {

constexpr int64_t kChunkTaps = 32;

const PoolingKernels& KernelsOn(Isa isa) { return KernelsFor<PoolingKernels>(isa); }

std::optional<Decline> CheckGlobal(const PoolingProblem& p, bool takes_float64 = false) {
  if (!p.d.IsAbsent() || !p.h.IsAbsent() || !p.w.IsGlobal())
    return Decline("the window is not one whole plane");
  if (p.inner > kMaxRunChannels) return Decline("{} channels are last", p.inner);
  return CheckFast(p, takes_float64);
}

std::optional<Decline> CheckDisjoint(const PoolingProblem& p, Isa isa) {
  const auto apart = [](const Axis& axis) {
    return axis.IsPlain() && axis.pad_begin == 0 && axis.stride >= axis.ksize &&
           axis.Start(axis.output - 1) + axis.ksize <= axis.input;
  };
  if (!std::ranges::all_of(std::array{p.d, p.h, p.w}, apart) || p.w.ksize != p.w.stride)
    return Decline("the windows are not whole, and side by side along a row");
  if (p.w.ksize < 2 || p.w.ksize > 4 || SaturatingProduct(p.d.ksize, p.h.ksize, 1) > kMaxBlockRows)
    return Decline("the window is not 2 to 4 wide, of at most {} rows", kMaxBlockRows);
  if (p.inner > 1 && (LanesOf(isa) < 8 || 2 * p.inner > LanesOf(isa)))
    return Decline("two pixels do not fit a vector");
  return CheckFast(p);
}

PlanOr<ForwardPlan> PlanForward(const QuickJob& job, Isa isa, QuickForward kernel, Tiling tiling,
                                bool cut_channels, int64_t scratch = 0) {
  ShareOut(tiling, ThreadsOf(job.problem), cut_channels);
  if (job.problem.type == PoolingType::kMax)
    LimitRedoing(job.problem, tiling, kernel == KernelsOn(isa).sliding);
  return PlanOrRedo(job.problem, isa, tiling, scratch,
                    [job, kernel](const auto& args, const Tile& tile, void* memory) {
                      return kernel(job, args, tile, {}, memory);
                    });
}

PlanOr<BackwardPlan> PlanBackward(const PoolingProblem& p, QuickBackward kernel, Tiling tiling,
                                  bool cut_channels) {
  ShareOut(tiling, ThreadsOf(p), cut_channels);
  return PlanTiles<PoolingBackwardArgs>(
      p, tiling, ThreadsOf(p), 0,
      [p, kernel](const auto& args, const Tile& tile, void*) { kernel(p, args, tile, {}); });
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

void LimitRedoing(const PoolingProblem& p, Tiling& tiling, bool shares_rows) {
  const int64_t wanted = Min(p.input_size() >> 15, 32);
  const auto cut = [&](Tiling::Cut& axis, int64_t least) {
    while (tiling.count() < wanted && axis.piece >= 2 * least) axis.piece = CeilDiv(axis.piece, 2);
  };
  // If windows share the work on their rows, a cut repeats that for the rows on its two sides.
  const auto rows = [&](const Axis& axis) {
    return Max((shares_rows ? 24 : 1) * (axis.span() - axis.stride) / axis.stride, 1);
  };
  cut(tiling.outer, 1);
  cut(tiling.d, rows(p.d));
  cut(tiling.h, rows(p.h));
  while (tiling.count() < wanted && tiling.w.piece >= 2 * Max(rows(p.w), 64))
    tiling.w.piece = RoundUp(CeilDiv(tiling.w.piece, 2), 64);
}

std::optional<Decline> CheckFast(const PoolingProblem& p, bool takes_float64) {
  if (auto decline = CheckLimits(p)) return decline;
  if (!IsFloating(p.dtype) || (SizeOf(p.dtype) > 4 && !takes_float64))
    return Decline("it does not take {}", p.dtype);
  if (p.type == PoolingType::kLp) return Decline("it does not take Lp pooling");
  for (const Axis& axis : {p.d, p.h, p.w}) {
    if (axis.Taps(0).size() <= 0 || axis.Taps(axis.output - 1).size() <= 0 ||
        axis.dilation > axis.input || axis.IsMostlyPadding()) {
      return Decline("a window may be empty, or is mostly padding");
    }
  }
  return std::nullopt;
}

std::optional<Decline> CheckPixelsForward(const PoolingProblem& p) {
  if (auto decline = CheckFast(p)) return decline;
  if (p.d.ksize * p.h.ksize > kMaxWindowRows || p.taps() > kChunkTaps * kMaxTapsInARun / 2)
    return Decline("the window has too many rows or taps");
  return std::nullopt;
}

std::optional<Decline> CheckPixelsBackward(const PoolingProblem& p) {
  if (auto decline = CheckFast(p)) return decline;
  if (p.offset_bytes > 2) return Decline("the window has over 65535 taps");
  if (p.overlap() > kMaxGatheredWindows)
    return Decline("over {} windows may cover an element", kMaxGatheredWindows);
  return std::nullopt;
}

QuickJob JobFor(const PoolingProblem& p) {
  return {p, p.taps() > 2 * kChunkTaps ? static_cast<int>(kChunkTaps) : 0};
}

bool FitsStrips(const PoolingProblem& p) {
  const auto small = [](const Axis& axis) {
    return !axis.adaptive && axis.span() <= kMaxStripWidth;
  };
  return p.inner == 1 && p.d.IsPlain() && small(p.h) && small(p.w) && p.w.stride <= 2 &&
         p.h.stride <= p.h.ksize && p.taps() <= kMaxTapsInARun;
}

PlanOr<ForwardPlan> PlanGlobalForward(const PoolingProblem& p, Isa isa) {
  if (auto decline = CheckGlobal(p)) return *decline;
  if (p.w.input < LanesOf(isa)) return Decline("a plane does not fill a vector");
  const QuickForward kernel =
      p.type == PoolingType::kAvg ? KernelsOn(isa).average_runs : KernelsOn(isa).maximize_runs;
  return PlanForward(JobFor(p), isa, kernel, WholeOf(p, &Axis::output), false);
}

PlanOr<ForwardPlan> PlanDisjointForward(const PoolingProblem& p, Isa isa) {
  if (auto decline = CheckDisjoint(p, isa)) return *decline;
  return PlanForward(JobFor(p), isa, KernelsOn(isa).blocks, WholeOf(p, &Axis::output), false);
}

PlanOr<ForwardPlan> PlanSlidingForward(const PoolingProblem& p, Isa isa) {
  const auto slides = [](const Axis& axis) {
    return axis.IsPlain() && axis.stride == 1 && axis.ksize <= 255;
  };
  if (!p.d.IsAbsent() || !slides(p.h) || !slides(p.w))
    return Decline("the window is not flat, undilated and at most 255 taps a side, at stride 1");
  if (auto decline = CheckFast(p)) return *decline;
  const Tiling tiling = SlidingTiles(p, LanesOf(isa));
  const int64_t scratch = SlidingShape(p, tiling.w.piece, tiling.inner.piece, LanesOf(isa)).bytes;
  if (scratch > 16 * kTileBytes || p.h.input * p.w.ksize >= 1 << 30)
    return Decline("the window or the plane is too large");
  return PlanForward(JobFor(p), isa, KernelsOn(isa).sliding, tiling, false, scratch);
}

PlanOr<ForwardPlan> PlanNhwcForward(const PoolingProblem& p, Isa isa) {
  if (p.inner == 1) return Decline("the tensor is channels-first");
  if (auto decline = CheckPixelsForward(p)) return *decline;
  QuickJob job = JobFor(p);
  // A wide pixel is a stream of its own, and the processor follows so many without help.
  constexpr int kStreams = 16;
  const int64_t pixel_bytes = p.inner * static_cast<int64_t>(SizeOf(p.dtype));
  if (p.taps() > kStreams && pixel_bytes >= (job.chunk_taps != 0 ? 2048 : 4096)) {
    job.chunk_taps = kStreams;
    job.prefetches = false;
  }
  Tiling tiling = WholeOf(p, &Axis::output);
  tiling.w.piece = Min(p.w.output, kMaxTileColumns);
  tiling.inner.piece = Min(p.inner, 4096);
  return PlanForward(job, isa, KernelsOn(isa).pixels, tiling, true,
                     job.chunk_taps == 0 ? 0 : RoundUp(tiling.inner.piece, LanesOf(isa)) * 8);
}

PlanOr<ForwardPlan> PlanNchwForward(const PoolingProblem& p, Isa isa) {
  if (!FitsStrips(p))
    return Decline("the window is not small and regular, at a stride of 1 or 2, channels-first");
  if (auto decline = CheckFast(p)) return *decline;
  ForwardJob job{.problem = p, .lanes = Lanes::kColumns};
  // Narrow rows: a band is a contiguous 16 KB, and prefetches the next. Wide rows are streams that
  // prefetch along themselves, so there must be few. Either way a band is a few windows tall, which
  // share a strip's setting up.
  const auto element = static_cast<int64_t>(SizeOf(p.dtype));
  const int64_t step = p.h.stride * p.w.input;
  const int64_t fewest = p.h.IsAbsent() ? 8 : Max(4 * (p.h.span() - p.h.stride) / p.h.stride, 2);
  const int64_t wanted = Max((16 << 10) / element / step, fewest);
  const int64_t most = Min(kMaxStripRows, (kMaxStripInputRows - p.h.span()) / p.h.stride + 1);
  job.strip_rows = EvenPiece(p.h.IsAbsent() ? p.outer : p.h.output, Min(wanted, most));
  job.prefetch_distance =
      step * element <= 4096 ? Max(job.strip_rows * step, 1024) : 1024 / element;

  Tiling tiling = WholeOf(p, &Axis::output);
  tiling.w.piece = Min(p.w.output, kMaxTileColumns);
  const int threads = ThreadsOf(p);
  ShareOut(tiling, threads, true);
  return PlanTiles<PoolingForwardArgs>(
      p, tiling, threads, 0,
      [job, kernel = KernelsOn(isa).strips](const auto& args, const Tile& tile, void* memory) {
        kernel(job, args, tile, memory);
      });
}

PlanOr<BackwardPlan> PlanGlobalBackward(const PoolingProblem& p, Isa isa) {
  if (auto decline = CheckGlobal(p, true)) return *decline;
  if (p.type == PoolingType::kMax) return Decline("it takes only averages");
  const Tiling tiling = WholeOf(p, p.inner > 1 ? &Axis::input : &Axis::output);
  return PlanBackward(p, KernelsOn(isa).fill_runs, tiling, false);
}

PlanOr<BackwardPlan> PlanDisjointBackward(const PoolingProblem& p, Isa isa) {
  if (auto decline = CheckDisjoint(p, isa)) return *decline;
  Tiling tiling = WholeOf(p, &Axis::input);
  tiling.w = {p.w.output, p.w.output};
  return PlanBackward(p, KernelsOn(isa).expand_blocks, tiling, false);
}

PlanOr<BackwardPlan> PlanNchwBackward(const PoolingProblem& p, Isa isa) {
  if (p.inner > 1) return Decline("the tensor is channels-last");
  if (auto decline = CheckFast(p)) return *decline;
  if (p.w.adaptive || (p.w.stride > 2 && p.w.stride != 4))
    return Decline("the stride along a row is not 1, 2 or 4");
  if (p.w.span() > kMaxGatheredSpan || p.offset_bytes > 1 ||
      p.d.MaxWindows() * p.h.MaxWindows() > kMaxRowReaders) {
    return Decline("the window is too large, or too many rows of windows overlap");
  }
  Tiling tiling = WholeOf(p, &Axis::input);
  tiling.h.piece = EvenPiece(p.h.input, kMaxGatheredRows);
  tiling.w.piece = Min(p.w.input, kMaxGatheredColumns);
  return PlanBackward(p, KernelsOn(isa).gather_rows, tiling, false);
}

PlanOr<BackwardPlan> PlanNhwcBackward(const PoolingProblem& p, Isa isa) {
  if (p.inner == 1) return Decline("the tensor is channels-first");
  if (auto decline = CheckPixelsBackward(p)) return *decline;
  Tiling tiling = WholeOf(p, &Axis::input);
  tiling.w.piece = Min(p.w.input, MostColumns(p, true));
  return PlanBackward(p, KernelsOn(isa).gather_pixels, tiling, true);
}

}  // namespace plo::detail::cpu
