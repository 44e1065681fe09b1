#include "paddle_lite_ops/framework/plugin_kernel.h"

#include "math/elementwise/fill.h"

namespace plo::detail {

class PluginPlan : public KernelPlan {
 public:
  PluginPlan(std::shared_ptr<const KernelPlan> plan, LaunchCheck check)
      : KernelPlan(*plan), plan_(std::move(plan)), check_(check) {}

  void Run(const KernelContext& context) const override {
    if (!writes_every_element_) ZeroOutputs(context);
    RunAndCheck(context);
  }

  void RunAndCheck(const KernelContext& context) const {
    plan_->Run(context);
    if (const char* failure = check_ == nullptr ? nullptr : check_()) {
      throw Error(ErrorKind::kRuntime, "its CUDA kernel failed to launch: {}", failure);
    }
  }

 private:
  static void ZeroOutputs(const KernelContext& context) {
    const BoundOp& bound = *context.request_.bound_;
    for (size_t slot = 0; slot < bound.outputs.size(); ++slot) {
      if (!bound.op->outputs[slot].in_place_of.empty()) continue;
      for (const Binding& output : bound.outputs[slot]) {
        if (output.value < 0) continue;
        FillZeros({context.place().device, context.stream()}, output.info.dtype(),
                  context.values_[output.value], output.info.numel());
      }
    }
  }

  std::shared_ptr<const KernelPlan> plan_;
  LaunchCheck check_;
};

KernelPlanner GuardPluginKernel(KernelPlanner planner, LaunchCheck check) {
  return [planner = std::move(planner), check](const KernelRequest& request) -> KernelChoice {
    KernelChoice choice = planner(request);
    if (!choice.plan()) return choice;
    return std::make_shared<PluginPlan>(choice.plan(), check);
  };
}

bool IsPluginKernel(const KernelPlan& plan) {
  return dynamic_cast<const PluginPlan*>(&plan) != nullptr;
}

void RunWithoutZeroing(const KernelPlan& plan, const KernelContext& context) {
  if (const auto* guarded = dynamic_cast<const PluginPlan*>(&plan)) {
    guarded->RunAndCheck(context);
  } else {
    plan.Run(context);
  }
}

}  // namespace plo::detail
