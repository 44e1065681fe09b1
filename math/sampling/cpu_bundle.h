#pragma once

#include "math/base/device.h"
#include "math/base/dtype.h"
#include "math/loops/planes.h"

namespace plo::detail {

// The CPU's vector loops take this many float32 channels, which must be last.
inline constexpr int kCpuBundle = 32;

// Whether those loops gain more than it costs to turn channels-first tensors for them.
inline bool PaysToTurn(Device device, DType dtype, const Planes& in, const Planes& out) {
  return device == Device::kCPU && dtype == DType::kFloat32 && !in.last &&
         in.channels % kCpuBundle == 0 && out.size() >= in.size() / 8;
}

}  // namespace plo::detail
