#pragma once

#include "math/pooling/cpu/fast_policies.h"

namespace plo::detail::cpu {

// Calls visit<kWidth, kChannels>() for a kernel on blocks. Without kChannels its shuffles are
// constants, which only AVX-512 has no use for. The baseline never gets several channels.
template <typename F>
void VisitBlockForm(const PoolingProblem& p, const F& visit) {
  const auto with_width = [&]<bool kChannels>() {
    if (p.w.ksize == 2) visit.template operator()<2, kChannels>();
    if (p.w.ksize == 3) visit.template operator()<3, kChannels>();
    if (p.w.ksize == 4) visit.template operator()<4, kChannels>();
  };
  if constexpr (kFloatLanes == 8) {
    VisitBool(p.inner > 1, with_width);
  } else {
    with_width.template operator()<kFloatLanes == 16>();
  }
}

}  // namespace plo::detail::cpu
