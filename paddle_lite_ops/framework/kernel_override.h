#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "paddle_lite_ops/framework/kernel.h"

namespace plo::detail {

// A thread's standing request for a kernel by name, in one op or in all that have one so named.
struct KernelOverride {
  std::string kernel;
  std::string op;  // Empty for all.
};

// Throws a ValueError for an unknown kernel or op.
void PushKernelOverride(KernelOverride request);
void PopKernelOverride();

// This thread's, the innermost last.
const std::vector<KernelOverride>& KernelOverrides();

// The kernel that this thread forces on the op, or nothing.
std::string_view ForcedKernel(std::string_view type, const KernelTable& kernels);

}  // namespace plo::detail
