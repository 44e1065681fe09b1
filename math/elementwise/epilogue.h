#pragma once

// The passes that finish a layer with a clip.

#include "math/elementwise/bounds.h"
#include "math/loops/axis_view.h"

namespace plo::detail {

// data[i] = clip(data[i] + bias[c] + residual[i]), with c along the view. Either term may be null.
void AddAndClip(Target target, DType dtype, AxisView view, const void* bias, const void* residual,
                Bounds bounds, void* data);

// out[i] = clip(x[i] * scale[c] + bias[c]). The scale and the bias have the widened dtype.
void ScaleAndClip(Target target, DType dtype, AxisView view, const void* x, const void* scale,
                  const void* bias, Bounds bounds, void* out);

}  // namespace plo::detail
