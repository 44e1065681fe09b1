#pragma once

// Functors on the lines along a view's axis, which holds the classes.

#include "math/base/dtype.h"
#include "math/loops/axis_view.h"

namespace plo::detail {

// The first of equals wins, and a NaN wins over numbers. `out` has one int32 or int64 per line.
void ArgMax(Target target, AxisView view, DType dtype, const void* x, DType out_dtype, void* out);

void Softmax(Target target, AxisView view, DType dtype, const void* x, void* out);
void SoftmaxGrad(Target target, AxisView view, DType dtype, const void* out, const void* out_grad,
                 void* x_grad);

void LogSoftmax(Target target, AxisView view, DType dtype, const void* x, void* out);
void LogSoftmaxGrad(Target target, AxisView view, DType dtype, const void* x, const void* out_grad,
                    void* x_grad);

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
