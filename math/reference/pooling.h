#pragma once

#include "math/pooling_plan.h"

namespace plo::detail::reference {

// Every case, in both layouts.
PlanOr<ForwardPlan> PlanPoolingForward(const PoolingProblem& problem);
PlanOr<BackwardPlan> PlanPoolingBackward(const PoolingProblem& problem);

}  // namespace plo::detail::reference
