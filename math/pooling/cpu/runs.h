#pragma once

// What the quick paths for global pooling share. A window is one run of memory, or with few
// channels last, all of an image's windows together are.

#include <numeric>

#include "math/pooling/cpu/fast_policies.h"

namespace plo::detail::cpu {

inline constexpr int kChains = 4;

// Folds the run's vectors into one by `combine`, with `fill` past its end. A plain sum keeps up
// with memory by itself, and prefetching only slows it.
template <bool kPrefetch, typename T, typename F>
PLO_INLINE FloatVector Fold(const Reader<T>& input, int64_t at, int64_t end, float fill,
                            const F& combine) {
  FloatVector chains[kChains];
  Unrolled<kChains>([&](int u) PLO_LAMBDA { chains[u] = Broadcast<FloatVector>(fill); });
  for (; at + kChains * kFloatLanes <= end; at += kChains * kFloatLanes) {
    if constexpr (kPrefetch) PrefetchBlock<kChains, false>(input, at + kAhead);
    Unrolled<kChains>([&](int u) PLO_LAMBDA {
      chains[u] = combine(chains[u], input.ReadInside(at + u * kFloatLanes), u);
    });
  }
  Unrolled<kChains>([&](int u) PLO_LAMBDA {
    const int64_t left = end - at - u * kFloatLanes;
    if (left <= 0) return;
    if constexpr (kPrefetch) input.Prefetch(at + u * kFloatLanes + kAhead);
    const IntVector real = Iota<IntVector>() < static_cast<int>(left);
    chains[u] = combine(chains[u], real ? input.Read(at + u * kFloatLanes) : fill, u);
  });
  return combine(combine(chains[0], chains[1], 0), combine(chains[2], chains[3], 0), 0);
}

// A period is whole vectors and whole pixels, so each of its lanes keeps to one channel.
inline int64_t PeriodOf(int64_t channels) {
  return std::lcm(channels, int64_t{kChains} * kFloatLanes);
}

}  // namespace plo::detail::cpu
