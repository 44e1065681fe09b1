#pragma once

#include <cstdint>

#include "math/loops/target.h"
#include "math/pooling/problem.h"

namespace plo::detail {

// Gives the mask that max pooling would have written beside those offsets, in the same layout.
void OffsetsToMask(Target target, const PoolingProblem& problem, const void* offsets,
                   int64_t* mask);

}  // namespace plo::detail
