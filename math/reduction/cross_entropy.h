#pragma once

// Minus the log of the softmax along a view's axis, which holds the classes.

#include "math/base/dtype.h"
#include "math/loops/axis_view.h"

namespace plo::detail {

struct CrossEntropyProblem {
  AxisView view;
  DType dtype;
  DType label_dtype;  // An integer one for a class per line; else `dtype`, for a weight per class.
  int64_t ignore_index;
};

// Results that are null are not computed; the two gradients need loss_grad.
struct CrossEntropyArgs {
  const void *logits, *label, *loss_grad;
  void *loss, *softmax, *logits_grad, *label_grad;
};

// A class out of range throws on the CPU. On CUDA it gives a loss of NaN and no gradient, and
// ThrowDeferredError throws.
void CrossEntropy(Target target, const CrossEntropyProblem& problem, const CrossEntropyArgs& args);

}  // namespace plo::detail
