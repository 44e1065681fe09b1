// Ops that rescale channels without statistics of the batch.

#include "math/elementwise/epilogue.h"
#include "math/normalization/lrn.h"
#include "paddle_lite_ops/operators/common/bounds_attrs.h"
#include "paddle_lite_ops/operators/common/kernel_adapter.h"
#include "paddle_lite_ops/operators/common/layout_attr.h"

namespace plo::detail {
namespace {

void AddImages(OpMaker& op, const char* layout) {
  op.AddInput("X", Format("[batch, channels, ...], or channels last: see {}.", layout))
      .InEitherOrder();
  op.AddOutput("Out", "The result, in the memory order of X.");
  AddLayout(op, layout);
}

// Sets Out, and returns the channels.
Dim InferImages(ShapeContext& c, const char* layout) {
  c.RequireDType("X", Floats::List());
  const Shape& shape = c.Input("X").shape();
  c.Require(shape.size() >= 2, "X", "must have a batch axis and a channel axis");
  c.SetOutputs("Out", c.Inputs("X"));
  return shape[ChannelAxis(c, layout, shape.size())];
}

AxisView ChannelsOf(const KernelRequest& request, const char* layout) {
  const TensorInfo& x = request.Input("X");
  return ViewOf(x, ChannelAxis(request, layout, x.shape().size()));
}

// Batch normalization with a mean of 0 and a deviation of 1 is the same function.
void MakeAffineGradient(GradContext& g) {
  const Var scale = g.Input("Scale");
  const auto filled = [&](double value) {
    return g.Append("fill_any_like", {{"X", {scale}}}, {{"value", value}}).at("Out");
  };
  const VarMap gradients =
      g.Append("batch_norm_grad",
               {{"X", g.Inputs("X")},
                {"Scale", {scale}},
                {"Bias", {scale}},
                {"Mean", {scale}},
                {"Variance", {scale}},
                {"SavedMean", filled(0)},
                {"SavedVariance", filled(1)},
                {"Y@GRAD", {UnclippedGradient(g, "Out")}}},
               {{"is_test", true}, {"data_layout", g.Attr<std::string>("data_layout")}});
  for (const char* slot : {"X", "Scale", "Bias"})
    g.SetInputGrad(slot, gradients.at(GradSlot(slot))[0]);
}

void DeclareAffineChannel(OpMaker& op) {
  op.AddComment(
      "X * Scale + Bias on each channel, then a clip.\n\n"
      "Scale and Bias have one entry per channel, in float32, or float64 if X is.");
  AddImages(op, "data_layout");
  op.AddInput("Scale", "The factors.");
  op.AddInput("Bias", "The terms.");
  AddBounds(op);
  op.SetInferShape([](ShapeContext& c) {
    const Dim channels = InferImages(c, "data_layout");
    for (const char* slot : {"Scale", "Bias"}) {
      c.RequireDType(slot, {WidenedDType(c.Input("X").dtype())});
      c.Require(SameShape(c.Input(slot).shape(), {channels}), slot, "must have the shape [{}]",
                channels);
    }
  });
  op.SetGradMaker(MakeAffineGradient);
}

class AffinePlan : public KernelPlan {
 public:
  explicit AffinePlan(const KernelRequest& request)
      : view_(ChannelsOf(request, "data_layout")), bounds_(ReadBounds(request)) {}

  void Run(const KernelContext& c) const override {
    const InputTensor x = c.Input("X");
    ScaleAndClip(TargetOf(c), x.dtype(), view_, x.data(), c.Input("Scale").data(),
                 c.Input("Bias").data(), bounds_, c.Output("Out").data());
  }

 private:
  AxisView view_;
  Bounds bounds_;
};

void DeclareLrn(OpMaker& op) {
  op.AddComment(
      "Local response normalization: X / (k + alpha * the sum of nearby channels' "
      "squares)^beta.\n\n"
      "As in Paddle, alpha is not divided by n; ONNX, Caffe and PyTorch divide it.");
  AddImages(op, "data_format");
  op.AddAttr<int>("n", "The channels in a window; an even one has more after its centre.")
      .GreaterThan(0)
      .SetDefault(5);
  op.AddAttr<double>("k", "Is added to the scaled sum.").SetDefault(2);
  op.AddAttr<double>("alpha", "Multiplies the sum.").SetDefault(1e-4);
  op.AddAttr<double>("beta", "The exponent.").SetDefault(0.75);
  op.SetInferShape([](ShapeContext& c) { InferImages(c, "data_format"); });
  op.AddGradOp().Reads("X").ReadsGrad("Out");
}

template <bool kGradient>
class LrnPlan : public KernelPlan {
 public:
  explicit LrnPlan(const KernelRequest& request)
      : problem_{ChannelsOf(request, "data_format"), request.dtype(),
                 (request.Attr<int>("n") - 1) / 2,   request.Attr<int>("n") / 2,
                 request.Attr<double>("k"),          request.Attr<double>("alpha"),
                 request.Attr<double>("beta")} {}

  void Run(const KernelContext& c) const override {
    Lrn(TargetOf(c), problem_, c.Input("X").data(),
        kGradient ? c.Input("Out@GRAD").data() : nullptr,
        c.Output(kGradient ? "X@GRAD" : "Out").data());
  }

 private:
  LrnProblem problem_;
};

REGISTER_OP(affine_channel, DeclareAffineChannel);
REGISTER_OP(lrn, DeclareLrn);
PLO_REGISTER_KERNEL_TABLE(affine_channel, PortableKernels<AffinePlan>());
PLO_REGISTER_KERNEL_TABLE(lrn, PortableKernels<LrnPlan<false>>());
PLO_REGISTER_KERNEL_TABLE(lrn_grad, PortableKernels<LrnPlan<true>>());

}  // namespace
}  // namespace plo::detail
