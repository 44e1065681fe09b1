#pragma once

// The quick kernels' maxima are wrong only for windows that hold a rare value: a NaN or -inf.

#include "math/pooling/cpu/exact_forward.h"

namespace plo::detail::cpu {

// Runs the exact kernel on those windows of a tile, or on all of it if rare values are many.
void RedoRareWindows(const ExactForward& exact, const PoolingForwardArgs& args, const Tile& tile,
                     void* memory);

}  // namespace plo::detail::cpu
