#include "paddle_lite_ops/framework/kernel.h"

namespace plo {
namespace {

const detail::Binding& At(const std::vector<detail::Binding>& bindings, std::string_view slot,
                          size_t index) {
  PLO_ENFORCE(index < bindings.size(), "the kernel asked for tensor {} of {}, which holds {}",
              index, detail::SpeakOf(slot), bindings.size());
  return bindings[index];
}

class FunctionPlan : public KernelPlan {
 public:
  explicit FunctionPlan(detail::KernelFunction function) : function_(function) {}
  void Run(const KernelContext& context) const override { function_(context); }

 private:
  detail::KernelFunction function_;
};

class LaunchCheckedPlan : public KernelPlan {
 public:
  LaunchCheckedPlan(std::shared_ptr<const KernelPlan> plan, detail::LaunchCheck check)
      : KernelPlan(*plan), plan_(std::move(plan)), check_(check) {}

  void Run(const KernelContext& context) const override {
    plan_->Run(context);
    if (const char* failure = check_()) {
      throw Error(ErrorKind::kRuntime, "its CUDA kernel failed to launch: {}", failure);
    }
  }

 private:
  std::shared_ptr<const KernelPlan> plan_;
  detail::LaunchCheck check_;
};

}  // namespace

DType KernelRequest::dtype() const {
  for (const auto* slots : {&bound_->inputs, &bound_->outputs}) {
    for (const auto& bindings : *slots) {
      if (!bindings.empty()) return bindings[0].info.dtype();
    }
  }
  throw Error(ErrorKind::kValue, "the op has no tensor to take a dtype from");
}

bool KernelRequest::WantsOutput(std::string_view slot, size_t index) const {
  const auto& bindings = bound_->outputs[op().OutputIndex(slot)];
  return index < bindings.size() && bindings[index].wanted;
}

const detail::Binding& KernelRequest::InputBinding(std::string_view slot, size_t index) const {
  return At(bound_->inputs[op().InputIndex(slot)], slot, index);
}

const detail::Binding& KernelRequest::OutputBinding(std::string_view slot, size_t index) const {
  return At(bound_->outputs[op().OutputIndex(slot)], slot, index);
}

InputTensor KernelContext::Input(std::string_view slot, size_t index) const {
  const detail::Binding& binding = request_.InputBinding(slot, index);
  return {binding.info, binding.value < 0 ? nullptr : values_[binding.value]};
}

bool KernelContext::HasOutput(std::string_view slot, size_t index) const {
  const auto& bindings = request_.bound_->outputs[op().OutputIndex(slot)];
  return index < bindings.size() && bindings[index].value >= 0;
}

OutputTensor KernelContext::Output(std::string_view slot, size_t index) const {
  const detail::Binding& binding = request_.OutputBinding(slot, index);
  PLO_ENFORCE(binding.value >= 0, "the kernel asked for {}, which nothing wants; see HasOutput",
              detail::SpeakOf(slot));
  return {binding.info, values_[binding.value]};
}

detail::KernelPlanner detail::PlanFunctions(
    std::vector<std::pair<DType, KernelFunction>> functions) {
  return [functions = std::move(functions)](const KernelRequest& request) -> KernelChoice {
    std::vector<DType> dtypes;
    for (const auto& [dtype, function] : functions) {
      if (dtype == request.dtype()) return std::make_shared<FunctionPlan>(function);
      dtypes.push_back(dtype);
    }
    return Decline("it takes {}, not {}", Join(dtypes), request.dtype());
  };
}

detail::KernelPlanner detail::CheckingLaunches(KernelPlanner planner, LaunchCheck check) {
  if (check == nullptr) return planner;
  return [planner = std::move(planner), check](const KernelRequest& request) -> KernelChoice {
    KernelChoice choice = planner(request);
    if (!choice.plan()) return choice;
    return std::make_shared<LaunchCheckedPlan>(choice.plan(), check);
  };
}

}  // namespace plo
