#include "paddle_lite_ops/framework/grad_op_builder.h"

#include <algorithm>

namespace plo::detail {
namespace {

bool Contains(const std::vector<std::string>& names, const std::string& name) {
  return std::ranges::count(names, name) != 0;
}

// An output may have an input's name, which in the gradient op means the input.
bool TakesOutput(const OpInfo& grad, const std::string& name) {
  return grad.HasInput(name) && !grad.forward->HasInput(name);
}

void CheckRead(const OpInfo& forward, const std::string& name) {
  if (forward.HasInput(name) || forward.HasOutput(name)) return;
  std::string offer = forward.OfferName(name, false);
  for (const SlotInfo& slot : forward.outputs) {
    if (name == GradSlot(slot.name))
      offer = Format(R"(; did you mean ReadsGrad("{}")?)", slot.name);
  }
  throw Error(ErrorKind::kType, "Reads: there is no input or output '{}'{}", name, offer);
}

void AppendGradOp(const OpInfo& forward, const OpInfo& grad, GradContext& context) {
  VarMap inputs;
  for (const SlotInfo& slot : forward.inputs) inputs[slot.name] = context.Inputs(slot.name);
  for (const SlotInfo& slot : forward.outputs) {
    const std::vector<Var> outputs = context.Outputs(slot.name);
    if (TakesOutput(grad, slot.name)) inputs[slot.name] = outputs;
    if (!grad.HasInput(GradSlot(slot.name))) continue;
    for (size_t i = 0; i < outputs.size(); ++i) {
      inputs[GradSlot(slot.name)].push_back(context.OutputGrad(slot.name, i));
    }
  }
  const AppendedOutputs gradients = context.Append(grad.type, inputs, context.Attrs());
  for (const SlotInfo& slot : forward.inputs) {
    if (!slot.has_gradient()) continue;
    const std::vector<Var>& list = gradients.at(GradSlot(slot.name));
    for (size_t i = 0; i < list.size(); ++i) context.SetInputGrad(slot.name, list[i], i);
  }
}

// A forward output, or its gradient, must be as the forward op would have made it.
void RequireLike(ShapeContext& context, const std::string& slot, const std::vector<VarInfo>& made) {
  if (!context.HasInput(slot)) return;
  context.Require(context.Inputs(slot).size() == made.size(), slot, "must hold {} tensors",
                  made.size());
  for (size_t i = 0; i < made.size(); ++i) {
    context.Require(SameShape(context.Inputs(slot)[i].shape(), made[i].shape()), slot,
                    "must have the shape {}", made[i].shape());
  }
  context.RequireDType(slot, {made[0].dtype()});
  context.RequireOrder(slot, made[0].order());
}

}  // namespace

std::shared_ptr<OpInfo> GradOpBuilder::Build(const OpMaker& maker) {
  if (!maker.grad_op_) return nullptr;
  const GradOpMaker& declared = *maker.grad_op_;
  OpInfo& forward = *maker.op_;
  PLO_ENFORCE(!forward.grad_maker, "AddGradOp and SetGradMaker exclude each other");
  PLO_ENFORCE(!declared.gradients_.empty(), "its gradient op must call ReadsGrad");
  for (const std::string& name : declared.gradients_) forward.OutputIndex(name);
  for (const std::string& name : declared.reads_) CheckRead(forward, name);

  auto grad = std::make_shared<OpInfo>();
  grad->type = forward.type + "_grad";
  grad->comment = Format("The gradient of {}.", forward.type);
  grad->forward = &forward;
  grad->attrs = forward.attrs;
  grad->autocast = forward.autocast;
  grad->autotunes = forward.autotunes;
  grad->grad_maker = declared.grad_maker_;
  for (const SlotInfo& slot : forward.inputs) {
    SlotInfo& input = grad->inputs.emplace_back(slot);
    input.shape_only = !Contains(declared.reads_, slot.name);
    if (slot.shape_only) continue;
    // As for an integer input, the slot of one without a gradient is there, but never filled.
    grad->outputs.push_back({.name = GradSlot(slot.name),
                             .doc = Format("The gradient of {}.", slot.name),
                             .dispensable = true,
                             .duplicable = slot.duplicable,
                             .same_as = declared.handed_on_});
  }
  const auto add_input = [&](const SlotInfo& output, std::string name, std::string doc) {
    grad->inputs.push_back({.name = std::move(name),
                            .doc = std::move(doc),
                            .dispensable = output.dispensable,
                            .duplicable = output.duplicable,
                            .is_private = output.is_private,
                            .either_order = true});
  };
  for (const SlotInfo& slot : forward.outputs) {
    if (Contains(declared.reads_, slot.name) && !forward.HasInput(slot.name))
      add_input(slot, slot.name, slot.doc);
  }
  for (const SlotInfo& slot : forward.outputs) {
    if (!Contains(declared.gradients_, slot.name)) continue;
    add_input(slot, GradSlot(slot.name), Format("The gradient of {}.", slot.name));
  }
  // The name of the first output makes a seed of 0, which must be the same in both ops.
  if (std::ranges::any_of(forward.attrs, &AttrInfo::is_seed) &&
      !grad->HasInput(forward.outputs.at(0).name)) {
    add_input(forward.outputs[0], forward.outputs[0].name, forward.outputs[0].doc);
    grad->inputs.back().dispensable = grad->inputs.back().shape_only = true;
  }
  // The registry keeps both for good, or drops both.
  grad->infer_shape = [&forward](ShapeContext& context) { InferShape(forward, context); };
  forward.grad_maker = [&forward, &grad = *grad](GradContext& context) {
    AppendGradOp(forward, grad, context);
  };
  return grad;
}

void GradOpBuilder::InferShape(const OpInfo& forward, ShapeContext& context) {
  const auto given = context.result_->inputs.begin();
  const Inference made =
      InferShapes(forward, context.attr_values(),
                  {given, given + static_cast<ptrdiff_t>(forward.inputs.size())});
  bool differentiable = false;
  for (size_t i = 0; i < forward.inputs.size(); ++i) {
    const std::vector<VarInfo>& infos = context.result_->inputs[i] = made.inputs[i];
    if (!forward.inputs[i].has_gradient() ||
        std::ranges::none_of(infos, IsFloating, &VarInfo::dtype))
      continue;
    context.SetOutputs(GradSlot(forward.inputs[i].name), infos);
    differentiable = true;
  }
  if (!differentiable) {
    context.RequireDType(forward.inputs.at(0).name, Floats::List());
  }
  for (size_t i = 0; i < forward.outputs.size(); ++i) {
    for (const std::string& slot : {forward.outputs[i].name, GradSlot(forward.outputs[i].name)}) {
      if (TakesOutput(context.op(), slot)) RequireLike(context, slot, made.outputs[i]);
    }
  }
}

}  // namespace plo::detail
