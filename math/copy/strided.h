#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "math/loops/target.h"

namespace plo::detail {

// Gathers a view into row-major memory. Strides are in bytes and may be zero or negative; the view
// need not be aligned.
void CopyStrided(Target target, size_t element_size, const std::vector<int64_t>& shape,
                 const std::vector<int64_t>& strides, const void* from, void* to);

}  // namespace plo::detail
