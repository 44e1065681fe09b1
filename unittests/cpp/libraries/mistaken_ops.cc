// Ops as a new author writes them: with the likeliest mistakes, and with what takes some care.

#include <algorithm>

#include "paddle_lite_ops/op.h"

namespace {

template <typename Context>
bool Makes(const Context& c, const char* mistake) {
  return c.template Attr<std::string>("mistake") == mistake;
}

// Out = X * Weight. The gradient kernel never writes the gradient of Weight.
template <bool kDeclared>
void DeclareWeigh(plo::OpMaker& op) {
  op.AddComment("X times Weight, whose shape is not checked.");
  op.AddInput("X", "The input.");
  const plo::InputMaker weight = op.AddInput("Weight", "Shaped like X.");
  if (kDeclared) weight.WithoutGradient();
  op.AddOutput("Out", "The product.");
  op.SetInferShape([](plo::ShapeContext& c) { c.SetOutputs("Out", c.Inputs("X")); });
  op.AddGradOp().Reads("Weight").ReadsGrad("Out");
}

template <typename T>
void Multiply(const plo::KernelContext& c, const char* from, const char* to) {
  if (!c.HasOutput(to)) return;
  const T *x = c.Input(from).data<T>(), *weight = c.Input("Weight").data<T>();
  T* out = c.Output(to).data<T>();
  for (int64_t i = 0; i < c.Input("Weight").numel(); ++i) out[i] = x[i] * weight[i];
}

template <typename T>
void Weigh(const plo::KernelContext& c) {
  Multiply<T>(c, "X", "Out");
}

template <typename T>
void WeighGrad(const plo::KernelContext& c) {
  Multiply<T>(c, "Out@GRAD", "X@GRAD");
}

// The same, with a gradient maker that offers one for Weight too.
void DeclareComposed(plo::OpMaker& op) {
  op.AddComment("X times Weight.");
  op.AddInput("X", "The input.");
  op.AddInput("Weight", "Shaped like X.").WithoutGradient();
  op.AddOutput("Out", "The product.");
  op.AddAttr<std::string>("mistake", "The mistake.").SetDefault("none");
  op.SetInferShape([](plo::ShapeContext& c) { c.SetOutputs("Out", c.Inputs("X")); });
  op.SetGradMaker([](plo::GradContext& g) {
    const plo::Var weight = g.Inputs("Weight")[Makes(g, "second_weight") ? 1 : 0];
    auto made = g.Append("elementwise_mul", {{"X", {g.OutputGrad("Out")}}, {"Y", {weight}}});
    const plo::Var product = made[Makes(g, "misspelt_result") ? "out" : "Out"][0];
    for (const char* slot : {"X", "Weight"}) g.SetInputGrad(slot, product);
  });
}

// Out = X, and Forgotten is never written.
void DeclareCopy(plo::OpMaker& op) {
  op.AddComment("Copies.");
  op.AddInput("X", "The input.");
  op.AddInput("Like", "For its shape.").AsShapeOnly();
  op.AddInput("Bias", "Unused.").AsDispensable();
  op.AddOutput("Out", "The copy.");
  op.AddOutput("Forgotten", "Shaped like X.");
  op.AddAttr<std::string>("mistake", "The mistake.").SetDefault("none");
  op.SetInferShape([](plo::ShapeContext& c) {
    plo::Shape shape = c.Input("X").shape();
    if (Makes(c, "axis_in_inference")) shape[3] = 1;
    if (Makes(c, "negative_axis")) shape[-1] = 1;
    if (Makes(c, "list_in_inference")) shape = c.Inputs("X")[1].shape();
    if (Makes(c, "sets_an_input")) c.SetOutputs("X", c.Inputs("X"));
    c.Require(!Makes(c, "misspelt_rule"), "x", "must be small");
    c.SetOutput("Out", shape, c.Input("X").dtype());
    c.Require(!Makes(c, "rule_on_an_output"), "Out", "must be small");
    c.SetOutputs("Forgotten", c.Inputs("X"));
  });
  op.AddGradOp().ReadsGrad("Out");
}

struct CopyPlan : plo::KernelPlan {
  explicit CopyPlan(const plo::KernelRequest& request) {
    if (Makes(request, "axis_in_planner")) SetWorkspaceSize(request.Input("X").shape()[3]);
    if (Makes(request, "skipped_input")) SkipInput("X");
    if (Makes(request, "false_promise")) WritesEveryElement();
  }

