#pragma once

// The kernels of all the normalizing ops, which share their slots' names.

#include "math/normalization/norm.h"
#include "paddle_lite_ops/op.h"

namespace plo::detail {

// Every op has X, Scale, Bias and Y. batch_norm has Paddle's other slots; a plain op has only
// Statistics more, and fused_norm all but SavedVariance.
struct NormOp {
  enum Slots : uint8_t { kPlain, kBatchNorm, kFused };

  Slots slots;
  NormProblem (*problem_of)(const KernelRequest& request);
};

KernelTable NormKernels(NormOp op);
KernelTable NormGradKernels(NormOp op);

}  // namespace plo::detail
