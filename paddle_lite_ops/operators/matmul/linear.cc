// A fully connected layer for inference.

#include "math/conv/conv.h"
#include "math/elementwise/epilogue.h"
#include "math/matmul/gemm.h"
#include "paddle_lite_ops/operators/common/epilogue_attrs.h"
#include "paddle_lite_ops/operators/common/kernel_adapter.h"

namespace plo::detail {
namespace {

void InferLinear(ShapeContext& c) {
  const DType dtype = c.Input("X").dtype();
  c.RequireDType("X", Floats::List());
  for (const char* slot : {"Weight", "Bias", "Residual"}) c.RequireDType(slot, {dtype});
  Shape shape = c.Input("X").shape();
  const Shape& weight = c.Input("Weight").shape();
  c.Require(!shape.empty(), "X", "must have an axis");
  c.Require(weight.size() == 2, "Weight", "must have 2 axes");
  c.Require(weight[1] == shape.back(), "Weight", "must have {} columns, to match X of {}",
            shape.back(), shape);
  shape.back() = weight[0];
  if (c.HasInput("Bias"))
    c.Require(SameShape(c.Input("Bias").shape(), {weight[0]}), "Bias", "must have the shape [{}]",
              weight[0]);
  if (c.HasInput("Residual"))
    c.Require(SameShape(c.Input("Residual").shape(), shape), "Residual",
              "must have the shape of Out, {}", shape);
  c.SetOutput("Out", shape, dtype);
}

void DifferentiateLinear(GradContext& g) {
  VarMap inputs;
  for (const char* slot : {"X", "Weight", "Bias", "Residual"}) inputs[slot] = g.Inputs(slot);
  const Var upstream = GradientOfSums(g, "fused_linear", inputs, "Out");
  const VarMap factors = g.Append(
      "matmul_grad", {{"X", inputs["X"]}, {"Y", inputs["Weight"]}, {"Out@GRAD", {upstream}}},
      {{"transpose_Y", true}});
  g.SetInputGrad("X", factors.at("X@GRAD")[0]);
  g.SetInputGrad("Weight", factors.at("Y@GRAD")[0]);
  if (!inputs["Residual"].empty()) g.SetInputGrad("Residual", upstream);
  if (inputs["Bias"].empty()) return;
  const VarMap terms = {{"X", {upstream}}, {"Y", inputs["Bias"]}, {"Out@GRAD", {upstream}}};
  g.SetInputGrad("Bias", g.Append("elementwise_add_grad", terms).at("Y@GRAD")[0]);
}

void DeclareLinear(OpMaker& op) {
  op.AddComment(
      "X times the transpose of Weight, then a bias, a residual, an activation and a clip, for "
      "inference.\n\n"
      "A persistable Weight stays in the form that the kernel wants until it is set or updated.");
  op.AddInput("X", "A floating-point tensor whose last axis holds the inputs.");
  op.AddInput("Weight", "[outputs, inputs].");
  op.AddInput("Bias", "One value per output.").AsDispensable();
  op.AddInput("Residual", "Shaped like Out, and added to it.").AsDispensable();
  op.AddOutput("Out", "Shaped like X, with the outputs on the last axis.");
  AddEpilogue(op);
  op.SetInferShape(InferLinear);
  op.SetAutocast(Autocast::kLower);
  op.SetGradMaker(DifferentiateLinear);
}

const void* DataOfInput(const KernelContext& c, const char* slot) {
  return c.HasInput(slot) ? c.Input(slot).data() : nullptr;
}

// As a 1x1 convolution, whose samples are the rows.
ConvProblem LayerOf(const KernelRequest& request) {
  const auto& weight = request.Input("Weight").shape();
  std::vector<int64_t> rows = request.Input("X").shape();
  rows.pop_back();
  return {.batch = CountElements(rows),
          .inputs = weight[1],
          .outputs = weight[0],
          .dtype = request.dtype(),
          .channels_last = true,
          .bias = request.HasInput("Bias"),
          .flags = request.flags(),
          .residual = request.HasInput("Residual"),
          .activation = ReadActivation(request),
          .bounds = ReadBounds(request),
          .keeps_filter = true};
}

class PackedLinear : public KernelPlan {
 public:
  explicit PackedLinear(std::shared_ptr<const ConvPlan> plan) : plan_(std::move(plan)) {
    SetWorkspaceSize(plan_->workspace_size);
    ConvertInput("Weight", plan_->form);
  }

  void Run(const KernelContext& c) const override {
    plan_->run({DataOfInput(c, "X"), DataOfInput(c, "Weight"), nullptr, DataOfInput(c, "Bias"),
                c.Output("Out").data(), c.workspace(), c.stream(), DataOfInput(c, "Residual")});
  }

 private:
  std::shared_ptr<const ConvPlan> plan_;
};

class GemmLinear : public KernelPlan {
 public:
  GemmLinear(const ConvProblem& layer, std::shared_ptr<const GemmPlan> plan)
      : layer_(layer), plan_(std::move(plan)) {
    AlignInputs();
    SetWorkspaceSize(plan_->workspace_size);
  }

  void Run(const KernelContext& c) const override {
    void* out = c.Output("Out").data();
    if (layer_.y_size() == 0) return;
    plan_->run({DataOfInput(c, "X"), DataOfInput(c, "Weight"), out, c.workspace(), c.stream()});
    FinishLayer(TargetOf(c), layer_.dtype, {layer_.batch, layer_.outputs, 1},
                DataOfInput(c, "Bias"), DataOfInput(c, "Residual"), layer_.activation,
                layer_.bounds, out);
  }

 private:
  ConvProblem layer_;
  std::shared_ptr<const GemmPlan> plan_;
};

KernelTable LinearKernels() {
  KernelTable table =
      ImportKernels(PackedConvKernels(),
                    [](const KernelRequest& request, const ConvPlanner& planner) -> KernelChoice {
                      const auto answer = planner(LayerOf(request));
                      if (!answer.plan()) return Decline("{}", answer.reason());
                      return std::make_shared<PackedLinear>(answer.plan());
                    });
  const auto before = static_cast<int>(table.size());
  for (auto& row :
       ImportKernels(GemmKernels(),
                     [](const KernelRequest& request, const GemmPlanner& planner) -> KernelChoice {
                       const ConvProblem layer = LayerOf(request);
                       const auto answer = planner({.m = layer.batch,
                                                    .n = layer.outputs,
                                                    .k = layer.inputs,
                                                    .transpose_b = true,
                                                    .dtype = layer.dtype,
                                                    .flags = layer.flags});
                       if (!answer.plan()) return Decline("{}", answer.reason());
                       return std::make_shared<GemmLinear>(layer, answer.plan());
                     })) {
    if (row.priority > kLastResort) row.priority -= before;
    table.push_back(std::move(row));
  }
  return table;
}

REGISTER_OP(fused_linear, DeclareLinear);
PLO_REGISTER_KERNEL_TABLE(fused_linear, LinearKernels());

}  // namespace
}  // namespace plo::detail
