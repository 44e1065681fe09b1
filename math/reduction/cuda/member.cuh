#pragma once

#include "math/loops/loops.cuh"
#include "math/reduction/sharing.h"

namespace plo::detail::cuda {

// A thread's part in a Sharing. It keeps V states: by rows all for one result, else one for each.
template <int V>
class Member {
 public:
  struct Step {
    int64_t offset;
    int count;
  };

  // The threads of a unit beyond the last have no steps, but take part in combining.
  __device__ Member(const Sharing& s, int64_t block, int64_t split) : s_(s), split_(split) {
    const int thread = static_cast<int>(threadIdx.x), team_bits = __ffs(s.team) - 1;
    const int units_in_block = kLoopThreads >> team_bits;
    rank_ = s.is_by_rows ? thread & (s.team - 1) : thread >> (__ffs(units_in_block) - 1);
    const int64_t unit = block * units_in_block +
                         (s.is_by_rows ? thread >> team_bits : thread & (units_in_block - 1));
    if (unit >= s.units) return;
    const int64_t row = s.is_by_rows ? unit : Quotient(unit, s.runs);
    const int64_t column = s.is_by_rows ? 0 : (unit - row * s.runs) * V;
    start_ = s.kept.Locate(row).offset + column;
    first_result_ = s.is_by_rows ? unit : row * s.width + column;
    results_ = s.is_by_rows ? 1 : static_cast<int>(Min(s.width - column, V));
    end_ = Min((split + 1) * s.steps_each, s.steps);
  }

  // Calls visit(load(offset, count), offset, count, step) for its steps. kAtOnce loads are under
  // way together.
  template <int kAtOnce, typename Load, typename Visit>
  __device__ void ForEachStep(const Load& load, const Visit& visit) const {
    for (int64_t first = split_ * s_.steps_each + rank_; first < end_; first += kAtOnce * s_.team) {
      const auto left = static_cast<int>(Min(end_ - first, kAtOnce * kLoopThreads));
      decltype(load(0, 0)) loaded[kAtOnce];
      Step steps[kAtOnce];
#pragma unroll
      for (int j = 0; j < kAtOnce; ++j) {
        if (j * s_.team >= left) break;
        steps[j] = At(first + j * s_.team);
        loaded[j] = load(steps[j].offset, steps[j].count);
      }
#pragma unroll
      for (int j = 0; j < kAtOnce; ++j) {
        if (j * s_.team >= left) break;
        visit(loaded[j], steps[j].offset, steps[j].count, first + j * s_.team);
      }
    }
  }

  // Gives every member the team's states; by rows, in the first.
  template <typename State, typename F>
  __device__ void Combine(State (&states)[V], const F& merge) const {
    if (s_.is_by_rows) {
#pragma unroll
      for (int k = 1; k < V; ++k) states[0] = merge(states[0], states[k]);
    }
    if (s_.team == 1) return;
    // The states move through the first place, so that this loop need not be unrolled.
#pragma unroll 1
    for (int round = s_.is_by_rows ? 1 : V; round > 0; --round) {
      const State combined = CombineInTeam(states[0], merge, s_.team, s_.distance);
#pragma unroll
      for (int k = 0; k + 1 < V; ++k) states[k] = states[k + 1];
      states[V - 1] = combined;
    }
    if (s_.is_by_rows) states[0] = states[V - 1];
  }

  // Calls visit(result, state) in one member of the team.
  template <typename State, typename F>
  __device__ void ForEachResult(const State (&states)[V], const F& visit) const {
#pragma unroll
    for (int k = 0; k < V; ++k) {
      if (rank_ == 0 && k < results_) visit(first_result_ + k, states[k]);
    }
  }

  // A split's states go to a workspace, from which a later kernel's members take their shares.
  template <typename State>
  __device__ void Leave(const State (&states)[V], State* pieces) const {
    ForEachResult(states, [&](int64_t i, State state) { pieces[split_ * s_.results + i] = state; });
  }

  template <typename State, typename F>
  __device__ void Collect(State (&states)[V], const State* pieces, const F& merge) const {
    for (int64_t split = rank_; split < s_.splits; split += s_.team) {
#pragma unroll
      for (int k = 0; k < V; ++k) {
        if (k < results_)
          states[k] = merge(states[k], pieces[split * s_.results + first_result_ + k]);
      }
    }
  }

 private:
  __device__ Step At(int64_t step) const {
    if (!s_.is_by_rows) return {start_ + StartOf(step), results_};
    int64_t offset = start_;
    if (step >= s_.runs) {
      const int64_t row = Quotient(step, s_.runs);
      offset += StartOf(row);
      step -= row * s_.runs;
    }
    return {offset + step * V, step + 1 < s_.runs ? V : static_cast<int>(s_.width - step * V)};
  }

  __device__ int64_t StartOf(int64_t row) const {
    return s_.reduced.rank() == 1 ? row * s_.reduced.stride(0) : s_.reduced.Locate(row).offset;
  }

  const Sharing& s_;
  int64_t split_, start_ = 0, first_result_ = 0, end_ = 0;
  int rank_, results_ = 0;
};

}  // namespace plo::detail::cuda
