#include "paddle_lite_ops/framework/kernel.h"

namespace plo {
namespace {

const detail::Binding& At(const std::vector<detail::Binding>& bindings, std::string_view slot,
                          size_t index, const char* test) {
  PLO_ENFORCE(!bindings.empty(), "the kernel asked for {}, which is absent; see {}",
              detail::SpeakOf(slot), test);
  PLO_ENFORCE(index < bindings.size(), "the kernel asked for tensor {} of {}, which holds {}",
              static_cast<ptrdiff_t>(index), detail::SpeakOf(slot), bindings.size());
  return bindings[index];
}

class FunctionPlan : public KernelPlan {
 public:
  FunctionPlan(const KernelRequest& /*request*/, detail::KernelFunction function)
      : function_(function) {}
  void Run(const KernelContext& context) const override { function_(context); }

 private:
  detail::KernelFunction function_;
};

}  // namespace

void detail::ThrowNoData(const OpInfo& op, const SlotInfo& input) {
  std::string reason = "its plan gave it up with SkipInput";
  if (input.shape_only) reason = "it is declared AsShapeOnly";
  if (input.shape_only && op.forward != nullptr) {
    reason =
        Format(R"(it is given only for its shape; add .Reads("{}") to AddGradOp())", input.name);
  }
  throw Error(ErrorKind::kValue, "the kernel asked for the data of {}, but {}", SpeakOf(input.name),
              reason);
}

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

const detail::Binding& KernelRequest::InputBinding(size_t slot, size_t index) const {
  return At(bound_->inputs[slot], op().inputs[slot].name, index, "HasInput");
}

const detail::Binding& KernelRequest::OutputBinding(size_t slot, size_t index) const {
  return At(bound_->outputs[slot], op().outputs[slot].name, index, "HasOutput");
}

InputTensor KernelContext::Input(std::string_view slot, size_t index) const {
  const size_t at = op().InputIndex(slot);
  return {op(), op().inputs[at], request_.InputBinding(at, index), values_};
}

bool KernelContext::HasOutput(std::string_view slot, size_t index) const {
  const auto& bindings = request_.bound_->outputs[op().OutputIndex(slot)];
  return index < bindings.size() && bindings[index].value >= 0;
}

OutputTensor KernelContext::Output(std::string_view slot, size_t index) const {
  const size_t at = op().OutputIndex(slot);
  const detail::Binding& binding = request_.OutputBinding(at, index);
  PLO_ENFORCE(binding.value >= 0, "the kernel asked for {}, which nothing wants; see HasOutput",
              detail::SpeakOf(slot));
  return {op(), op().outputs[at], binding, values_};
}

detail::KernelPlanner detail::PlanFunctions(
    std::vector<std::pair<DType, KernelFunction>> functions) {
  return PlanByDType<FunctionPlan>(std::move(functions));
}

}  // namespace plo
