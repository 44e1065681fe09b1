#pragma once

#include "math/pooling/norm_gradient.h"

namespace plo::detail::cuda {

// Queues the first pass of Lp's gradient. Other problems need none.
void MeasureNorms(const PoolingProblem& problem, const PoolingBackwardArgs& args);

}  // namespace plo::detail::cuda
