#include "math/conv/conv.h"
#include "math/reduction/reduce.h"
#include "paddle_lite_ops/operators/common/epilogue_attrs.h"
#include "paddle_lite_ops/operators/common/kernel_adapter.h"
#include "paddle_lite_ops/operators/common/window_attrs.h"
#include "paddle_lite_ops/operators/conv/geometry.h"

namespace plo::detail {
namespace {

void AddConvSlots(OpMaker& op, ConvKind kind) {
  const std::string axes = AxisNames(kind.rank);
  op.AddInput("Input", Format("[batch, channels, {}], or channels last: see data_format.", axes))
      .InEitherOrder();
  op.AddInput("Filter", Format("[{} / groups, {}], whatever data_format is.",
                               kind.transposed ? "input channels, output channels"
                                               : "output channels, input channels",
                               axes))
      .InEitherOrder();
  op.AddInput("Bias", "One value per output channel.").AsDispensable();
  if (kind.transposed) {
    op.AddInput("Like",
                "Gives the spatial sizes of Output, such as the tensor that was shrunk. Its values "
                "are not read.")
        .AsDispensable()
        .AsShapeOnly()
        .InEitherOrder();
  }
  if (kind.fused) {
    op.AddInput("Residual", "Shaped like Output, and added to it.").AsDispensable().InEitherOrder();
    op.AddInput("Gate",
                "Shaped like Input, with spatial sizes of 1. It first multiplies Input, as in "
                "squeeze-and-excite.")
        .AsDispensable();
  }
  op.AddOutput("Output", "The result, in the memory order of Input.");
}

void AddConvAttrs(OpMaker& op, ConvKind kind) {
  const size_t rank = kind.rank;
  AddPerAxisAttr(op, rank, "strides", "The step between windows.").SetDefault(std::vector(rank, 1));
  AddPaddings(op, rank);
  AddDilations(op, rank);
  AddPaddingAlgorithm(op, kind.transposed ? "size * stride" : "ceil(size / stride)", "paddings");
  const auto groups =
      op.AddAttr<int>("groups", Format("Each output channel sees only its group of the inputs.{}",
                                       kind.depthwise ? " By default, one group per input." : ""))
          .GreaterThan(0);
  kind.depthwise ? groups.AsOptional() : groups.SetDefault(1);
  if (kind.transposed) {
    op.AddAttr<std::vector<int>>("output_padding",
                                 "Cells added at the end of each axis, below the larger of stride "
                                 "and dilation. They hold real sums.")
        .HasLength({rank, 0}, AxisNames(rank))
        .EqualGreaterThan(0)
        .AsOptional();
    op.AddAttr<std::vector<int>>("output_size",
                                 "The spatial sizes of Output, instead of output_padding or Like.")
        .HasLength({rank, 0}, AxisNames(rank))
        .GreaterThan(0)
        .AsOptional();
  }
  AddLayout(op, "data_format", rank);
  op.SetAutocast(Autocast::kLower);
  op.SetAutotunes();
}

template <ConvKind kKind>
void DeclareConv(OpMaker& op) {
  const char* depthwise = kKind.depthwise ? "depthwise " : "";
  op.AddComment(
      kKind.transposed
          ? Format("Transposed {}-D {}convolution: the gradient of a convolution's input.\n\n"
                   "An axis grows to (size - 1) * stride - paddings + dilation * (ksize - 1) + 1 + "
                   "output_padding.",
                   kKind.rank, depthwise)
          : Format("{}-D {}convolution; as everywhere in deep learning, a cross-correlation.",
                   kKind.rank, depthwise));
  AddConvSlots(op, kKind);
  AddConvAttrs(op, kKind);
  op.SetInferShape([](ShapeContext& c) { InferConv(c, kKind); });
  op.AddGradOp().Reads("Input").Reads("Filter").ReadsGrad("Output");
}

void DifferentiateFused(GradContext& g, size_t rank) {
  VarMap all;
  for (const char* slot : {"Input", "Filter", "Bias", "Residual", "Gate"})
    all[slot] = g.Inputs(slot);
  const Var upstream = GradientOfSums(g, Format("fused_conv{}d", rank), all, "Output");
  VarMap factors = {{"X", all["Input"]}, {"Y", all["Gate"]}};
  const bool is_gated = !all["Gate"].empty();
  const VarMap inputs = {
      {"Input", is_gated ? g.Append("elementwise_mul", factors).at("Out") : all["Input"]},
      {"Filter", all["Filter"]},
      {"Bias", all["Bias"]},
      {"Output@GRAD", {upstream}}};
  VarMap gradients = g.Append(Format("conv{}d_grad", rank), inputs, AttrsWithoutEpilogue(g));
  gradients["Residual@GRAD"] = {upstream};
  if (is_gated) {
    factors["Out@GRAD"] = gradients.at("Input@GRAD");
    const VarMap of_factors = g.Append("elementwise_mul_grad", factors);
    gradients["Input@GRAD"] = of_factors.at("X@GRAD");
    gradients["Gate@GRAD"] = of_factors.at("Y@GRAD");
  }
  for (const auto& [slot, given] : all) {
    if (!given.empty()) g.SetInputGrad(slot, gradients.at(GradSlot(slot))[0]);
  }
}

template <ConvKind kKind>
void DeclareFusedConv(OpMaker& op) {
  op.AddComment(Format(
      "conv{}d, then a residual, an activation and a clip, for inference.\n\n"
      "A persistable Filter stays in the form that the kernel wants until it is set or updated. "
      "Within a program, tensors stay in the memory order that the kernel likes best.",
      kKind.rank));
  AddConvSlots(op, kKind);
  AddConvAttrs(op, kKind);
  AddEpilogue(op);
  op.SetInferShape([](ShapeContext& c) { InferConv(c, kKind); });
  op.SetGradMaker([](GradContext& g) { DifferentiateFused(g, kKind.rank); });
}

class FusedConvKernel : public KernelPlan {
 public:
  static KernelChoice Plan(const KernelRequest& request, ConvKind kind,
                           const ConvPlanner& planner) {
    ConvProblem problem = MakeConvProblem(request, kind, request.Output("Output"));
    problem.bias = request.HasInput("Bias");
    problem.residual = request.HasInput("Residual");
    problem.gated = request.HasInput("Gate");
    problem.activation = ReadActivation(request);
    problem.bounds = ReadBounds(request);
    problem.keeps_filter = true;
    const bool turns =
        !problem.channels_last && FavoursChannelsLast(problem, request.place().device);
    problem.channels_last = problem.channels_last || turns;
    problem.takes_pitch = true;
    auto answer = planner(problem);
    problem.takes_pitch = answer.plan() != nullptr;
    if (!answer.plan()) answer = planner(problem);
    if (!answer.plan()) return Decline("{}", answer.reason());
    return std::make_shared<FusedConvKernel>(answer.plan(), problem, turns);
  }

