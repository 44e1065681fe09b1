#pragma once

// What the kernels that take only float64 share.

#include "math/cuda/pack.cuh"
#include "math/pooling/cuda/geometry.cuh"
#include "math/pooling/cuda/paths.h"
#include "math/pooling/definition.h"

namespace plo::detail::cuda {

inline constexpr int kInFlight = 4;  // A thread's loads.
// A plain sum's error grows with its length.
inline constexpr int64_t kLongestSum = 1024;

struct Total {
  __device__ void Take(double value, int /*tap*/, bool /*propagate_nan*/) { sum += value; }
  __device__ void TakeLater(const Total& row, int /*first_tap*/) { sum += row.sum; }
  __device__ void Join(const Total& other) { sum += other.sum; }

  double sum = 0;
};

struct alignas(16) Largest {
  __device__ void Take(double next, int next_tap, bool propagate_nan) {
    if (isnan(next) ? propagate_nan : next > value || tap < 0) *this = {next, next_tap};
  }

  // A row has a NaN only if that is to be propagated.
  __device__ void TakeLater(const Largest& row, int first_tap) {
    if (row.tap >= 0) Take(row.value, first_tap + row.tap, true);
  }

  __device__ void Join(const Largest& other) {
    using Winner = reference::Winner<double>;
    const Winner winner = Winner::Of({value, tap}, {other.value, other.tap});
    *this = {winner.value, static_cast<int>(winner.position)};
  }

  double value = -INFINITY;
  int tap = -1;
};

struct TapNumbers {
  struct Tap {
    int kd, kh, kw;
  };

  explicit TapNumbers(const FastProblem& p) : row_taps(p.w.ksize), slab_rows(p.h.ksize) {}

  __device__ Tap At(int number) const {
    const int kw = row_taps.Take(number), kh = slab_rows.Take(number);
    return {number, kh, kw};
  }

  Divider row_taps, slab_rows;
};

// Those columns, in order, of a window's row whose tap 0 is at `row` and has that number.
template <typename State>
__device__ void TakeRow(State& state, const FastProblem& p, const double* row, Interval columns,
                        int first_tap) {
#pragma unroll 1
  for (int kw = columns.begin; kw < columns.end; kw += kInFlight) {
    double values[kInFlight] = {};
#pragma unroll
    for (int j = 0; j < kInFlight; ++j) {
      if (kw + j < columns.end) values[j] = __ldg(Advance(row, (kw + j) * p.w.dilation, p.inner));
    }
#pragma unroll
    for (int j = 0; j < kInFlight; ++j) {
      if (kw + j < columns.end) state.Take(values[j], first_tap + kw + j, p.problem.propagate_nan);
    }
  }
}

template <typename State>
__device__ void Write(const State& state, const FastProblem& p, const PoolingForwardArgs& args,
                      const TapNumbers& taps, const WorkGrid::Place& at, int c) {
  const int64_t index = p.OutputAt(at.n, at.slab, at.row, at.column) + c;
  double& out = static_cast<double*>(args.out)[index];
  if constexpr (std::is_same_v<State, Total>) {
    out = state.sum / p.ExactDivisor(at.slab, at.row, at.column);
  } else {
    out = state.value;
    if (!p.problem.wants_index()) return;
    const int z = p.d.Start(at.slab), y = p.h.Start(at.row), x = p.w.Start(at.column);
    const auto [kd, kh, kw] = taps.At(max(state.tap, 0));
    const int64_t position =
        state.tap < 0
            ? -1
            : p.Position(z + kd * p.d.dilation, y + kh * p.h.dilation, x + kw * p.w.dilation);
    reference::StoreWord(args.mask, p.problem.mask_bytes, index, position);
    reference::StoreWord(args.offsets, p.problem.offset_bytes, index,
                         p.problem.offset_bytes > 2 ? position : state.tap);
  }
}

inline size_t WorkspaceFor(int64_t states) { return (states + 1) * sizeof(Largest); }

inline void AlignWorkspace(PoolingForwardArgs& args) {
  const size_t skipped = -reinterpret_cast<uintptr_t>(args.workspace) % sizeof(Largest);
  args.workspace = static_cast<std::byte*>(args.workspace) + skipped;
}

inline std::optional<Decline> CheckDoubles(const PoolingProblem& p) {
  if (p.dtype != DType::kFloat64) return Decline("it takes only float64");
  if (p.type == PoolingType::kLp) return Decline("it does not take Lp pooling");
  if (!WorkGrid::CanCount(Max(p.input_size(), p.output_size())) ||
      Max(p.w.input, p.w.output) * p.inner >= 1 << 27)
    return Decline("there are over 2^31 elements, or 2^27 in a row");
  return CheckCoordinates(p);
}

}  // namespace plo::detail::cuda
