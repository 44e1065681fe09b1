// Resizing's kernel table.

#include "math/dispatch/table.h"
#include "math/sampling/resize.h"

namespace plo::detail {
namespace {

// What the tuned kernels have in common.
ResizePlanner Tuned(const ResizePlanner& planner) {
  return [=](const ResizeProblem& p) -> PlanOr<ResizePlan> {
    if (!ResizedTypes::Contains(p.dtype)) return Decline("it does not take {}", p.dtype);
    if (p.outside != 0) return Decline("it fills with 0 only");
    if (p.from_size() == 0 || p.to_size() == 0) return Decline("a tensor is empty");
    if (Max(p.from(2), p.to(2)) * p.inner > 1 << 30) return Decline("a row has over 2^30 elements");
    return planner(p);
  };
}

std::vector<KernelRow<ResizePlanner>> MakeTable() {
  TableBuilder<ResizeProblem, ResizePlan> table;
  table.AddEachIsa("vector", [](cpu::Isa isa) {
    return Tuned([isa](const ResizeProblem& p) { return cpu::PlanResize(p, isa); });
  });
#if PLO_WITH_CUDA
  table.Add("tiled", Device::kCUDA, Tuned(cuda::PlanResize));
#endif
  for (const Device device : {Device::kCPU, Device::kCUDA}) {
    table.AddLastResort(device,
                        [device](const ResizeProblem& p) { return PlanPlainResize(p, device); });
  }
  return table.Finish();
}

}  // namespace

const std::vector<KernelRow<ResizePlanner>>& ResizeKernels() {
  static const auto kTable = MakeTable();
  return kTable;
}

}  // namespace plo::detail
