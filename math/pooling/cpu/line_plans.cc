// Plans the kernel that pools by lines.

#include <array>
#include <cmath>
#include <memory>
#include <vector>

#include "math/pooling/cpu/fast_plans.h"
#include "math/pooling/cpu/readers.h"

namespace plo::detail::cpu {
namespace {

// A batch stays in the L1 cache, with its labels and its results.
constexpr int64_t kBatchBytes = 4096;
constexpr int64_t kMostCells = 1 << 16, kMostRows = 1 << 16;

std::vector<LineSources> SourcesOf(const PoolingProblem& p, const Axis& axis, bool backward) {
  const auto narrow = [](int64_t value) { return static_cast<int>(value); };
  std::vector<LineSources> all(backward ? axis.input : axis.output);
  for (int64_t i = 0; i < std::ssize(all); ++i) {
    if (backward) {
      all[i] = {narrow(axis.Windows(i).begin), narrow(axis.Windows(i).size())};
      continue;
    }
    const Range taps = axis.Taps(i);
    all[i] = {narrow(axis.Start(i) + taps.begin * axis.dilation), narrow(taps.size()),
              narrow(taps.begin), narrow(axis.Start(i)), narrow(DivisorFactor(p, axis, i))};
  }
  return all;
}

std::vector<double> SharesOf(const PoolingProblem& p, const Axis& axis, int64_t factor) {
  std::vector<double> shares(axis.output);
  for (int64_t o = 0; o < axis.output; ++o)
    shares[o] = 1 / static_cast<double>(factor * DivisorFactor(p, axis, o));
  return shares;
}

// The job, and the tables that it points to.
class LinePlan {
 public:
  LinePlan(const PoolingProblem& p, Isa isa, bool backward)
      : slabs_(SourcesOf(p, p.d, backward)), rows_(SourcesOf(p, p.h, backward)) {
    job = {.problem = p,
           .backward = backward,
           .w = p.w,
           .source_rows = p.h.input,
           .source_slabs = p.d.input,
           .slabs = slabs_.data(),
           .rows = rows_.data()};
    if (backward) {
      std::swap(job.w.input, job.w.output);
      job.w.pad_begin = p.w.span() - 1 - p.w.pad_begin;
      job.source_rows = p.h.output;
      job.source_slabs = p.d.output;
      job.slab_shares = (slab_shares_ = SharesOf(
                             p, p.d, p.divisor_override != 0 ? p.divisor_override : p.w.ksize))
                            .data();
      job.row_shares = (row_shares_ = SharesOf(p, p.h, 1)).data();
    }
    FindShortWindows();
    const int64_t lane = SizeOf(WidenedDType(p.dtype));
    LayOut(kBatchBytes / lane, VectorBytes(isa) / lane);
    scratch = (int64_t{4} * job.cells + job.results) * lane;
  }
  LinePlan(const LinePlan&) = delete;
  LinePlan& operator=(const LinePlan&) = delete;

  Tiling Tiles() const {
    const PoolingProblem& p = job.problem;
    Tiling tiling = WholeOf(p, job.backward ? &Axis::input : &Axis::output);
    // Rows that several windows read should still be in the cache.
    const int64_t row = p.w.input * p.inner * static_cast<int64_t>(SizeOf(p.dtype));
    if (p.d.MaxWindows() * p.h.MaxWindows() > 1 && p.d.ksize * p.h.ksize * row > kTileBytes)
      tiling.w.piece = job.columns;
    ShareOut(tiling, ThreadsOf(p), false);
    return tiling;
  }

  LineJob job{};
  int64_t scratch;

 private:
  void FindShortWindows() {
    const PoolingProblem& p = job.problem;
    Range& full = job.full_windows = {0, p.w.output};
    if (p.type != PoolingType::kAvg || p.divisor_override != 0) return;
    const auto count = [&](int64_t o) { return static_cast<int>(p.w.Count(o, p.exclusive)); };
    while (full.size() != 0 && count(full.begin) != p.w.ksize)
      short_counts_.push_back(count(full.begin++));
    while (full.size() != 0 && count(full.end - 1) != p.w.ksize) --full.end;
    for (int64_t o = full.end; o < p.w.output; ++o) short_counts_.push_back(count(o));
    job.short_counts = short_counts_.data();
  }

