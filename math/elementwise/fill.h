#pragma once

#include <cstddef>
#include <cstdint>

#include "math/base/dtype.h"
#include "math/loops/target.h"

namespace plo::detail {

// out[i] = the element at `value`, which is host memory.
void Fill(Target target, size_t element_size, const void* value, void* out, int64_t count);
void FillZeros(Target target, DType dtype, void* out, int64_t count);

}  // namespace plo::detail
