#pragma once

#include "math/cpu/isa.h"
#include "math/pooling/kernels.h"

namespace plo::detail::cpu {

// The vector kernels: both layouts, every dtype. They decline planes beyond 32-bit coordinates.
PlanOr<ForwardPlan> PlanPoolingForward(const PoolingProblem& problem, Isa isa);
PlanOr<BackwardPlan> PlanPoolingBackward(const PoolingProblem& problem, Isa isa);

}  // namespace plo::detail::cpu
