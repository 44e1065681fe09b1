#include "paddle_lite_ops/op.h"

static void Declare(plo::OpMaker& op) {
  op.AddComment("X times the sigmoid of beta * X.");
  op.AddInput("X", "A floating-point tensor.").InEitherOrder();
  op.AddOutput("Out", "The result, shaped like X.");
  op.AddAttr<double>("beta", "How sharply the gate opens.").SetDefault(1).GreaterThan(0);
  op.SetInferShape([](plo::ShapeContext& c) { c.SetOutputs("Out", c.Inputs("X")); });
  op.AddGradOp().Reads("X").ReadsGrad("Out");
}

// Each kernel runs on the CPU and on the GPU. For the 16-bit types, W is float.
template <typename T, typename Loops>
void Forward(const plo::KernelContext& c, Loops on) {
  using W = plo::Compute<T>;
  const W beta = c.Attr<W>("beta");
  const auto value = [=] PLO_BODY(W x) { return x / (1 + plo::math::Exp(-beta * x)); };
  on.Map(c.Input("X").numel(), value, c.Output("Out").data<T>(), c.Input("X").data<T>());
}

template <typename T, typename Loops>
void Backward(const plo::KernelContext& c, Loops on) {
  using W = plo::Compute<T>;
  const W beta = c.Attr<W>("beta");
  const auto gradient = [=] PLO_BODY(W x, W upstream) {
    const W gate = 1 / (1 + plo::math::Exp(-beta * x));
    return upstream * gate * (1 + beta * x * (1 - gate));
  };
  on.Map(c.Input("X").numel(), gradient, c.Output("X@GRAD").data<T>(), c.Input("X").data<T>(),
         c.Input("Out@GRAD").data<T>());
}

REGISTER_OP(mylib__my_op, Declare);
REGISTER_OP_KERNELS(mylib__my_op, Forward, PLO_FLOATS);
REGISTER_OP_KERNELS(mylib__my_op_grad, Backward, PLO_FLOATS);
