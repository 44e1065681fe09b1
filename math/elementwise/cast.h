#pragma once

#include <cstdint>

#include "math/base/dtype.h"
#include "math/loops/target.h"

namespace plo::detail {

// Floats become integers by dropping the fraction; they saturate, and NaN gives 0. Integers wrap.
void Cast(Target target, DType from_dtype, const void* from, DType to_dtype, void* to,
          int64_t count);

}  // namespace plo::detail