  FusedConvKernel(std::shared_ptr<const ConvPlan> plan, const ConvProblem& problem, bool turns)
      : plan_(std::move(plan)) {
    if (problem.takes_pitch)
      SpacesRows(problem.y_channels() * static_cast<int64_t>(SizeOf(problem.dtype)));
    AlignInputs();
    SetWorkspaceSize(plan_->workspace_size);
    if (plan_->form) ConvertInput("Filter", plan_->form);
    if (!turns) return;
    for (const char* slot : {"Input", "Residual", "Output"}) PutChannelsLast(slot);
  }

  void Run(const KernelContext& c) const override {
    const auto given = [&](const char* slot) {
      return c.HasInput(slot) ? c.Input(slot).data() : nullptr;
    };
    plan_->run({given("Input"), given("Filter"), nullptr, given("Bias"), c.Output("Output").data(),
                c.workspace(), c.stream(), given("Residual"), given("Gate"),
                c.OutputPitch() / static_cast<int64_t>(SizeOf(c.Input("Input").dtype()))});
  }

 private:
  std::shared_ptr<const ConvPlan> plan_;
};

class ConvKernel : public KernelPlan {
 public:
  static KernelChoice Plan(const KernelRequest& request, ConvKind kind, bool gradient,
                           const ConvPlanner& planner) {
    auto kernel = std::make_shared<ConvKernel>(request, kind, gradient);
    ConvProblem problem = MakeConvProblem(
        request, kind, gradient ? request.Input("Output@GRAD") : request.Output("Output"));
    const ConvPass forward = kind.transposed ? ConvPass::kInput : ConvPass::kOutput;
    const ConvPass backward = kind.transposed ? ConvPass::kOutput : ConvPass::kInput;
    std::vector<std::pair<const char*, ConvPass>> passes = {{"Output", forward}};
    if (gradient) passes = {{"Input@GRAD", backward}, {"Filter@GRAD", ConvPass::kFilter}};
    problem.bias = !gradient && request.HasInput("Bias");
    for (const auto& [result, pass] : passes) {
      if (!request.WantsOutput(result)) continue;
      problem.pass = pass;
      const auto answer = planner(problem);
      if (!answer.plan()) return Decline("{}", answer.reason());
      kernel->passes_.emplace_back(result, answer.plan());
      kernel->SetWorkspaceSize(std::max(kernel->workspace_size(), answer.plan()->workspace_size));
    }
    return kernel;
  }