  void Run(const plo::KernelContext& c) const override {
    int64_t count = c.Input("X").numel();
    if (Makes(c, "axis_in_kernel")) count = c.Input("X").shape()[3];
    if (Makes(c, "stops_early")) count = 1;
    if (Makes(c, "shape_only_input")) c.Input("Like").data<double>();
    if (Makes(c, "absent_input")) c.Input("Bias");
    if (Makes(c, "list_in_kernel")) c.Input("X", 1);
    if (Makes(c, "wrong_dtype")) c.Output("Out").data<float>();
    if (Makes(c, "output_as_input")) c.Input("Out");
    if (Makes(c, "input_as_output")) c.Output("X");
    std::copy_n(c.Input("X").data<double>(), count, c.Output("Out").data<double>());
  }
};

plo::KernelChoice PlanCopy(const plo::KernelRequest& request) {
  return std::make_shared<CopyPlan>(request);
}

// Adds to the gradient, and trusts it to start at zero.
template <typename T>
void CopyGrad(const plo::KernelContext& c) {
  if (Makes(c, "unread_input")) c.Input("X").data<T>();
  if (Makes(c, "unread_untyped")) c.Input("X").data();
  if (Makes(c, "unread_output")) c.Input("Out");
  if (Makes(c, "unread_gradient")) c.Input("Forgotten@GRAD");
  if (Makes(c, "forward_output")) c.Output("Out");
  if (Makes(c, "gradient_as_input")) c.Input("X@GRAD");
  if (Makes(c, "unwanted_gradient")) c.Output("Bias@GRAD");
  for (int64_t i = 0; i < c.Input("X").numel(); ++i) {
    c.Output("X@GRAD").data<T>()[i] += c.Input("Out@GRAD").data<T>()[i];
  }
}

// Out[i] = Gain[0] * X[Rows[i]]. With rows but no X, it reads what is not there.
void DeclarePick(plo::OpMaker& op) {
  op.AddComment("Picks elements.");
  op.AddInput("X", "A vector.");
  op.AddInput("Rows", "Positions in X, as floating-point numbers.").WithoutGradient();
  op.AddInput("Gain", "A vector, of which the first element counts.");
  op.AddOutput("Out", "One element for each of Rows.");
  op.AddAttr<std::string>("mistake", "The mistake.").SetDefault("none");
  op.SetInferShape([](plo::ShapeContext& c) { c.SetOutputs("Out", c.Inputs("Rows")); });
  op.AddGradOp().Reads("X").Reads("Rows").Reads("Gain").ReadsGrad("Out");
}

template <typename T>
int64_t RowAt(const plo::KernelContext& c, int64_t i) {
  const auto row = static_cast<int64_t>(c.Input("Rows").data<T>()[i]);
  PLO_ENFORCE(row < c.Input("X").numel(), "there is no row {}", row);
  return row;
}

template <typename T>
void Pick(const plo::KernelContext& c) {
  for (int64_t i = 0; i < c.Input("Rows").numel(); ++i) {
    c.Output("Out").data<T>()[i] =
        c.Input("Gain").data<T>()[0] * c.Input("X").data<T>()[RowAt<T>(c, i)];
  }
}

template <typename T>
void PickGrad(const plo::KernelContext& c) {
  if (Makes(c, "returns_early") && c.Input("X").numel() == 0) return;
  const auto zeroed = [&](const char* slot) {
    if (!c.HasOutput(slot)) return static_cast<T*>(nullptr);
    std::fill_n(c.Output(slot).data<T>(), c.Output(slot).numel(), 0);
    return c.Output(slot).data<T>();
  };
  T *x_grad = zeroed("X@GRAD"), *gain_grad = zeroed("Gain@GRAD");
  for (int64_t i = 0; i < c.Input("Rows").numel(); ++i) {
    const T upstream = c.Input("Out@GRAD").data<T>()[i];
    const int64_t row = RowAt<T>(c, i);
    if (x_grad != nullptr) x_grad[row] += upstream * c.Input("Gain").data<T>()[0];
    if (gain_grad != nullptr) *gain_grad += upstream * c.Input("X").data<T>()[row];
  }
}

// Shape inference ties Other to the batch in the way that the attribute names.
void DeclareTied(plo::OpMaker& op) {
  op.AddComment("Copies X.");
  op.AddInput("X", "The input.");
  op.AddInput("Other", "Only its shape counts.");
  op.AddOutput("Out", "The copy.");
  op.AddAttr<std::string>("tie", "How.").InEnum({"twice", "offsets", "columns"});
  op.SetInferShape([](plo::ShapeContext& c) {
    const auto tie = c.Attr<std::string>("tie");
    const plo::Dim batch = c.Input("X").shape()[0];
    const plo::Dim length = tie == "twice" ? batch * 2 : batch + (tie == "offsets" ? 1 : 0);
    c.Require(c.Input("Other").shape()[tie == "columns" ? 1 : 0] == length, "Other", "must fit X");
    c.SetOutputs("Out", c.Inputs("X"));
  });
}

template <typename T>
void Tied(const plo::KernelContext& c) {
  std::copy_n(c.Input("X").data<T>(), c.Input("X").numel(), c.Output("Out").data<T>());
}

void DeclareStretch(plo::OpMaker& op) {
  op.AddComment("Resizes a vector, to the nearest neighbour.");
  op.AddInput("X", "The vector.");
  op.AddOutput("Out", "With scale times as many elements.");
  op.AddAttr<float>("scale", "The factor.");
  op.SetInferShape([](plo::ShapeContext& c) {
    c.SetOutput("Out", {c.Input("X").shape()[0] * c.Attr<float>("scale")}, c.Input("X").dtype());
  });
}

template <typename T>
void Stretch(const plo::KernelContext& c) {
  const int64_t from = c.Input("X").numel(), to = c.Output("Out").numel();
  for (int64_t i = 0; i < to; ++i)
    c.Output("Out").data<T>()[i] = c.Input("X").data<T>()[i * from / to];
}

// Out = X + Count, after which Count goes up, unless is_test is set.
template <bool kHasMode, bool kInPlace>
void DeclareCounted(plo::OpMaker& op) {
  op.AddComment("Adds the number of earlier runs.");
  op.AddInput("X", "The input.");
  op.AddInput("Count", "One element.").WithoutGradient();
  const plo::OutputMaker out = op.AddOutput("Out", "The sum.");
  if (kInPlace) out.AsInPlaceOf("X");
  op.AddOutput("CountOut", "The new count.").AsInPlaceOf("Count").AsDispensable();
  op.AddOutput("Before", "In training, the old count.").AsIntermediate().AsDispensable();
  if (kHasMode) op.AddAttr<bool>("is_test", "Do not count.").AsOptional();
  op.SetInferShape([](plo::ShapeContext& c) {
    c.SetOutputs("Out", c.Inputs("X"));
    if (kHasMode && c.HasAttr("is_test") && c.Attr<bool>("is_test")) return;
    for (const char* slot : {"CountOut", "Before"}) c.SetOutputs(slot, c.Inputs("Count"));
  });
  op.SetGradMaker([](plo::GradContext& g) { g.SetInputGrad("X", g.OutputGrad("Out")); });
}

template <typename T>
void Counted(const plo::KernelContext& c) {
  const T count = *c.Input("Count").data<T>();
  for (int64_t i = 0; i < c.Input("X").numel(); ++i) {
    c.Output("Out").data<T>()[i] = c.Input("X").data<T>()[i] + count;
  }
  if (c.HasOutput("Before")) *c.Output("Before").data<T>() = count;
  if (c.HasOutput("CountOut")) *c.Output("CountOut").data<T>() = count + 1;
}

void DeclareAccumulate(plo::OpMaker& op) {
  op.AddComment("Adds the first element of X to a total.");
  op.AddInput("X", "The input.").WithoutGradient();
  op.AddInput("Total", "One element.").WithoutGradient();
  op.AddOutput("Out", "The new total.").AsInPlaceOf("Total");
  op.SetInferShape([](plo::ShapeContext& c) { c.SetOutputs("Out", c.Inputs("Total")); });
}

template <typename T>
void Accumulate(const plo::KernelContext& c) {
  *c.Output("Out").data<T>() = *c.Input("Total").data<T>() + *c.Input("X").data<T>();
}

}  // namespace

