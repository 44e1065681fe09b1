// float64 windows that are too large for a tile. One launch reduces each row of each window into
// the workspace, and a second one the rows, so a window costs the sum of its sides and not their
// product. They take a few samples at a time, whose rows stay in the L2 cache.

#include "math/pooling/cuda/doubles.cuh"

namespace plo::detail::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int64_t kCachedRows = 1 << 20, kMostRows = 1 << 24;

template <typename State>
__global__ void __launch_bounds__(kThreads)
    ReduceRows(const __grid_constant__ FastProblem p, const PoolingForwardArgs args,
               const __grid_constant__ WorkGrid rows, int first_n) {
  if (!rows.IsMine()) return;
  const auto [n, z, y, ow, c] = rows.Mine<true>();
  const double* row =
      static_cast<const double*>(args.x) + p.InputAt(first_n + n, z, y, p.w.Start(ow)) + c;
  State state;
  TakeRow(state, p, row, p.w.RealTaps(ow), 0);
  static_cast<State*>(args.workspace)[blockIdx.x * kThreads + threadIdx.x] = state;
}

template <typename State>
__global__ void __launch_bounds__(kThreads)
    JoinRows(const __grid_constant__ FastProblem p, const PoolingForwardArgs args,
             const __grid_constant__ WorkGrid outputs, const TapNumbers taps, int first_n) {
  if (!outputs.IsMine()) return;
  WorkGrid::Place at = outputs.Mine<true>();
  const State* column =
      static_cast<const State*>(args.workspace) + (at.column * p.inner + at.vector);
  const Interval slabs = p.d.RealTaps(at.slab), rows = p.h.RealTaps(at.row);
  State state;
#pragma unroll 1
  for (int kd = slabs.begin; kd < slabs.end; ++kd) {
    const int z = p.d.Start(at.slab) + kd * p.d.dilation;
    const int top = (at.n * p.d.input + z) * p.h.input + p.h.Start(at.row);
#pragma unroll 1
    for (int kh = rows.begin; kh < rows.end; kh += kInFlight) {
      State values[kInFlight];
#pragma unroll
      for (int j = 0; j < kInFlight; ++j) {
        if (kh + j < rows.end) values[j] = column[(top + (kh + j) * p.h.dilation) * p.out_pitch];
      }
#pragma unroll
      for (int j = 0; j < kInFlight; ++j)
        state.TakeLater(values[j], (kd * p.h.ksize + kh + j) * p.w.ksize);
    }
  }
  at.n += first_n;
  Write(state, p, args, taps, at, at.vector);
}

}  // namespace

PlanOr<ForwardPlan> PlanRowsFirst(const PoolingProblem& problem) {
  if (auto decline = CheckDoubles(problem)) return *decline;
  if (problem.w.ksize + problem.taps() / problem.w.ksize > kLongestSum)
    return Decline("a window's columns and rows are over {}", kLongestSum);
  const FastProblem p(problem, false);
  const int64_t sample_rows = int64_t{p.d.input} * p.h.input * p.out_pitch;
  if (sample_rows > kMostRows) return Decline("a sample's rows need too large a workspace");
  const int64_t samples = EvenPiece(p.outer, Max(kCachedRows / sample_rows, 1));
  const bool max = problem.type == PoolingType::kMax;
  const auto run = [=](PoolingForwardArgs args) {
    AlignWorkspace(args);
    for (int64_t n = 0; n < p.outer; n += samples) {
      const int64_t count = Min(samples, p.outer - n);
      const WorkGrid rows(count, p.d.input, p.h.input, p.w.output, p.inner);
      const WorkGrid outputs(count, p.d.output, p.h.output, p.w.output, p.inner);
      Launch(max ? ReduceRows<Largest> : ReduceRows<Total>,
             {CeilDiv(rows.count, kThreads), kThreads}, args.stream, p, args, rows,
             static_cast<int>(n));
      Launch(max ? JoinRows<Largest> : JoinRows<Total>,
             {CeilDiv(outputs.count, kThreads), kThreads}, args.stream, p, args, outputs,
             TapNumbers(p), static_cast<int>(n));
    }
  };
  return OwnPlan<ForwardPlan>(problem, run, WorkspaceFor(samples * sample_rows));
}

}  // namespace plo::detail::cuda
