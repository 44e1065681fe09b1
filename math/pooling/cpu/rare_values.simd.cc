#include "math/pooling/cpu/entry_points.h"
#include "math/pooling/cpu/fast_policies.h"

namespace plo::detail::cpu {

int64_t FindRare(const PoolingProblem& problem, const void* input, Range elements) {
  int64_t at = elements.begin;
  Floats::TryVisit(problem.dtype, [&]<typename T>() {
    constexpr int kCount = 8;
    constexpr Compute<T> kLeast = -INFINITY;
    const T* const x = static_cast<const T*>(input);
    for (; at + kCount * kLanes<T> <= elements.end; at += kCount * kLanes<T>) {
      // Either value sticks in a sum.
      auto sum = Load(x + at);
      Unrolled<kCount - 1>([&](int u) PLO_LAMBDA { sum += Load(x + at + (u + 1) * kLanes<T>); });
      if (AnyLane(~(sum > kLeast))) [[unlikely]] {
        for (int i = 0; i < kCount * kLanes<T>; ++i) {
          if (!(static_cast<Compute<T>>(x[at + i]) > kLeast)) return void(at += i);
        }
      }
    }
    while (at<elements.end&& static_cast<Compute<T>>(x[at])> kLeast) ++at;
  });
  return at;
}

}  // namespace plo::detail::cpu
