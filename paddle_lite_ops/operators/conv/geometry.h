#pragma once

// From a convolution op's slots and attributes to its shapes, and to math's problem.

#include <cstddef>

#include "math/conv/conv.h"
#include "paddle_lite_ops/op.h"

namespace plo::detail {

struct ConvKind {
  size_t rank;
  bool transposed = false;
  bool depthwise = false;  // Only the default of groups differs.
  bool fused = false;      // Has a residual and a clip, and its kernels choose the layouts.
};

void InferConv(ShapeContext& c, ConvKind kind);

// For the op or its gradient. The pass and the bias are left to the caller.
ConvProblem MakeConvProblem(const KernelRequest& request, ConvKind kind, const TensorInfo& output);

}  // namespace plo::detail