  ConvKernel(const KernelRequest& request, ConvKind kind, bool gradient)
      : transposed_(kind.transposed), gradient_(gradient) {
    AlignInputs();
    if (!gradient) return;
    if (!request.WantsOutput("Input@GRAD")) SkipInput("Filter");
    if (!request.WantsOutput("Filter@GRAD")) SkipInput("Input");
    if (!request.WantsOutput("Bias@GRAD")) return;
    const LaidOut output = LayOut(request.Input("Output@GRAD"), request);
    std::vector<int64_t> bias(output.shape.size(), 1);
    const size_t axis = output.layout == math::Layout::kChannelsLast ? bias.size() - 1 : 1;
    bias[axis] = output.shape[axis];
    SetWorkspaceSize(
        bias_.emplace(output.shape, bias).WorkspaceSize(request.place().device, request.dtype()));
  }

  void Run(const KernelContext& c) const override {
    const void* input = c.Input("Input").data();
    const void* output = gradient_ ? c.Input("Output@GRAD").data() : nullptr;
    const void* bias = !gradient_ && c.HasInput("Bias") ? c.Input("Bias").data() : nullptr;
    for (const auto& [result, plan] : passes_) {
      plan->run({transposed_ ? output : input, c.Input("Filter").data(),
                 transposed_ ? input : output, bias, c.Output(result).data(), c.workspace(),
                 c.stream()});
    }
    if (!bias_) return;
    const OutputTensor bias_grad = c.Output("Bias@GRAD");
    Reduce(TargetOf(c), Fold::kSum, *bias_, bias_grad.dtype(), output, bias_grad.data(),
           c.workspace());
  }

 private:
  bool transposed_, gradient_;
  std::vector<std::pair<const char*, std::shared_ptr<const ConvPlan>>> passes_;
  std::optional<Reduction> bias_;
};

KernelTable Kernels(ConvKind kind, bool gradient) {
  return ImportKernels(kind.fused ? FusedConvKernels() : ConvKernels(),
                       [=](const KernelRequest& request, const ConvPlanner& planner) {
                         return kind.fused ? FusedConvKernel::Plan(request, kind, planner)
                                           : ConvKernel::Plan(request, kind, gradient, planner);
                       });
}

#define PLO_REGISTER_CONV(type, ...)                              \
  REGISTER_OP(type, DeclareConv<ConvKind{__VA_ARGS__}>);          \
  PLO_REGISTER_KERNEL_TABLE(type, Kernels({__VA_ARGS__}, false)); \
  PLO_REGISTER_KERNEL_TABLE(type##_grad, Kernels({__VA_ARGS__}, true))

PLO_REGISTER_CONV(conv1d, .rank = 1);
PLO_REGISTER_CONV(conv2d, .rank = 2);
PLO_REGISTER_CONV(conv3d, .rank = 3);
PLO_REGISTER_CONV(depthwise_conv2d, .rank = 2, .depthwise = true);
PLO_REGISTER_CONV(conv1d_transpose, .rank = 1, .transposed = true);
PLO_REGISTER_CONV(conv2d_transpose, .rank = 2, .transposed = true);
PLO_REGISTER_CONV(conv3d_transpose, .rank = 3, .transposed = true);
PLO_REGISTER_CONV(depthwise_conv2d_transpose, .rank = 2, .transposed = true, .depthwise = true);

#define PLO_REGISTER_FUSED_CONV(type, axes)                                     \
  REGISTER_OP(type, DeclareFusedConv<ConvKind{.rank = (axes), .fused = true}>); \
  PLO_REGISTER_KERNEL_TABLE(type, Kernels({.rank = (axes), .fused = true}, false))

PLO_REGISTER_FUSED_CONV(fused_conv1d, 1);
PLO_REGISTER_FUSED_CONV(fused_conv2d, 2);
PLO_REGISTER_FUSED_CONV(fused_conv3d, 3);

}  // namespace
}  // namespace plo::detail
