#include "math/training/training.h"
#include "paddle_lite_ops/operators/common/kernel_adapter.h"

namespace plo::detail {
namespace {

// A tensor that an optimizer keeps from step to step.
struct State {
  std::string slot, doc;
  bool single = false;  // One element; else shaped like Param.
};

Condition HasOneElement(const VarInfo& info) {
  return SameShape(info.shape(), Shape(info.shape().size(), 1));
}

void InferUpdate(ShapeContext& c, const std::vector<State>& states) {
  c.RequireDType("Param", Floats::List());
  const VarInfo& parameter = c.Input("Param");
  const auto require = [&](const std::string& slot, bool single, const std::vector<DType>& dtypes) {
    c.RequireDType(slot, dtypes);
    if (single) {
      c.Require(HasOneElement(c.Input(slot)), slot, "must have one element");
    } else {
      c.Require(SameShape(c.Input(slot).shape(), parameter.shape()), slot,
                "must have the shape of Param, {}", parameter.shape());
    }
  };
  require("Grad", false, {parameter.dtype()});
  require("LearningRate", true, {DType::kFloat32, DType::kFloat64});
  c.SetOutputs("ParamOut", {parameter});
  for (const State& state : states) {
    require(state.slot, state.single, {WidenedDType(parameter.dtype())});
    c.SetOutputs(state.slot + "Out", c.Inputs(state.slot));
  }
  if (!c.HasInput("MasterParam")) return;
  c.RequireDType("Param", {DType::kFloat16, DType::kBFloat16});
  require("MasterParam", false, {DType::kFloat32});
  c.SetOutputs("MasterParamOut", c.Inputs("MasterParam"));
}

// Paddle lists the rate before the states of some optimizers, and after those of others.
void DeclareUpdate(OpMaker& op, const std::string& rule, const std::vector<State>& states,
                   bool rate_last = false) {
  op.AddComment(rule + "\n\nPersistable inputs change in place." +
                (states.empty() ? "" : " The state is float32, or float64 if Param is."));
  op.AddInput("Param", "The parameter, floating-point.");
  op.AddInput("Grad", "Its gradient.");
  op.AddOutput("ParamOut", "The new parameter.").AsInPlaceOf("Param");
  const auto add_rate = [&] { op.AddInput("LearningRate", "One element, float32 or float64."); };
  if (!rate_last) add_rate();
  for (const State& state : states) {
    op.AddInput(state.slot, state.doc);
    op.AddOutput(state.slot + "Out", "The new " + state.slot + ".").AsInPlaceOf(state.slot);
  }
  if (rate_last) add_rate();
  op.AddInput("MasterParam",
              "A persistable float32 copy of a 16-bit Param, which keeps the steps that rounding "
              "would lose. An element that does not round to Param's starts again from that.")
      .AsDispensable();
  op.AddOutput("MasterParamOut", "The new MasterParam.")
      .AsIntermediate()
      .AsDispensable()
      .AsInPlaceOf("MasterParam");
  op.AddAttr<double>("weight_decay", "This times Param is added to Grad.")
      .EqualGreaterThan(0)
      .SetDefault(0);
  op.SetInferShape([states](ShapeContext& c) { InferUpdate(c, states); });
}

void AddDecay(OpMaker& op, const std::string& name, std::string doc, double value) {
  op.AddAttr<double>(name, std::move(doc))
      .EqualGreaterThan(0)
      .SetDefault(value)
      .AddCustomChecker([name](double given) {
        PLO_ENFORCE(given < 1, "{} must be below 1, got {}", name, given);
      });
}

void DeclareSgd(OpMaker& op) {
  DeclareUpdate(op, "A step of gradient descent: Param - LearningRate * Grad.", {});
}

void DeclareMomentum(OpMaker& op) {
  DeclareUpdate(op,
                "A step with momentum. Velocity becomes mu * Velocity + Grad, and Param moves by "
                "LearningRate times that.",
                {{"Velocity", "Shaped like Param; zeros at first."}}, true);
  AddDecay(op, "mu", "The share of the velocity that a step keeps.", 0.9);
  op.AddAttr<bool>("use_nesterov", "Move by Grad + mu * the new velocity instead.")
      .SetDefault(false);
}

void DeclareAdam(OpMaker& op) {
  DeclareUpdate(
      op, "A step of Adam. epsilon is added to the root of the corrected second moment.",
      {{"Moment1", "The running mean of Grad; zeros at first."},
       {"Moment2", "The running mean of its square; zeros at first."},
       {"Beta1Pow", "One element: beta1 to the number of this step, so beta1 at first.", true},
       {"Beta2Pow", "Likewise for beta2.", true}});
  AddDecay(op, "beta1", "The share of Moment1 that a step keeps.", 0.9);
  AddDecay(op, "beta2", "The share of Moment2 that a step keeps.", 0.999);
  op.AddAttr<double>("epsilon", "Keeps the divisor from 0.").GreaterThan(0).SetDefault(1e-8);
}

void DeclareAdamW(OpMaker& op) {
  DeclareAdam(op);
  op.AddComment("A step of `adam`, in which Param also shrinks by LearningRate * coeff of itself.");
  op.AddAttr<double>("coeff", "The decay that bypasses the moments.")
      .EqualGreaterThan(0)
      .SetDefault(0.01);
}

Update UpdateOf(const KernelContext& c) {
  const OutputTensor parameter = c.Output("ParamOut");
  const InputTensor rate = c.Input("LearningRate");
  return {.dtype = parameter.dtype(),
          .count = parameter.numel(),
          .parameter = parameter.data(),
          .gradient = c.Input("Grad").data(),
          .rate_dtype = rate.dtype(),
          .rate = rate.data(),
          .weight_decay = c.Attr<double>("weight_decay"),
          .master = c.HasInput("MasterParam") ? c.Input("MasterParam").data<float>() : nullptr,
          .new_master = static_cast<float*>(DataOrNull(c, "MasterParamOut"))};
}

template <KernelFunction kRun>
struct UpdatePlan : KernelPlan {
  explicit UpdatePlan(const KernelRequest& /*request*/) { PromiseNoFailure(); }
  void Run(const KernelContext& c) const override { kRun(c); }
};

void RunSgd(const KernelContext& c) { Sgd(TargetOf(c), UpdateOf(c)); }

void RunMomentum(const KernelContext& c) {
  Momentum(TargetOf(c), UpdateOf(c), c.Attr<double>("mu"), c.Attr<bool>("use_nesterov"),
           c.Output("VelocityOut").data());
}

template <bool kDecouples>
void RunAdam(const KernelContext& c) {
  Adam(TargetOf(c), UpdateOf(c),
       {c.Attr<double>("beta1"), c.Attr<double>("beta2"), c.Attr<double>("epsilon"),
        kDecouples ? c.Attr<double>("coeff") : 0, c.Output("Moment1Out").data(),
        c.Output("Moment2Out").data(), c.Output("Beta1PowOut").data(),
        c.Output("Beta2PowOut").data()});
}

REGISTER_OP(sgd, DeclareSgd);
REGISTER_OP(momentum, DeclareMomentum);
REGISTER_OP(adam, DeclareAdam);
REGISTER_OP(adamw, DeclareAdamW);
PLO_REGISTER_KERNEL_TABLE(sgd, PortableKernels<UpdatePlan<RunSgd>>());
PLO_REGISTER_KERNEL_TABLE(momentum, PortableKernels<UpdatePlan<RunMomentum>>());
PLO_REGISTER_KERNEL_TABLE(adam, PortableKernels<UpdatePlan<RunAdam<false>>>());
PLO_REGISTER_KERNEL_TABLE(adamw, PortableKernels<UpdatePlan<RunAdam<true>>>());

}  // namespace
}  // namespace plo::detail
