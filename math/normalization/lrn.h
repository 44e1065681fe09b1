#pragma once

// Local response normalization: x / (k + alpha * the sum of squares around it along an axis)^beta.

#include <cstdint>

#include "math/base/dtype.h"
#include "math/loops/axis_view.h"

namespace plo::detail {

struct LrnProblem {
  AxisView view;
  DType dtype;
  int64_t before, after;  // The neighbours in a window.
  double k, alpha, beta;
};

// With `upstream`, the gradient of x instead.
void Lrn(Target target, const LrnProblem& problem, const void* x, const void* upstream, void* out);

}  // namespace plo::detail
