#pragma once

// Images read at the points of a grid, and the gradients of both.

#include <array>

#include "math/base/dtype.h"
#include "math/loops/planes.h"
#include "math/loops/target.h"
#include "math/loops/workspace.h"
#include "math/sampling/coordinates.h"

namespace plo::detail {

enum class GridPadding : uint8_t { kZeros, kBorder, kReflection };

// The grid is [images, positions, rank], with x first. A plane has under 2^31 cells.
struct GridProblem {
  PLO_HOST_DEVICE int taps() const {
    return filter == Filter::kCubic ? 4 : 1 + (filter == Filter::kLinear);
  }
  PLO_HOST_DEVICE int taps_of_point() const { return taps() * taps() * (rank == 3 ? taps() : 1); }

  Planes in, out;
  int rank;
  std::array<int, 3> sizes;  // W, H and D.
  int64_t out_width;
  DType dtype;
  Filter filter;
  GridPadding padding;
  bool corners;
  double not_finite;  // What a point gives that is still NaN or infinite after the padding.
};

// Tensors are aligned to 16 bytes.
void GridSample(Target target, const GridProblem& problem, const void* x, const void* grid,
                void* out);

void GridSampleGridGradient(Target target, const GridProblem& problem, const void* x,
                            const void* grid, const void* out_grad, void* grid_grad);

void GridSampleInputGradient(Target target, const GridProblem& problem, const void* grid,
                             const void* out_grad, void* x_grad, Workspace& workspace);

namespace cpu {
// GridSample, if the filter is linear and the channels come first.
void GridSampleByPlanes(const GridProblem& problem, const float* x, const float* grid, float* out);
}  // namespace cpu

}  // namespace plo::detail
