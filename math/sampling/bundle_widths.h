#pragma once

#include "math/base/device.h"
#include "math/base/dtype.h"
#include "math/loops/planes.h"

namespace plo::detail {

// The CPU's vector loops take this many float32 channels, which must be last.
inline constexpr int kCpuBundle = 32;
// A GPU's thread takes this many where they are last, or twice as many of 16 bits.
inline constexpr int kGpuBundle = 8;

// Whether those loops gain more than it costs to turn channels-first tensors for them.
inline bool PaysToTurn(Device device, DType dtype, const Planes& in, const Planes& out) {
  return device == Device::kCPU && dtype == DType::kFloat32 && !in.last &&
         in.channels % kCpuBundle == 0 && out.size() >= in.size() / 8;
}

// The same for roi_align. On a GPU, threads that are side by side in the channels take the same
// turns, and those side by side in a plane do not. Going forward that matters only if a box has few
// bins, which then lie far apart.
inline bool PaysToTurnBoxes(Device device, DType dtype, const Planes& in, const Planes& out,
                            bool backward) {
  if (device == Device::kCPU) return PaysToTurn(device, dtype, in, out);
  const bool fills_warps = in.channels % kGpuBundle == 0 && in.channels >= 8 * kGpuBundle;
  return dtype != DType::kFloat64 && !in.last && fills_warps && out.size() >= in.size() / 4 &&
         (backward || out.positions <= 64);
}

}  // namespace plo::detail
