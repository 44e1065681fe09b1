#pragma once

// For the gradients that gather: the windows that read a position.

#include "math/pooling/problem.h"

namespace plo::detail::cpu {

// A window that reads a position, along one axis or along two.
struct Reading {
  int64_t at;   // In the output.
  int tap;      // Its part of the tap's number.
  float share;  // Its factor in an average's gradient.
};

// The factor that a window's extent along one axis has in its divisor.
inline int64_t DivisorFactor(const PoolingProblem& p, const Axis& axis, int64_t window) {
  const bool counts = p.type == PoolingType::kAvg && p.divisor_override == 0;
  return counts ? axis.Count(window, p.exclusive) : 1;
}

// Calls visit(window, tap, its factor in the divisor) for each window that reads the position.
template <typename F>
void ForEachReader(const PoolingProblem& p, const Axis& axis, int64_t position, const F& visit) {
  const Range windows = axis.Windows(position);
  for (int64_t o = windows.begin; o < windows.end; ++o) {
    const int64_t tap = axis.TapAt(o, position);
    if (tap >= 0) visit(o, tap, DivisorFactor(p, axis, o));
  }
}

}  // namespace plo::detail::cpu
