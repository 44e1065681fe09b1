#include "paddle_lite_ops/framework/kernel_override.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "paddle_lite_ops/framework/registry.h"

namespace plo::detail {
namespace {

thread_local std::vector<KernelOverride> overrides;

}  // namespace

void PushKernelOverride(KernelOverride request) {
  const auto registry = Registry::Current();
  if (!request.op.empty()) registry->Find(request.op);
  std::set<std::string> names;
  for (const auto& [type, entry] : registry->entries()) {
    if (!request.op.empty() && type != request.op) continue;
    for (const auto& row : entry.kernels) names.insert(row.name);
  }
  PLO_ENFORCE(names.contains(request.kernel), "use_kernel: {} kernel named '{}'; there are {}",
              request.op.empty() ? "no op has a" : request.op + " has no", request.kernel,
              Join(names));
  overrides.push_back(std::move(request));
}

void PopKernelOverride() {
  if (!overrides.empty()) overrides.pop_back();
}

const std::vector<KernelOverride>& KernelOverrides() { return overrides; }

std::string_view ForcedKernel(std::string_view type, const KernelTable& kernels) {
  for (const KernelOverride& request : std::views::reverse(overrides)) {
    if (!request.op.empty() && request.op != type) continue;
    if (std::ranges::count(kernels, request.kernel, &KernelRow<KernelPlanner>::name) != 0) {
      return request.kernel;
    }
  }
  return {};
}

}  // namespace plo::detail
