#include "paddle_lite_ops/operators/common/kernel_adapter.h"

namespace plo::detail {
namespace {

void DeclareSum(OpMaker& op) {
  op.AddComment("Adds a list of tensors, element by element. Integers wrap around.");
  op.AddInput("X", "Tensors of one shape and dtype.").AsDuplicable().InEitherOrder();
  op.AddOutput("Out", "Their sum.");
  op.SetInferShape([](ShapeContext& c) {
    const VarInfo first = c.Inputs("X")[0];
    c.RequireDType("X", Numbers::List());
    c.RequireDType("X", {first.dtype()});
    c.RequireOrder("X", first.order());
    Shape shape = first.shape();
    for (const VarInfo& x : c.Inputs("X")) {
      c.Require(SameShape(x.shape(), shape), "X", "must hold tensors of one shape");
      for (size_t i = 0; i < shape.size(); ++i) {
        if (x.shape()[i].known()) shape[i] = x.shape()[i];
      }
    }
    c.SetOutput("Out", shape, first.dtype(), first.order());
  });
  op.SetGradMaker([](GradContext& g) {
    for (size_t i = 0; i < g.Inputs("X").size(); ++i) g.SetInputGrad("X", g.OutputGrad("Out"), i);
  });
}

struct SumPlan : KernelPlan {
  explicit SumPlan(const KernelRequest& request) {
    SetWorkspaceSize(
        AddWorkspace(request.dtype(), request.InputCount("X"), request.Output("Out").numel()));
  }

  void Run(const KernelContext& c) const override {
    std::vector<const void*> inputs(c.InputCount("X"));
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = c.Input("X", i).data();
    const OutputTensor out = c.Output("Out");
    Add(TargetOf(c), out.dtype(), inputs, out.data(), out.numel(), c.workspace());
  }
};

REGISTER_OP(sum, DeclareSum);
PLO_REGISTER_KERNEL_TABLE(sum, PortableKernels<SumPlan>());

}  // namespace
}  // namespace plo::detail
