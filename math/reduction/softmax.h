#pragma once

// The softmax of the lines along a view's axis, and its logarithm.

#include "math/base/dtype.h"
#include "math/loops/axis_view.h"

namespace plo::detail {

struct SoftmaxProblem {
  size_t WorkspaceSize(Device device) const;

  AxisView view;
  DType dtype;
  bool is_log, is_gradient;
};

// For softmax's gradient `given` is the softmax, and otherwise x. Only a gradient has `upstream`.
struct SoftmaxArgs {
  const void *given, *upstream;
  void *result, *workspace;
};

void Softmax(Target target, const SoftmaxProblem& problem, const SoftmaxArgs& args);

}  // namespace plo::detail
