#include "paddle_lite_ops/operators/common/kernel_adapter.h"

#include "math/elementwise/cast.h"

namespace plo::detail {
namespace {

void Copy(const KernelContext& c, const InputTensor& from, const OutputTensor& to) {
  Cast(TargetOf(c), from.dtype(), from.data(), to.dtype(), to.data(), to.numel());
}

}  // namespace

AxisView ViewOf(const TensorInfo& tensor, size_t axis) {
  if (tensor.order() == MemoryOrder::kChannelsLast && axis != 0) {
    axis = axis == 1 ? tensor.shape().size() - 1 : axis - 1;
  }
  return AxisView::Of(InMemoryOrder(tensor.shape(), tensor.order()), axis);
}

KernelTable OnBothDevices(const KernelPlanner& planner) {
  return {{"reference", Device::kCPU, kLastResort, planner},
          {"generic", Device::kCUDA, kLastResort, planner}};
}

KernelTable PortableKernels(KernelFunction function) {
  std::vector<std::pair<DType, KernelFunction>> functions;
  for (const DType dtype : AllTypes::List()) functions.emplace_back(dtype, function);
  return OnBothDevices(PlanFunctions(std::move(functions)));
}

void CopyXToOut(const KernelContext& c) { Copy(c, c.Input("X"), c.Output("Out")); }
void CopyGradientBack(const KernelContext& c) { Copy(c, c.Input("Out@GRAD"), c.Output("X@GRAD")); }

}  // namespace plo::detail
