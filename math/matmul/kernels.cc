// The matrix product's kernel table.

#include "math/matmul/gemm.h"

namespace plo::detail {
namespace {

std::vector<KernelRow<GemmPlanner>> MakeTable() {
  std::vector<KernelRow<GemmPlanner>> rows;
  const auto add = [&](const std::string& name, Device device, const GemmPlanner& planner) {
    const int priority = planner ? -static_cast<int>(rows.size()) : kLastResort;
    rows.push_back({name, device, priority, [=](const GemmProblem& p) {
                      const bool empty = p.c_size() == 0 || p.k == 0;
                      return planner && !empty ? planner(p) : PlanPlainGemm(p, device);
                    }});
  };
  for (const cpu::Isa isa : cpu::UsableIsas()) {
    add(Format("eigen_{}", cpu::NameOf(isa)), Device::kCPU,
        [isa](const GemmProblem& problem) { return cpu::PlanGemm(problem, isa); });
  }
#if PLO_WITH_CUBLAS
  add("cublas", Device::kCUDA, cublas::PlanGemm);
#endif
  add("reference", Device::kCPU, nullptr);
  add("generic", Device::kCUDA, nullptr);
  return rows;
}

}  // namespace

const std::vector<KernelRow<GemmPlanner>>& GemmKernels() {
  static const auto kTable = MakeTable();
  return kTable;
}

}  // namespace plo::detail
