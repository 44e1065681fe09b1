#include "math/reduction/cuda/member.cuh"
#include "math/reduction/policies.h"

namespace plo::detail::cuda {
namespace {

// With splits it runs twice: the second time, on no terms, it merges what the first left.
template <typename Policy, typename T>
__global__ void __launch_bounds__(kLoopThreads)
    ReduceKernel(const __grid_constant__ Sharing s, const Policy policy, const T* x,
                 typename Policy::State* pieces, bool merges) {
  constexpr int kLength = RunLengthOf(sizeof(T)), kAtOnce = 2;
  using State = typename Policy::State;
  const int64_t split = s.splits == 1 ? 0 : Quotient(blockIdx.x, s.blocks);
  const Member<kLength> member(s, blockIdx.x - split * s.blocks, split);
  State states[kLength];
#pragma unroll
  for (State& state : states) state = Policy::Start();
  if (merges) member.Collect(states, pieces, policy);
  const int64_t end = merges ? 0 : member.end_of_steps();
  for (int64_t step = member.first_step(); step < end; step += kAtOnce * s.team) {
    Run<T, kLength> runs[kAtOnce];
    int counts[kAtOnce];
#pragma unroll
    for (int j = 0; j < kAtOnce; ++j) {
      const bool is_real = step + j * s.team < end;
      const auto [offset, count] = member.At(is_real ? step + j * s.team : step);
      runs[j] = Run<T, kLength>::Load(x + offset, count);
      counts[j] = is_real ? count : 0;
    }
#pragma unroll
    for (int j = 0; j < kAtOnce; ++j) {
#pragma unroll
      for (int k = 0; k < kLength; ++k) {
        const int64_t number = s.is_by_rows ? (step + j * s.team) * kLength + k : step + j * s.team;
        if (k < counts[j]) states[k] = policy.Add(states[k], runs[j].values[k], number);
      }
    }
  }
  member.Combine(states, policy);
  if (s.splits > 1 && !merges) return member.Leave(states, pieces);
  member.ForEachResult(states, [&](int64_t i, State state) { policy.Finish(i, state); });
}

}  // namespace

void Reduce(Stream stream, const ReduceCall& call) {
  const Sharing sharing(call.reduction, call.dtype);
  call.Visit([&]<typename Policy, typename T>(const Policy& policy, const T* x) {
    static_assert(sizeof(typename Policy::State) <= kMaxStateBytes);
    const auto launch = [&](int64_t blocks, bool merges) {
      Launch(ReduceKernel<Policy, T>, {blocks, kLoopThreads}, stream, sharing, policy, x,
             static_cast<typename Policy::State*>(call.workspace), merges);
    };
    launch(sharing.blocks * sharing.splits, false);
    if (sharing.splits > 1) launch(sharing.blocks, true);
  });
}

}  // namespace plo::detail::cuda
