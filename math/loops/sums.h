#pragma once

#include <cstdint>

#include "math/base/dtype.h"
#include "math/base/integer.h"

namespace plo::detail {

// In short stretches, so that the error of a long sum stays small without float64 products.
template <typename T>
PLO_HOST_DEVICE double Dot(const T* a, int64_t a_step, const T* b, int64_t b_step, int64_t count) {
  double sum = 0;
  for (int64_t i = 0; i < count;) {
    Compute<T> stretch = 0;
    for (const int64_t end = Min(i + 16, count); i < end; ++i) {
      stretch += a[i * a_step] * b[i * b_step];
    }
    sum += stretch;
  }
  return sum;
}

}  // namespace plo::detail
