#pragma once

#include <cstdint>
#include <vector>

#include "math/loops/target.h"

namespace plo::detail {

// A dense matrix whose rows have `width` bytes.
struct JoinedPart {
  const void* data;
  int64_t width;
};

// Each row of the result is that row of every part, in turn. On the CPU a part may be there
// already: its data is then its place in the first row.
void JoinRows(Target target, int64_t rows, const std::vector<JoinedPart>& parts, void* out);

}  // namespace plo::detail