REGISTER_OP(author__accumulate, DeclareAccumulate);
REGISTER_OP_CPU_KERNEL(author__accumulate, Accumulate, double);
REGISTER_OP(author__weigh, DeclareWeigh<true>);
REGISTER_OP_CPU_KERNEL(author__weigh, Weigh, double);
REGISTER_OP_CPU_KERNEL(author__weigh_grad, WeighGrad, double);
REGISTER_OP(author__undeclared, DeclareWeigh<false>);
REGISTER_OP_CPU_KERNEL(author__undeclared, Weigh, double);
REGISTER_OP_CPU_KERNEL(author__undeclared_grad, WeighGrad, double);
REGISTER_OP(author__composed, DeclareComposed);
REGISTER_OP_CPU_KERNEL(author__composed, Weigh, double);
REGISTER_OP(author__copy, DeclareCopy);
REGISTER_OP_KERNEL(author__copy, reference, CPU, 0, PlanCopy);
REGISTER_OP_CPU_KERNEL(author__copy_grad, CopyGrad, double);
REGISTER_OP(author__pick, DeclarePick);
REGISTER_OP_CPU_KERNEL(author__pick, Pick, double);
REGISTER_OP_CPU_KERNEL(author__pick_grad, PickGrad, double);
REGISTER_OP(author__tied, DeclareTied);
REGISTER_OP_CPU_KERNEL(author__tied, Tied, double);
REGISTER_OP(author__stretch, DeclareStretch);
REGISTER_OP_CPU_KERNEL(author__stretch, Stretch, double);
REGISTER_OP(author__counted, DeclareCounted<true, false>);
REGISTER_OP_CPU_KERNEL(author__counted, Counted, double);
REGISTER_OP(author__counted_in_place, DeclareCounted<true, true>);
REGISTER_OP_CPU_KERNEL(author__counted_in_place, Counted, double);
REGISTER_OP(author__always_counted, DeclareCounted<false, false>);
REGISTER_OP_CPU_KERNEL(author__always_counted, Counted, double);
