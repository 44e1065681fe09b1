// Ops that exercise the framework from outside it.

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "paddle_lite_ops/op.h"

namespace {

void DeclareUnary(plo::OpMaker& op) {
  op.AddComment("An op for the tests.");
  op.AddInput("X", "The input.");
  op.AddOutput("Out", "The output.");
  op.SetInferShape([](plo::ShapeContext& c) { c.SetOutputs("Out", c.Inputs("X")); });
}

template <typename T, typename F>
void Transform(const plo::KernelContext& c, const F& function) {
  const T* x = c.Input("X").data<T>();
  std::transform(x, x + c.Input("X").numel(), c.Output("Out").data<T>(), function);
}

// Out = X * factor, with a gradient composed of itself.
void DeclareScale(plo::OpMaker& op) {
  DeclareUnary(op);
  op.AddAttr<float>("factor", "What to multiply by.").SetDefault(2);
  op.SetGradMaker([](plo::GradContext& g) {
    g.SetInputGrad("X",
                   g.Append("sample__scale", {{"X", {g.OutputGrad("Out")}}}, g.Attrs())["Out"][0]);
  });
}

template <typename T>
void Scale(const plo::KernelContext& c) {
  Transform<T>(c, [factor = c.Attr<float>("factor")](T x) { return x * factor; });
}

// Out = the larger of each element and its successor. `bug` plants a fault in the gradient.
void DeclarePairMax(plo::OpMaker& op) {
  DeclareUnary(op);
  op.AddAttr<std::string>("bug", "The fault.")
      .InEnum({"none", "shifted", "both_ties"})
      .SetDefault("none");
  op.AddGradOp().Reads("X").ReadsGrad("Out");
}

template <typename T>
void PairMax(const plo::KernelContext& c) {
  const T* x = c.Input("X").data<T>();
  const int64_t n = c.Input("X").numel();
  for (int64_t i = 0; i < n; ++i) c.Output("Out").data<T>()[i] = std::max(x[i], x[(i + 1) % n]);
}

template <typename T>
void PairMaxGrad(const plo::KernelContext& c) {
  const T *x = c.Input("X").data<T>(), *upstream = c.Input("Out@GRAD").data<T>();
  T* gradient = c.Output("X@GRAD").data<T>();
  const int64_t n = c.Input("X").numel();
  const auto bug = c.Attr<std::string>("bug");
  std::fill_n(gradient, n, 0);
  for (int64_t i = 0; i < n; ++i) {
    const int64_t next = (i + 1) % n;
    const T term = upstream[bug == "shifted" ? next : i];
    gradient[x[next] > x[i] ? next : i] += term;
    if (bug == "both_ties" && x[next] == x[i]) gradient[next] += term;
  }
}

void DeclareIncrement(plo::OpMaker& op) {
  op.AddComment("Adds Step, or one, to X in place.");
  op.AddInput("X", "The counter.");
  op.AddInput("Step", "What to add.").AsDispensable();
  op.AddOutput("Out", "X, afterwards.").AsInPlaceOf("X");
  op.SetInferShape([](plo::ShapeContext& c) { c.SetOutputs("Out", c.Inputs("X")); });
}

template <typename T>
void Increment(const plo::KernelContext& c) {
  for (int64_t i = 0; i < c.Output("Out").numel(); ++i) {
    c.Output("Out").data<T>()[i] += c.HasInput("Step") ? c.Input("Step").data<T>()[i] : 1;
  }
}

// Reverses the elements, by way of a workspace.
struct ReversePlan : plo::KernelPlan {
  explicit ReversePlan(const plo::KernelRequest& request) {
    SetWorkspaceSize(request.Input("X").bytes());
  }

  void Run(const plo::KernelContext& c) const override {
    const auto* x = c.Input("X").data<float>();
    auto* scratch = static_cast<float*>(c.workspace());
    std::reverse_copy(x, x + c.Input("X").numel(), scratch);
    std::copy_n(scratch, c.Input("X").numel(), c.Output("Out").data<float>());
  }
};

plo::KernelChoice PlanReverse(const plo::KernelRequest& request) {
  if (request.dtype() != plo::DType::kFloat32) return plo::Decline("it takes only float32");
  return std::make_shared<ReversePlan>(request);
}

// Copies X, except that one kernel drops the last element of long inputs.
template <typename T>
void Copy(const plo::KernelContext& c) {
  Transform<T>(c, [](T x) { return x; });
}

struct LossyCopyPlan : plo::KernelPlan {
  void Run(const plo::KernelContext& c) const override {
    std::copy_n(c.Input("X").data<float>(), c.Input("X").numel() - 1,
                c.Output("Out").data<float>());
  }
};

plo::KernelChoice PlanLossyCopy(const plo::KernelRequest& request) {
  if (request.Input("X").numel() < 8) return plo::Decline("the input has under {} elements", 8);
  return std::make_shared<LossyCopyPlan>();
}

template <typename T>
void Throw(const plo::KernelContext& /*context*/) {
  throw std::out_of_range("planted");
}

void DeclareAttributes(plo::OpMaker& op) {
  DeclareUnary(op);
  op.AddAttr<int>("count", "Required.").GreaterThan(0).EqualLessThan(9);
  op.AddAttr<std::vector<double>>("weights", "A pair.")
      .HasLength({2})
      .EqualGreaterThan(0)
      .SetDefault({1, 1});
  op.AddAttr<std::vector<int>>("evens", "Any number.").SetDefault({}).AddElementChecker([](int n) {
    PLO_ENFORCE(n % 2 == 0, "evens must be even, got {}", n);
  });
  op.AddAttr<std::vector<std::string>>("modes", "Some.").InEnum({"Up", "Down"}).AsOptional();
  op.AddAttr<std::vector<bool>>("flags", "Some.").SetDefault({true});
}

}  // namespace

REGISTER_OP(sample__scale, DeclareScale);
REGISTER_OP_CPU_KERNEL(sample__scale, Scale, float, double);
REGISTER_OP(sample__pair_max, DeclarePairMax);
REGISTER_OP_CPU_KERNEL(sample__pair_max, PairMax, float, double);
REGISTER_OP_CPU_KERNEL(sample__pair_max_grad, PairMaxGrad, float, double);
REGISTER_OP(sample__increment, DeclareIncrement);
REGISTER_OP_CPU_KERNEL(sample__increment, Increment, float);
REGISTER_OP(sample__reverse, DeclareUnary);
REGISTER_OP_KERNEL(sample__reverse, buffered, CPU, 0, PlanReverse);
REGISTER_OP(sample__copy, DeclareUnary);
REGISTER_OP_CPU_KERNEL(sample__copy, Copy, float);
REGISTER_OP_KERNEL(sample__copy, lossy, CPU, -1, PlanLossyCopy);
REGISTER_OP(sample__fail, DeclareUnary);
REGISTER_OP_CPU_KERNEL(sample__fail, Throw, float);
REGISTER_OP(sample__attributes, DeclareAttributes);
