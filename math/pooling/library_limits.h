#pragma once

// Pooling by cuDNN and oneDNN, in both layouts. They treat NaN and infinities in their own ways, so
// they stand behind the kernels that accept everything and run only when asked for by name.

#include <optional>

#include "math/pooling/kernels.h"

namespace plo::detail {

// What neither library can compute.
inline std::optional<Decline> CheckLibraryLimits(const PoolingProblem& p) {
  if (!IsFloating(p.dtype)) return Decline("it does not take {}", p.dtype);
  if (p.mask_bytes != 0) return Decline("it gives no indices");
  if (p.type == PoolingType::kLp) return Decline("it has no Lp pooling");
  if (p.input_plane() * p.inner > INT32_MAX || p.output_plane() * p.inner > INT32_MAX) {
    return Decline("a sample has 2^31 elements or more");
  }
  const bool average = p.type == PoolingType::kAvg;
  if (average && p.divisor_override != 0) return Decline("it has no divisor_override");
  for (const Axis& axis : {p.d, p.h, p.w}) {
    if (axis.adaptive) return Decline("the adaptive windows are uneven");
    if (axis.IsMostlyPadding()) return Decline("the window is mostly padding");
    if (axis.span() + axis.input > INT32_MAX) return Decline("the window is too large");
    // Under dilation an inner window too can step over the whole input.
    if (axis.Taps(0).size() == 0 || axis.Taps(axis.output - 1).size() == 0 ||
        axis.dilation > axis.input) {
      return Decline("a window may hold only padding");
    }
    if (average && !p.exclusive && axis.Count(axis.output - 1, false) != axis.ksize) {
      return Decline("it would count the cells that ceil_mode adds in an average's divisor");
    }
  }
  if (p.taps() > INT32_MAX) return Decline("the window is too large");
  return std::nullopt;
}

namespace cudnn {

PlanOr<ForwardPlan> PlanPoolingForward(const PoolingProblem& problem);
PlanOr<BackwardPlan> PlanPoolingBackward(const PoolingProblem& problem);

}  // namespace cudnn

namespace onednn {

PlanOr<ForwardPlan> PlanPoolingForward(const PoolingProblem& problem);
PlanOr<BackwardPlan> PlanPoolingBackward(const PoolingProblem& problem);

}  // namespace onednn
}  // namespace plo::detail
