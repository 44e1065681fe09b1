#pragma once

// How the kernels for dense float32 layers reach memory.

#include <utility>

#include "math/cpu/simd.h"

namespace plo::detail::cpu {

using FloatVector = Vector<float>;

inline constexpr int kWidth = kLanes<float>;
inline constexpr int kLineFloats = 64 / sizeof(float);

// The first `count` lanes, and zeros.
PLO_INLINE FloatVector LoadSome(const float* from, int count) {
  if (count == kWidth) return Load(from);
#ifdef __AVX512F__
  return _mm512_maskz_loadu_ps(static_cast<__mmask16>((1U << count) - 1), from);
#else
  FloatVector some{};
  for (int i = 0; i < count; ++i) some[i] = from[i];
  return some;
#endif
}

// Runs of memory that are needed soon, in the order of that. The loops prefetch them a line at a
// time, so that neither waits for the other.
template <int kRuns>
class Prefetches {
 public:
  void Set(int run, const float* data, int64_t count) { runs_[run] = {data, count}; }

  // Where to prefetch so many lines; null once nothing is left.
  PLO_INLINE const float* Take(int64_t lines) {
    for (auto& [data, count] : runs_) {
      if (count <= 0) continue;
      count -= lines * kLineFloats;
      return std::exchange(data, data + Min(lines * kLineFloats, count + lines * kLineFloats));
    }
    return nullptr;
  }

 private:
  std::pair<const float*, int64_t> runs_[kRuns] = {};
};

}  // namespace plo::detail::cpu
