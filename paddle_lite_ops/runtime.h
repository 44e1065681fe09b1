#pragma once

// All that a C++ program includes to build and run Programs. See docs/writing-ops.md.

#include "paddle_lite_ops/framework/executor.h"  // IWYU pragma: export
#include "paddle_lite_ops/framework/load.h"      // IWYU pragma: export
#include "paddle_lite_ops/framework/registry.h"  // IWYU pragma: export
#include "paddle_lite_ops/op.h"                  // IWYU pragma: export

namespace plo {

// Loads the ops and kernels that the calling executable or library registers itself.
[[gnu::visibility("hidden")]] inline void LoadOwnOps() {
  detail::Registry::Load(detail::this_library);
}

}  // namespace plo
