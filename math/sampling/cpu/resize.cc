// Plans a resize for the CPU's vector kernel.

#include <algorithm>
#include <bit>
#include <memory>

#include "math/cpu/threads.h"
#include "math/sampling/cpu/resize_job.h"

namespace plo::detail::cpu {
namespace {

using Form = ResizeJob::Form;

// A tile's rows stay in the first levels of the cache.
constexpr int64_t kTileElements = 8192;
// Larger tables are made in each run, so that cached plans stay small.
constexpr size_t kKeptTableBytes = 128 << 10;

// The elements of a row from the first to the last that a vector of results reads for its first
// tap.
Span ReadByVector(const Span* spans, int64_t columns, int64_t inner, int64_t first, int lanes) {
  int64_t least = INT64_MAX, most = 0;
  for (int64_t q = first; q < Min(first + lanes, columns * inner); ++q) {
    const int64_t at = spans[q / inner].first * inner + q % inner;
    least = Min(least, at);
    most = Max(most, at);
  }
  return {static_cast<int>(least), static_cast<int>(most - least + 1)};
}

Form FormFor(const std::vector<Span>& spans, int64_t inner, int lanes) {
  if (2 * inner > lanes) return Form::kPixels;
  int widest = 0;
  for (int64_t first = 0; first < std::ssize(spans) * inner; first += lanes) {
    widest =
        std::max(widest, ReadByVector(spans.data(), std::ssize(spans), inner, first, lanes).count);
  }
  if (widest <= 2 * lanes) return widest <= lanes ? Form::kOneVector : Form::kTwoVectors;
  return inner == 1 && WidestHull(spans, 1) > 2 ? Form::kTaps : Form::kPixels;
}

template <typename Real>
void FillLanes(const Band& band, int64_t inner, int lanes, int* starts, Real* table) {
  using Index = std::conditional_t<sizeof(Real) == 8, int64_t, int32_t>;
  const int64_t width = band.rows * inner;
  ForEachIndex(CeilDiv(width, lanes), int64_t{16} * lanes, [&](int64_t vector) {
    const int64_t first = vector * lanes;
    starts[vector] = ReadByVector(band.spans, band.rows, inner, first, lanes).first;
    for (int lane = 0; lane < lanes; ++lane) {
      const int64_t q = Min(first + lane, width - 1), column = q / inner;
      Real* entry = table + first * (band.depth + 1) + lane;
      *entry = BitCast<Real>(
          static_cast<Index>(band.spans[column].first * inner + q % inner - starts[vector]));
      for (int64_t k = 0; k < band.depth; ++k)
        entry[(k + 1) * lanes] = band.WeightsOf<Real>(column)[k];
    }
  });
}

class Resizer {
 public:
  Resizer(const ResizeProblem& p, Isa isa)
      : run_(KernelsFor<ResizeKernel>(isa).run),
        real_size_(p.dtype == DType::kFloat64 ? 8 : 4),
        lanes_(VectorBytes(isa) / real_size_),
        bands_(p, real_size_ == 8, false) {
    const std::vector<Span> spans = SpansOf(p, 2);
    job_.dtype = p.dtype;
    job_.form = FormFor(spans, p.inner, lanes_);
    job_.from_sizes = {p.from(0), p.from(1), p.from(2)};
    job_.inner = p.inner;
    job_.from_size = p.from_size();
    if (p.to(1) > p.from(1))
      job_.kept_rows = static_cast<int>(std::bit_ceil<uint32_t>(bands_.depth(1)));
    FitTiles(p, spans);
    tasks_ = p.outer * p.to(0) * p.to(1) * job_.tiles;
    threads_ = ThreadsFor(static_cast<double>(p.from_size()) + static_cast<double>(p.to_size()));

    tables_.Add(bands_.bytes());
    if (permutes()) {
      const int64_t vectors = CeilDiv(p.to(2) * p.inner, lanes_);
      starts_ = tables_.Add(vectors * sizeof(int));
      lanes_table_ = tables_.Add(vectors * lanes_ * (bands_.depth(2) + 1) * real_size_);
    }
    if (tables_.size() <= kKeptTableBytes) {
      kept_.resize(tables_.size() / sizeof(Line));
      FillTables(kept_.data());
    }
  }

  size_t workspace_size() const {
    return threads_ * scratch_.size() + (kept_.empty() ? tables_.size() : 0);
  }

  void Run(const ResizeArgs& args) const {
    auto* scratch = static_cast<std::byte*>(args.workspace);
    void* tables = kept_.empty() ? scratch + threads_ * scratch_.size()
                                 : static_cast<void*>(const_cast<Line*>(kept_.data()));
    if (kept_.empty()) FillTables(tables);
    ResizeJob job = job_;
    job.bands = bands_.In(tables);
    job.starts = starts_.In<int>(tables);
    job.lanes = lanes_table_.In(tables);
    job.from = args.from;
    job.to = args.to;
    ParallelFor(tasks_, threads_, [&](int64_t begin, int64_t end, int thread) {
      run_(job, begin, end, scratch + thread * scratch_.size());
    });
  }

 private:
  struct alignas(64) Line {
    std::byte bytes[64];
  };

  bool permutes() const { return job_.form == Form::kOneVector || job_.form == Form::kTwoVectors; }

  void FitTiles(const ResizeProblem& p, const std::vector<Span>& spans) {
    // A tile is several times as wide as what it shares with the next.
    const int64_t wider = Max(p.from(2), p.to(2)), depth = bands_.depth(2);
    const int64_t tiles = CeilDiv(wider, Max(kTileElements / p.inner, 8 * depth));
    const int64_t columns = RoundUp(CeilDiv(p.to(2), tiles), permutes() ? lanes_ : 1);
    job_.columns = static_cast<int>(columns);
    job_.tiles = static_cast<int>(CeilDiv(p.to(2), columns));
    job_.from_run = RoundUp((WidestHull(spans, columns) + depth) * p.inner, 16) + 32;
    job_.to_run = RoundUp(columns * p.inner, 16) + 16;
    const int64_t terms = int64_t{bands_.depth(0)} * bands_.depth(1) + bands_.depth(1);
    job_.terms = scratch_.Add(terms * sizeof(ResizeJob::Term));
    job_.keys = scratch_.Add(job_.kept_rows * sizeof(int));
    job_.buffers =
        scratch_.Add((job_.from_run + Max(job_.kept_rows, 1) * job_.to_run) * real_size_);
  }

  void FillTables(void* tables) const {
    const Band band = bands_.Fill({}, tables)[2];
    if (!permutes()) return;
    int* starts = starts_.In<int>(tables);
    if (real_size_ == 8) {
      FillLanes(band, job_.inner, lanes_, starts, lanes_table_.In<double>(tables));
    } else {
      FillLanes(band, job_.inner, lanes_, starts, lanes_table_.In<float>(tables));
    }
  }

  decltype(ResizeKernel::run) run_;
  int real_size_, lanes_;
  BandLayout bands_;
  ResizeJob job_{};
  int64_t tasks_ = 0;
  int threads_ = 1;
  WorkspaceLayout tables_, scratch_;
  WorkspaceLayout::Part starts_, lanes_table_;
  std::vector<Line> kept_;
};

}  // namespace

PlanOr<ResizePlan> PlanResize(const ResizeProblem& problem, Isa isa) {
  const auto resizer = std::make_shared<const Resizer>(problem, isa);
  return PlanOf<ResizeArgs>([resizer](const ResizeArgs& args) { resizer->Run(args); },
                            resizer->workspace_size());
}

}  // namespace plo::detail::cpu
