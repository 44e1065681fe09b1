#include "paddle_lite_ops/operators/common/kernel_adapter.h"

namespace plo::detail {
namespace {

void DeclareCast(OpMaker& op) {
  op.AddComment(
      "Converts to another dtype.\n\n"
      "Floats become integers by dropping the fraction; they saturate, and NaN gives 0. Integers "
      "wrap around.");
  op.AddInput("X", "Any tensor.").InEitherOrder();
  op.AddOutput("Out", "The result, in the memory order of X.");
  op.AddAttr<DType>("out_dtype", "The dtype of Out.");
  op.AddAttr<DType>("in_dtype", "If given, X must have this dtype.").AsOptional();
  op.SetInferShape([](ShapeContext& c) {
    if (c.HasAttr("in_dtype")) c.RequireDType("X", {c.Attr<DType>("in_dtype")});
    c.SetOutput("Out", c.Input("X").shape(), c.Attr<DType>("out_dtype"), c.Input("X").order());
  });
  op.AddGradOp().ReadsGrad("Out");
}

REGISTER_OP(cast, DeclareCast);
PLO_REGISTER_KERNEL_TABLE(cast, PortableKernels(CopyXToOut));
PLO_REGISTER_KERNEL_TABLE(cast_grad, PortableKernels(CopyGradientBack));

}  // namespace
}  // namespace plo::detail
