#pragma once

#include <cstdint>

#include "math/cpu/isa.h"

namespace plo::detail::cpu {

// By Eigen's vector exponential.
void Sigmoid(Isa isa, const float* x, float* out, int64_t count);

}  // namespace plo::detail::cpu
