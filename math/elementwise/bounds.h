#pragma once

#include <limits>

#include "math/base/dtype.h"

namespace plo::detail {

// A value is raised to `low`, then lowered to `high`, both rounded to its dtype. NaN stays NaN.
struct Bounds {
  static constexpr double kNone = std::numeric_limits<double>::infinity();

  double low = -kNone, high = kNone;

  bool any() const { return low != -kNone || high != kNone; }
};

template <typename Wide>
struct Clipper {
  PLO_HOST_DEVICE Wide operator()(Wide value) const {
    value = low > value ? low : value;
    return high < value ? high : value;
  }

  Wide low, high;
};

template <typename T>
Clipper<Compute<T>> ClipperOf(Bounds bounds) {
  return {Narrow<T>(bounds.low), Narrow<T>(bounds.high)};
}

}  // namespace plo::detail
