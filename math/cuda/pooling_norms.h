#pragma once

#include "math/reference/norm_gradient.h"

namespace plo::detail::cuda {

// Queues the first pass of Lp's gradient. Other problems need none.
void MeasureNorms(const PoolingProblem& problem, const PoolingBackwardArgs& args);

}  // namespace plo::detail::cuda
