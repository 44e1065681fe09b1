// Plans the general kernels: what the lanes hold, the tiles, the scratch memory and the threads.

#include "math/pooling/cpu/paths.h"

#include <algorithm>
#include <optional>

#include "math/pooling/cpu/exact_forward.h"
#include "math/pooling/norm_gradient.h"
#include "math/pooling/reference.h"

namespace plo::detail::cpu {
namespace {

int64_t LaneBytes(DType dtype) { return SizeOf(dtype) == 8 ? 8 : 4; }

Lanes ChooseLanes(const PoolingProblem& p) {
  if (p.inner > 1) return Lanes::kChannels;
  const bool shuffles = !p.w.adaptive && (p.w.stride <= 2 || p.w.stride == 4);
  const bool few_outputs = p.w.output < 4;
  const bool long_rows = p.w.dilation == 1 && p.w.ksize >= (few_outputs ? 4 : 8);
  return long_rows && (few_outputs || !shuffles) ? Lanes::kTaps : Lanes::kColumns;
}

// Whether reducing along W first, once per input row, saves enough to pay for the scratch memory.
bool IsWorthSeparating(const PoolingProblem& p, Lanes lanes) {
  if (lanes == Lanes::kTaps || p.d.dilation > 1 || p.h.dilation > 1) return false;
  const int64_t rows = p.d.ksize * p.h.ksize;
  if (rows > kMaxTapsInARun || p.d.ksize > 16) return false;
  const double rows_per_output =
      static_cast<double>(p.d.input * p.h.input) / static_cast<double>(p.d.output * p.h.output);
  const double separable =
      rows_per_output * static_cast<double>(p.w.ksize + 1) + static_cast<double>(rows);
  return separable * (lanes == Lanes::kChannels ? 1.4 : 1.0) < static_cast<double>(p.taps());
}

PlanOr<BackwardPlan> PlanScatter(const PoolingProblem& p, Isa isa) {
  auto distances = std::make_shared<std::vector<int64_t>>();
  for (int64_t tap = 0; p.offset_bytes <= 2 && tap < p.taps(); ++tap) {
    const int64_t kw = tap % p.w.ksize, kh = tap / p.w.ksize % p.h.ksize;
    const int64_t kd = tap / p.w.ksize / p.h.ksize;
    const int64_t row = kd * p.d.dilation * p.h.input + kh * p.h.dilation;
    distances->push_back((row * p.w.input + kw * p.w.dilation) * p.inner);
  }
  distances->push_back(int64_t{1} << 62);

  // A tile is a band of the outermost real axis, so that it is contiguous. Every window that
  // touches a band is visited for it, so bands stay several windows deep.
  Tiling tiling = WholeOf(p, &Axis::input);
  const bool deep = !p.d.IsAbsent(), tall = !p.h.IsAbsent();
  const Axis& axis = deep ? p.d : (tall ? p.h : p.w);
  Tiling::Cut& band = deep ? tiling.d : (tall ? tiling.h : tiling.w);
  const int64_t slice = p.input_plane() / axis.input * p.inner;
  const int threads = ThreadsOf(p);
  const int64_t least = axis.MaxWindows() > 1 ? 3 * axis.span() : 1;
  int64_t depth = Max(kTileBytes / LaneBytes(p.dtype) / slice, least);
  if (p.outer < threads) depth = Min(depth, CeilDiv(axis.input, CeilDiv(threads, p.outer)));
  band.piece =
      Min(RoundUp(EvenPiece(axis.input, depth), axis.output > 1 ? axis.stride : 1), axis.input);
  tiling.outer.piece = band.count() > 1 ? 1 : CeilDiv(p.outer, int64_t{16} * threads);

  const int64_t scratch = SizeOf(p.dtype) == 2 ? band.piece * slice * 4 : 0;
  return PlanTiles<PoolingBackwardArgs>(
      p, tiling, threads, scratch,
      [job = BackwardJob{p, distances->data()}, distances,
       kernel = KernelsFor<PoolingKernels>(isa).scatter](
          const auto& args, const Tile& tile, void* memory) { kernel(job, args, tile, memory); });
}

PlanOr<BackwardPlan> PlanSpread(const PoolingProblem& p, Isa isa) {
  if (p.overlap() > kMaxTapsInARun) {
    return Decline("over {} windows may cover an element", kMaxTapsInARun);
  }
  Tiling tiling = WholeOf(p, &Axis::input);
  tiling.inner.piece = Min(p.inner, 2048);
  const int64_t outputs_per_input = p.w.adaptive ? CeilDiv(p.w.output, p.w.input) : 1;
  const int64_t column_bytes = tiling.inner.piece * LaneBytes(p.dtype);
  tiling.w.piece = std::clamp<int64_t>(kTileBytes / 4 / column_bytes / outputs_per_input, 1,
                                       Min(kMaxTileColumns, p.w.input));
  const int threads = ThreadsOf(p);
  ShareOut(tiling, threads, true);
  const int64_t columns = Min(p.w.output, tiling.w.piece * outputs_per_input + p.w.MaxWindows());
  // A row of sums, one of divisors, and room for a vector to overhang each.
  const int64_t scratch = columns * (column_bytes + LaneBytes(p.dtype)) + 4 * kCacheLine;
  const TileRunner runner(tiling, threads, scratch);
  const size_t norms = reference::NormBytes(p);
  const auto run = [=, job = BackwardJob{p}, kernel = KernelsFor<PoolingKernels>(isa).spread](
                       const PoolingBackwardArgs& args) {
    reference::MeasureNorms(job.problem, args);
    runner.Run(static_cast<std::byte*>(args.workspace) + norms,
               [&](const Tile& tile, void* memory) { kernel(job, args, tile, memory); });
  };
  return OwnPlan<BackwardPlan>(p, run, norms + runner.workspace_size());
}

}  // namespace

std::optional<Decline> CheckLimits(const PoolingProblem& p) {
  double padded_plane = 1;
  for (const Axis& axis : {p.d, p.h, p.w}) {
    padded_plane *= static_cast<double>(Max(axis.input, axis.Start(axis.output - 1)) +
                                        axis.pad_begin + (axis.IsAbsent() ? 0 : axis.span()));
  }
  if (padded_plane > INT32_MAX) return Decline("a padded plane needs 64-bit coordinates");
  if (NeedsPow(p)) return Decline("norm_type is neither 1 nor 2");
  return std::nullopt;
}

std::optional<Decline> CheckExactForward(const PoolingProblem& p) {
  if (auto decline = CheckLimits(p)) return decline;
  if (p.wants_index() && p.taps() > 65535 && p.taps() != p.w.ksize) {
    return Decline("a window of several rows has over 65535 taps");
  }
  if (ChooseLanes(p) == Lanes::kColumns && p.w.IsMostlyPadding())
    return Decline("the window is mostly padding");
  return std::nullopt;
}

ExactForward::ExactForward(const PoolingProblem& p, Isa isa)
    : job{.problem = p, .lanes = ChooseLanes(p)},
      tiling(WholeOf(p, &Axis::output)),
      kernels(&KernelsFor<PoolingKernels>(isa)) {
  tiling.w.piece = Min(p.w.output, kMaxTileColumns);
  const bool separable = IsWorthSeparating(p, job.lanes);
  const int64_t lanes = VectorBytes(isa) / LaneBytes(p.dtype);
  const auto row_bytes = [&] {
    const int64_t vectors = p.inner > 1 ? tiling.w.piece * CeilDiv(tiling.inner.piece, lanes)
                                        : CeilDiv(tiling.w.piece, lanes);
    return vectors * VectorBytes(isa) * (p.wants_index() ? 2 : 1);
  };
  if (separable) {
    // Within one slab a ring as tall as a window does; with several, each holds a whole tile.
    job.cached_depth = Min(p.d.ksize, p.d.input);
    if (job.cached_depth > 1) tiling.h.piece = EvenPiece(p.h.output, Max(16, 4 * p.h.ksize));
    job.cached_rows = p.h.Extent(job.cached_depth > 1 ? tiling.h.piece : 1);
    const auto too_big = [&] {
      return job.cached_depth * job.cached_rows * row_bytes() > kTileBytes;
    };
    while (too_big() && tiling.inner.piece > 64) {
      tiling.inner.piece = RoundUp(CeilDiv(tiling.inner.piece, 2), 64);
    }
    while (too_big() && tiling.w.piece > 32) {
      tiling.w.piece = RoundUp(CeilDiv(tiling.w.piece, 2), p.inner > 1 ? 1 : 16);
    }
  }
  scratch = job.cached_depth * job.cached_rows * row_bytes();
}

void ExactForward::Run(const PoolingForwardArgs& args, const Tile& box, void* memory) const {
  const Tiling parts{{1, 1},
                     {1, 1},
                     {box.h.size(), tiling.h.piece},
                     {box.w.size(), tiling.w.piece},
                     {box.inner.size(), tiling.inner.piece}};
  const auto within = [](Range whole, Range part) {
    return Range{whole.begin + part.begin, whole.begin + part.end};
  };
  for (int64_t i = 0; i < parts.count(); ++i) {
    const Tile part = parts[i];
    kernels->forward(job, args,
                     {box.outer, box.d, within(box.h, part.h), within(box.w, part.w),
                      within(box.inner, part.inner)},
                     memory);
  }
}

PlanOr<ForwardPlan> PlanGeneralForward(const PoolingProblem& p, Isa isa) {
  if (auto decline = CheckExactForward(p)) return *decline;
  const ExactForward exact(p, isa);
  Tiling tiling = exact.tiling;
  ShareOut(tiling, ThreadsOf(p), true);
  return PlanTiles<PoolingForwardArgs>(p, tiling, ThreadsOf(p), exact.scratch,
                                       [exact](const auto& args, const Tile& tile, void* memory) {
                                         exact.kernels->forward(exact.job, args, tile, memory);
                                       });
}

PlanOr<BackwardPlan> PlanGeneralBackward(const PoolingProblem& p, Isa isa) {
  if (auto decline = CheckLimits(p)) return *decline;
  return p.type == PoolingType::kMax ? PlanScatter(p, isa) : PlanSpread(p, isa);
}

}  // namespace plo::detail::cpu
