#pragma once

// Adapters from ops to math's functors.

#include <memory>

#include "math/reduction/reduce.h"
#include "paddle_lite_ops/op.h"

namespace plo::detail {

inline Target TargetOf(const KernelContext& context) {
  return {context.place().device, context.stream()};
}

inline void* DataOrNull(const KernelContext& context, std::string_view output) {
  return context.HasOutput(output) ? context.Output(output).data() : nullptr;
}

// The tensor's memory, around an axis of its shape.
AxisView ViewOf(const TensorInfo& tensor, size_t axis);

// The kernels `reference` and `generic`, for an op whose functor takes the device as an argument.
KernelTable OnBothDevices(const KernelPlanner& planner);
KernelTable PortableKernels(KernelFunction function);

template <typename Plan>
KernelTable PortableKernels() {
  return OnBothDevices(
      [](const KernelRequest& request) { return std::make_shared<Plan>(request); });
}

// Sums or folds x with a workspace from the loops.
template <typename T, typename Loops>
void Reduce(Loops on, Fold fold, const Reduction& reduction, const T* x, T* out) {
  const size_t bytes = reduction.WorkspaceSize(on.target().device, DTypeOf<T>());
  void* workspace = on.template Scratch<std::byte>(static_cast<int64_t>(bytes));
  if (on.runs()) Reduce(on.target(), fold, reduction, DTypeOf<T>(), x, out, workspace);
}

// Kernels that copy element by element, converting the dtype if need be.
void CopyXToOut(const KernelContext& c);
void CopyGradientBack(const KernelContext& c);

// The rows of one of math's tables as an op's kernels, each planned by adapt(request, its planner).
template <typename Planner, typename F>
KernelTable ImportKernels(const std::vector<KernelRow<Planner>>& rows, const F& adapt) {
  const auto adapted = [&](const Planner& planner) -> KernelPlanner {
    if (!planner) return nullptr;
    return [&planner, adapt](const KernelRequest& request) { return adapt(request, planner); };
  };
  KernelTable table;
  for (const auto& row : rows)
    table.push_back(
        {row.name, row.device, row.priority, adapted(row.plan), adapted(row.plan_if_best)});
  return table;
}

}  // namespace plo::detail
