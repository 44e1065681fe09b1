#pragma once

// The two passes that write, where max pooling follows the activation. The pass that sums the
// gradient needs none of its own: it is an ordinary sweep over the winners.

#include "math/normalization/norm.h"
#include "math/normalization/passes.h"

namespace plo::detail {

// `factors` are a sweep's. Both members of `winners` may be null.
void PoolResult(Target target, const NormProblem& problem, const void* x, const void* factors,
                void* y, const NormWinners& winners);

void PoolGradient(Target target, const NormProblem& problem, const void* x, const void* factors,
                  const uint8_t* taps, const void* y_grad, void* x_grad);

}  // namespace plo::detail
