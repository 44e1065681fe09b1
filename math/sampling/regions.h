#pragma once

// Boxes of images, each pooled into a grid of bins: roi_align and roi_pool.

#include <array>

#include "math/base/dtype.h"
#include "math/loops/planes.h"
#include "math/loops/target.h"
#include "math/loops/workspace.h"

namespace plo::detail {

// What tells a box's image.
enum class BoxImages : uint8_t { kOnlyOne, kFirstColumn, kIndices, kOffsets };

// Pairs are for H and W. The images of `out` are the boxes. Sizes and counts are below 2^31.
struct RegionProblem {
  Planes in, out;
  std::array<int, 2> sizes, bins;
  DType dtype, box_dtype;
  BoxImages images;
  bool wide_images;  // Indices or offsets are int64, and not int32.
  double scale;
  bool takes_max;   // Otherwise a bin is the mean of bilinear samples:
  int samples = 0;  // this many on each axis, or if 0 as many as it is long.
  bool aligned = false;
};

// Tensors are aligned to 16 bytes. `winners` goes with takes_max, and is laid out as `out`.
struct RegionArgs {
  const void *boxes, *images;
  const void* from;
  void* to;
  int64_t* winners;
};

// A box of the image -1 is empty. Any other that has no image, or is not finite, is empty too, and
// raises a ValueError: on a GPU, later.
void PoolRegions(Target target, const RegionProblem& problem, const RegionArgs& args,
                 Workspace& workspace);

// From the gradient of `out` to that of `in`.
void PoolRegionsGradient(Target target, const RegionProblem& problem, const RegionArgs& args,
                         Workspace& workspace);

}  // namespace plo::detail
