#pragma once

// What the planner hands to the kernels for windows at stride 1 whose output is shaped like their
// input. A tap is then a constant distance through the whole tensor.

#include <cstdint>

#include "math/cpu/tiling.h"
#include "math/pooling/problem.h"

namespace plo::detail::cpu {

// For small planes, and for an average's gradient, which is an average of scaled gradients.
struct FlatJob {
  PoolingProblem problem;
  bool backward;
  int above;  // The window's rows before that of its own element.
  // In scratch memory: so many planes, `pitch` apart, with `margin` cells of padding before each.
  int planes, pitch, margin, cells;
  // By cell of a plane, and for a few beyond either end: its column, the position of its window's
  // tap 0, and its divisor, or for a gradient the inverse.
  const int32_t *columns, *origins;
  const float* divisors;
};

// It returns what a QuickForward does.
bool PoolFlat(const FlatJob& job, const void* source, const PoolingForwardArgs& results,
              Range planes, void* scratch);

// The gradient of maxima of any size. `distances` has each tap's, from its window's own element.
void GatherFlat(const PoolingProblem& problem, const int64_t* distances,
                const PoolingBackwardArgs& args, Range elements);

}  // namespace plo::detail::cpu
