#pragma once

#include "math/base/device.h"

namespace plo::detail {

// Where a functor runs.
struct Target {
  Device device = Device::kCPU;
  Stream stream = nullptr;
};

}  // namespace plo::detail
