#pragma once

// The passes before and after a layer's sums.

#include "math/elementwise/activation.h"
#include "math/elementwise/bounds.h"
#include "math/loops/axis_view.h"
#include "math/loops/target.h"

namespace plo::detail {

// data[i] = clip(activation(data[i] + bias[c] + residual[i])), with c along the view. Either term
// may be null. A relu is a clip here, and no activation.
void FinishLayer(Target target, DType dtype, AxisView view, const void* bias, const void* residual,
                 FusedActivation activation, Bounds bounds, void* data);

// out = x * gate, which has a value for each sample and channel.
void ApplyGate(Target target, DType dtype, int64_t samples, AxisView sample, const void* x,
               const void* gate, void* out);

// out[i] = clip(x[i] * scale[c] + bias[c]). The scale and the bias have the widened dtype.
void ScaleAndClip(Target target, DType dtype, AxisView view, const void* x, const void* scale,
                  const void* bias, Bounds bounds, void* out);

namespace cpu {

// The last two steps of FinishLayer, on the calling thread, for rows that are `pitch` apart.
void ActivateRows(FusedActivation activation, Bounds bounds, float* data, int64_t rows,
                  int64_t width, int64_t pitch);

}  // namespace cpu
}  // namespace plo::detail
