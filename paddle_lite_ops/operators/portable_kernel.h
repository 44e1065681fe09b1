#pragma once

// For ops whose functor takes the device as an argument.

#include <memory>

#include "math/elementwise.h"
#include "paddle_lite_ops/op.h"

namespace plo::detail {

inline Target TargetOf(const KernelContext& context) {
  return {context.place().device, context.stream()};
}

// The kernels `reference` and `generic`, both of which are Plan(request).
template <typename Plan>
KernelTable PortableKernels() {
  const auto plan = [](const KernelRequest& request) { return std::make_shared<Plan>(request); };
  return {{"reference", Device::kCPU, kLastResort, plan},
          {"generic", Device::kCUDA, kLastResort, plan}};
}

}  // namespace plo::detail
