#include "math/reduction/cuda/member.cuh"
#include "math/reduction/policies.h"

namespace plo::detail::cuda {
namespace {

// With splits it runs twice: the second time, on no terms, it merges what the first left.
template <typename Policy, typename T>
__global__ void __launch_bounds__(kLoopThreads)
    ReduceKernel(const __grid_constant__ Sharing s, const Policy policy, const T* x,
                 typename Policy::State* pieces, bool merges) {
  constexpr int kLength = RunLengthOf(sizeof(T)), kAtOnce = Policy::kCountsTerms ? 2 : 4;
  using State = typename Policy::State;
  const int64_t split = s.splits == 1 ? 0 : Quotient(blockIdx.x, s.blocks);
  const Member<kLength> member(s, blockIdx.x - split * s.blocks, split);
  State states[kLength];
#pragma unroll
  for (State& state : states) state = Policy::Start();
  using Terms = Run<T, kLength>;
  const auto load = [&](int64_t offset, int count) { return Terms::Load(x + offset, count); };
  const auto add = [&](const Terms& terms, int64_t /*offset*/, int count, int64_t step) {
#pragma unroll
    for (int k = 0; k < kLength; ++k) {
      const int64_t number = s.is_by_rows ? step * kLength + k : step;
      if (k < count) states[k] = policy.Add(states[k], terms.values[k], number);
    }
  };
  merges ? member.Collect(states, pieces, policy) : member.template ForEachStep<kAtOnce>(load, add);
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
