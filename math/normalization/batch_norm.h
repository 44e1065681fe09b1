#pragma once

// Batch normalization over a view's axis, so in either layout. Tensors of one entry per channel
// have the widened dtype: float32 for the 16-bit types.

#include "math/base/dtype.h"
#include "math/loops/axis_view.h"

namespace plo::detail {

struct BatchNormProblem {
  AxisView view;
  DType dtype;
  bool from_batch;  // Else the running statistics normalize.
  double epsilon, momentum;

  // The workspace has room for four sums, and then for five factors of each channel.
  size_t sum_bytes() const;
  size_t workspace_size() const { return sum_bytes() + view.length * 5 * sizeof(double); }
};

struct BatchNormArgs {
  const void *x, *scale, *bias, *mean, *variance;
  void *y, *saved_mean, *saved_inverse_std;
  void *mean_out, *variance_out;  // Updated in place, unless null.
};

// Gradients that are null are not computed.
struct BatchNormGradArgs {
  const void *x, *scale, *saved_mean, *saved_inverse_std, *y_grad;
  void *x_grad, *scale_grad, *bias_grad, *mean_grad, *variance_grad;
};

void BatchNorm(Target target, const BatchNormProblem& problem, const BatchNormArgs& args,
               void* workspace);
void BatchNormGrad(Target target, const BatchNormProblem& problem, const BatchNormGradArgs& args,
                   void* workspace);

}  // namespace plo::detail