  void LayOut(int64_t budget, int64_t lanes) {
    const Axis& w = job.w;
    const int64_t inner = job.problem.inner, step = w.stride * inner;
    const auto extent = [&](int64_t columns) { return (columns - 1) * step + w.span() * inner; };
    // What two pieces of a row share is reduced twice.
    const int64_t least = Min(6 * (w.span() - w.stride) / w.stride + 1, kMostCells / 2 / step);
    const int64_t columns = EvenPiece(w.output, Max(Max(2 * budget / step, least), 1));
    const int64_t before = Max(w.pad_begin, 0),
                  after = Max(w.Start(w.output - 1) + w.span() - w.input, 0);
    const int64_t pitch = extent(columns) - Min(before, after) * inner;
    int64_t lines = columns == w.output ? Min(Max(budget / pitch, 1), kMaxLines) : 1;
    // With whole planes in a batch, each line keeps its divisors.
    if (const int64_t rows = std::ssize(rows_); lines > rows) lines -= lines % rows;
    const int64_t results = lines * columns * inner, slack = 6 * lanes;
    job.columns = static_cast<int>(columns);
    job.lines = static_cast<int>(lines);
    job.pitch = static_cast<int>(pitch);
    job.cells = static_cast<int>(RoundUp((lines - 1) * pitch + extent(columns), lanes) + slack);
    job.results = static_cast<int>(RoundUp(results, lanes) + slack);
    job.group = w.ksize < 8 ? 1 : static_cast<int>(std::sqrt(w.ksize));

    const int64_t run = w.stride == 1 ? columns * inner : inner;
    if (run < lanes || 4 * RoundUp(run, lanes) > 5 * run) {
      for (int64_t i = 0; i < job.results; ++i) {
        const int64_t at = Min(i, results - 1), column = at / inner;
        picks_.push_back(
            static_cast<int32_t>(column / columns * pitch + column % columns * step + at % inner));
      }
      job.picks = picks_.data();
    }
    for (int64_t i = 0; job.problem.wants_index() && i < columns * inner + lanes; ++i)
      starts_.push_back(static_cast<int32_t>(i / inner * w.stride));
    job.starts = starts_.data();
  }

  std::vector<LineSources> slabs_, rows_;
  std::vector<double> slab_shares_, row_shares_;
  std::vector<int32_t> picks_, starts_, short_counts_;
};

std::optional<Decline> CheckLines(const PoolingProblem& p) {
  if (auto decline = CheckFast(p, true)) return decline;
  if (p.w.adaptive) return Decline("the windows along a row are uneven");
  if (Max(p.w.span(), p.w.stride) * p.inner > kMostCells / 2 || p.w.stride > 64)
    return Decline("a window or its stride is too wide");
  if (p.d.ksize * p.h.ksize > kMaxWindowRows || p.w.ksize > kMaxTapsInARun)
    return Decline("the window has too many rows or taps");
  for (const Axis& axis : {p.d, p.h}) {
    if (Max(axis.input, axis.output) > kMostRows) return Decline("a plane has too many rows");
  }
  if (p.wants_index() && p.d.span() * p.h.input * p.w.input > 1 << 28)
    return Decline("the plane is too large");
  return std::nullopt;
}

}  // namespace

PlanOr<ForwardPlan> PlanLinesForward(const PoolingProblem& p, Isa isa) {
  if (auto decline = CheckLines(p)) return *decline;
  const auto plan = std::make_shared<const LinePlan>(p, isa, false);
  Tiling tiling = plan->Tiles();
  if (p.type == PoolingType::kMax) LimitRedoing(p, tiling, false);
  return PlanOrRedo(p, isa, tiling, plan->scratch,
                    [plan, kernel = KernelsFor<PoolingKernels>(isa).lines](
                        const auto& args, const Tile& tile, void* memory) {
                      return kernel(plan->job, args.x, args, tile, memory);
                    });
}

PlanOr<BackwardPlan> PlanLinesBackward(const PoolingProblem& p, Isa isa) {
  if (p.type != PoolingType::kAvg) return Decline("it takes only averages");
  if (auto decline = CheckLines(p)) return *decline;
  if (p.w.stride != 1 || p.d.dilation > 1 || p.h.dilation > 1)
    return Decline("the stride along a row is not 1, or the rows are dilated");
  if (p.d.MaxWindows() * p.h.MaxWindows() > kMaxWindowRows)
    return Decline("too many rows of windows overlap");
  const auto plan = std::make_shared<const LinePlan>(p, isa, true);
  return PlanTiles<PoolingBackwardArgs>(p, plan->Tiles(), ThreadsOf(p), plan->scratch,
                                        [plan, kernel = KernelsFor<PoolingKernels>(isa).lines](
                                            const auto& args, const Tile& tile, void* memory) {
                                          kernel(plan->job, args.out_grad, {.out = args.x_grad},
                                                 tile, memory);
                                        });
}

}  // namespace plo::detail::cpu
