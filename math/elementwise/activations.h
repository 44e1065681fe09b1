#pragma once

// Functions of single elements, and the passes that finish a layer with a clip.

#include <cstdint>
#include <limits>

#include "math/base/dtype.h"
#include "math/loops/axis_view.h"

namespace plo::detail {

enum class Function : uint8_t { kAbs, kErf, kExp, kLog, kPow, kSigmoid, kSqrt, kTanh };

// out[i] = function(x[i]), or with `upstream` the derivative there times upstream[i]. Only kPow
// reads the exponent.
void Apply(Target target, DType dtype, Function function, double exponent, const void* x,
           const void* upstream, void* out, int64_t count);

// A value is raised to `low`, then lowered to `high`, both rounded to its dtype. NaN stays NaN.
struct Bounds {
  static constexpr double kNone = std::numeric_limits<double>::infinity();

  double low = -kNone, high = kNone;

  bool any() const { return low != -kNone || high != kNone; }
};

void Clip(Target target, DType dtype, Bounds bounds, const void* x, void* out, int64_t count);

// out[i] = upstream[i], or 0 where clipped[i] has reached a bound.
void ClipGrad(Target target, DType dtype, Bounds bounds, const void* clipped, const void* upstream,
              void* out, int64_t count);

// data[i] = clip(data[i] + bias[c] + residual[i]), with c along the view. Either term may be null.
void AddAndClip(Target target, DType dtype, AxisView view, const void* bias, const void* residual,
                Bounds bounds, void* data);

// out[i] = clip(x[i] * scale[c] + bias[c]). The scale and the bias have the widened dtype.
void ScaleAndClip(Target target, DType dtype, AxisView view, const void* x, const void* scale,
                  const void* bias, Bounds bounds, void* out);

}  // namespace plo::detail
