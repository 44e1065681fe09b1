#include "math/normalization/batch_norm.h"
#include "paddle_lite_ops/operators/common/kernel_adapter.h"
#include "paddle_lite_ops/operators/common/layout_attr.h"

namespace plo::detail {
namespace {

bool FromBatch(const AttrReader& attrs) {
  return !attrs.Attr<bool>("is_test") && !attrs.Attr<bool>("use_global_stats");
}

void InferBatchNorm(ShapeContext& c) {
  c.RequireDType("X", Floats::List());
  const VarInfo& x = c.Input("X");
  c.Require(x.shape().size() >= 2, "X", "must have a batch axis and a channel axis");
  const Dim& channels = x.shape()[ChannelAxis(c, "data_layout", x.shape().size())];
  const DType wide = WidenedDType(x.dtype());
  for (const char* slot : {"Scale", "Bias", "Mean", "Variance"}) {
    c.RequireDType(slot, {wide});
    c.Require(SameShape(c.Input(slot).shape(), {channels}), slot, "must have the shape [{}]",
              channels);
  }
  c.SetOutputs("Y", {x});
  c.SetOutputs("SavedMean", c.Inputs("Mean"));
  c.SetOutputs("SavedVariance", c.Inputs("Mean"));
  if (!FromBatch(c)) return;
  c.SetOutputs("MeanOut", c.Inputs("Mean"));
  c.SetOutputs("VarianceOut", c.Inputs("Variance"));
}

void DeclareBatchNorm(OpMaker& op) {
  op.AddComment(
      "Normalizes each channel: (X - mean) / sqrt(variance + epsilon) * Scale + Bias.\n\n"
      "In training, the mean and the biased variance are the batch's, and a persistable Mean and "
      "Variance move towards them in place. A constant channel then gives exactly Bias, even with "
      "an epsilon of 0. Scale, Bias, Mean and Variance have one entry per "
      "channel, in float32, or float64 if X is.");
  op.AddInput("X", "[batch, channels, ...], or channels last: see data_layout.").InEitherOrder();
  op.AddInput("Scale", "Multiplies the result.");
  op.AddInput("Bias", "Is added to the result.");
  op.AddInput("Mean", "The running mean.");
  op.AddInput("Variance", "The running variance.");
  op.AddOutput("Y", "The result, in the memory order of X.");
  op.AddOutput("MeanOut", "In training, the new running mean.")
      .AsIntermediate()
      .AsDispensable()
      .AsInPlaceOf("Mean");
  op.AddOutput("VarianceOut", "In training, the new running variance.")
      .AsIntermediate()
      .AsDispensable()
      .AsInPlaceOf("Variance");
  op.AddOutput("SavedMean", "The mean that was used.").AsIntermediate();
  op.AddOutput("SavedVariance", "As in Paddle, 1 / sqrt(variance + epsilon).").AsIntermediate();
  op.AddAttr<double>(
        "momentum",
        "The share of the running statistics that a step keeps; PyTorch's is 1 minus this.")
      .EqualGreaterThan(0)
      .EqualLessThan(1)
      .SetDefault(0.9);
  op.AddAttr<double>("epsilon", "Is added to the variance.").EqualGreaterThan(0).SetDefault(1e-5);
  op.AddAttr<bool>("is_test", "Use the running statistics, and leave them as they are.")
      .SetDefault(false);
  op.AddAttr<bool>("use_global_stats", "The same, for a layer that is frozen during training.")
      .SetDefault(false);
  AddLayout(op, "data_layout");
  op.SetInferShape(InferBatchNorm);
  op.AddGradOp().Reads("X").Reads("Scale").Reads("SavedMean").Reads("SavedVariance").ReadsGrad("Y");
}

class BatchNormPlan : public KernelPlan {
 public:
  explicit BatchNormPlan(const KernelRequest& request)
      : problem_{ViewOf(request.Input("X"),
                        ChannelAxis(request, "data_layout", request.Input("X").shape().size())),
                 request.dtype(), FromBatch(request), request.Attr<double>("epsilon"),
                 request.Attr<double>("momentum")} {
    SetWorkspaceSize(problem_.workspace_size());
  }

  void Run(const KernelContext& c) const override {
    BatchNorm(TargetOf(c), problem_,
              {c.Input("X").data(), c.Input("Scale").data(), c.Input("Bias").data(),
               c.Input("Mean").data(), c.Input("Variance").data(), c.Output("Y").data(),
               c.Output("SavedMean").data(), c.Output("SavedVariance").data(),
               DataOrNull(c, "MeanOut"), DataOrNull(c, "VarianceOut")},
              c.workspace());
  }

 protected:
  BatchNormProblem problem_;
};

struct BatchNormGradPlan : BatchNormPlan {
  using BatchNormPlan::BatchNormPlan;

  void Run(const KernelContext& c) const override {
    BatchNormGrad(TargetOf(c), problem_,
                  {c.Input("X").data(), c.Input("Scale").data(), c.Input("SavedMean").data(),
                   c.Input("SavedVariance").data(), c.Input("Y@GRAD").data(),
                   DataOrNull(c, "X@GRAD"), DataOrNull(c, "Scale@GRAD"), DataOrNull(c, "Bias@GRAD"),
                   DataOrNull(c, "Mean@GRAD"), DataOrNull(c, "Variance@GRAD")},
                  c.workspace());
  }
};

REGISTER_OP(batch_norm, DeclareBatchNorm);
PLO_REGISTER_KERNEL_TABLE(batch_norm, PortableKernels<BatchNormPlan>());
PLO_REGISTER_KERNEL_TABLE(batch_norm_grad, PortableKernels<BatchNormGradPlan>());

}  // namespace
}  // namespace plo::detail
