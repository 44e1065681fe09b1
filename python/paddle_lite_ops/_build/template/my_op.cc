// The declaration, and the CPU kernels.

#include "my_op.h"

namespace {

void Declare(plo::OpMaker& op) {
  op.AddComment("X times the sigmoid of beta * X.");
  op.AddInput("X", "A float32 or float64 tensor.");
  op.AddOutput("Out", "The result, shaped like X.");
  op.AddAttr<double>("beta", "How sharply the gate opens.").SetDefault(1).GreaterThan(0);
  op.SetInferShape([](plo::ShapeContext& c) {
    c.RequireDType("X", {plo::DType::kFloat32, plo::DType::kFloat64});
    c.SetOutput("Out", c.Input("X").shape(), c.Input("X").dtype());
  });
  op.AddGradOp().Reads("X").ReadsGrad("Out");
}

template <typename T>
void Forward(const plo::KernelContext& c) {
  const T* x = c.Input("X").data<T>();
  T* out = c.Output("Out").data<T>();
  const T beta = c.Attr<T>("beta");
  plo::ParallelFor(c.Input("X").numel(), 1, [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) out[i] = Value(x[i], beta);
  });
}

template <typename T>
void Backward(const plo::KernelContext& c) {
  const T* x = c.Input("X").data<T>();
  const T* out_grad = c.Input("Out@GRAD").data<T>();
  T* x_grad = c.Output("X@GRAD").data<T>();
  const T beta = c.Attr<T>("beta");
  plo::ParallelFor(c.Input("X").numel(), 1, [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) x_grad[i] = out_grad[i] * Slope(x[i], beta);
  });
}

}  // namespace

REGISTER_OP(my_op, Declare);
REGISTER_OP_CPU_KERNEL(my_op, Forward, float, double);
REGISTER_OP_CPU_KERNEL(my_op_grad, Backward, float, double);
