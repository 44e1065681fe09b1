#pragma once

// From a resize's options to the size of its result, and to a rule for each axis.

#include <vector>

#include "math/sampling/resize.h"
#include "paddle_lite_ops/op.h"

namespace plo::detail {

enum class Coordinates : uint8_t {
  kHalfPixel,
  kAsymmetric,
  kAlignCorners,
  kPytorchHalfPixel,
  kPaddleHalfPixel,
  kHalfPixelSymmetric,
  kHalfPixelCorners,
  kTfHalfPixelForNn,
  kTfCropAndResize,
};

// Those of Rounding, and one that is kCeil where the axis shrinks and kFloor elsewhere.
enum class NearestRounding : uint8_t { kHalfUp, kHalfDown, kFloor, kCeil, kFloorOrCeil };
enum class ScaleArithmetic : uint8_t { kExact, kFloat32, kFloat64 };
enum class Fit : uint8_t { kStretch, kNotLarger, kNotSmaller };

// The attributes of `resize`, which says what they mean.
struct ResizeOptions {
  Filter filter = Filter::kLinear;
  Coordinates coordinates = Coordinates::kHalfPixel;
  NearestRounding rounding = NearestRounding::kHalfUp;
  ScaleArithmetic arithmetic = ScaleArithmetic::kExact;
  Fit fit = Fit::kStretch;
  bool channels_last = false, antialias = false, drops = false, in_float32 = false;
  bool recomputes_scale = false, keeps_equal_axes = false;
  double cubic_a = -0.75, outside = 0;
  int lobes = 3, phases = 0;
  // Empty, or one entry, or one for each spatial axis.
  std::vector<int64_t> size;
  std::vector<double> scale;
  std::vector<double> roi;
};

// Sets Out from X and Like.
void InferResize(ShapeContext& c, const ResizeOptions& options, size_t least_rank,
                 size_t most_rank);

ResizeProblem ResizeProblemOf(const KernelRequest& request, const ResizeOptions& options,
                              bool backward);

}  // namespace plo::detail
