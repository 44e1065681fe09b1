#pragma once

#include <cstdint>
#include <vector>

#include "math/loops/axis_view.h"

namespace plo::detail {

// Turns positions within planes of those sizes (three at most) into positions in the whole tensor.
// The mask is row-major, with `per_plane` entries for each plane. Entries outside it give -1.
void FlattenMask(Target target, int64_t planes, int64_t per_plane,
                 const std::vector<int64_t>& sizes, bool column_major, const int64_t* mask,
                 int64_t* out);

}  // namespace plo::detail
