#include "paddle_lite_ops/operators/common/kernel_adapter.h"

namespace plo::detail {
namespace {

void DeclareMean(OpMaker& op) {
  op.AddComment("The mean of all elements, as a 0-D tensor. That of an empty tensor is NaN.");
  op.AddInput("X", "A floating-point tensor.").InEitherOrder();
  op.AddOutput("Out", "The mean.");
  op.SetInferShape([](ShapeContext& c) {
    c.RequireDType("X", Floats::List());
    c.SetOutput("Out", {}, c.Input("X").dtype());
  });
  op.AddGradOp().ReadsGrad("Out");
}

struct MeanPlan : KernelPlan {
  explicit MeanPlan(const KernelRequest& request) {
    SetWorkspaceSize(MeanWorkspace(request.Input("X").numel()));
  }

  void Run(const KernelContext& c) const override {
    const InputTensor x = c.Input("X");
    Mean(TargetOf(c), x.dtype(), x.data(), x.numel(), c.Output("Out").data(), c.workspace());
  }
};

struct MeanGradPlan : KernelPlan {
  explicit MeanGradPlan(const KernelRequest& /*request*/) {}

  void Run(const KernelContext& c) const override {
    const OutputTensor x_grad = c.Output("X@GRAD");
    FillWithShare(TargetOf(c), x_grad.dtype(), c.Input("Out@GRAD").data(), x_grad.data(),
                  x_grad.numel());
  }
};

REGISTER_OP(mean, DeclareMean);
PLO_REGISTER_KERNEL_TABLE(mean, PortableKernels<MeanPlan>());
PLO_REGISTER_KERNEL_TABLE(mean_grad, PortableKernels<MeanGradPlan>());

}  // namespace
}  // namespace plo::detail
