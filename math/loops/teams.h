#pragma once

#include "math/base/host_device.h"

namespace plo::detail {

// The team of one thread. On a GPU a warp or a block may share the work instead.
struct Alone {
  static constexpr int kSize = 1;

  PLO_HOST_DEVICE int rank() const { return 0; }
  template <typename T, typename F>
  PLO_HOST_DEVICE T Combine(T value, F /*combine*/) const {
    return value;
  }
};

}  // namespace plo::detail
