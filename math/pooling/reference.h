#pragma once

#include "math/pooling/kernels.h"

namespace plo::detail::reference {

// Every case, in both layouts.
PlanOr<ForwardPlan> PlanPoolingForward(const PoolingProblem& problem);
PlanOr<BackwardPlan> PlanPoolingBackward(const PoolingProblem& problem);

// The first pass of Lp's gradient on the CPU: see norm_gradient.h. Other problems need none.
void MeasureNorms(const PoolingProblem& problem, const PoolingBackwardArgs& args);

}  // namespace plo::detail::reference
