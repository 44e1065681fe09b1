#pragma once

#include "math/base/integer.h"
#include "math/loops/workspace.h"

namespace plo::detail {

// A table from a workspace.
template <typename T>
T* Take(Workspace& workspace, int64_t rows, int64_t columns = 1) {
  return static_cast<T*>(workspace.Take(CountElements({rows, columns}), sizeof(T)));
}

}  // namespace plo::detail
