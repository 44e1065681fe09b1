// The matrix product's kernel table.

#include "math/dispatch/table.h"
#include "math/matmul/gemm.h"

namespace plo::detail {
namespace {

// The libraries meet no empty product.
GemmPlanner UnlessEmpty(Device device, const GemmPlanner& planner) {
  return [=](const GemmProblem& p) {
    return p.c_size() == 0 || p.k == 0 ? PlanPlainGemm(p, device) : planner(p);
  };
}

std::vector<KernelRow<GemmPlanner>> MakeTable() {
  TableBuilder<GemmProblem, GemmPlan> table;
  table.AddEachIsa("eigen", [](cpu::Isa isa) {
    return UnlessEmpty(Device::kCPU, [isa](const GemmProblem& p) { return cpu::PlanGemm(p, isa); });
  });
#if PLO_WITH_CUBLAS
  table.Add("cublas", Device::kCUDA, UnlessEmpty(Device::kCUDA, cublas::PlanGemm));
#endif
  for (const Device device : {Device::kCPU, Device::kCUDA})
    table.AddLastResort(device,
                        [device](const GemmProblem& p) { return PlanPlainGemm(p, device); });
  return table.Finish();
}

}  // namespace

const std::vector<KernelRow<GemmPlanner>>& GemmKernels() {
  static const auto kTable = MakeTable();
  return kTable;
}

}  // namespace plo::detail
