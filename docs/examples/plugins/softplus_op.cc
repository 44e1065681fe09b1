#include <cmath>

#include "paddle_lite_ops/op.h"

static void Softplus(plo::OpMaker& op) {
  op.AddComment("A smooth rectifier: log(1 + exp(beta * X)) / beta.");
  op.AddInput("X", "Any floating-point tensor.");
  op.AddOutput("Out", "The result.");
  op.AddAttr<double>("beta", "The sharpness of the bend.").SetDefault(1).GreaterThan(0);
  op.SetInferShape([](plo::ShapeContext& c) { c.SetOutputs("Out", c.Inputs("X")); });
  op.AddGradOp().Reads("X").ReadsGrad("Out");
}

template <typename T>
void SoftplusKernel(const plo::KernelContext& c) {
  const T* x = c.Input("X").data<T>();
  T* out = c.Output("Out").data<T>();
  const T beta = c.Attr<T>("beta");
  for (int64_t i = 0, n = c.Input("X").numel(); i < n; ++i) {
    out[i] = std::fmax(x[i], 0) + std::log1p(std::exp(-beta * std::abs(x[i]))) / beta;
  }
}

template <typename T>
void SoftplusGradKernel(const plo::KernelContext& c) {
  const T *x = c.Input("X").data<T>(), *out_grad = c.Input("Out@GRAD").data<T>();
  T* x_grad = c.Output("X@GRAD").data<T>();
  const T beta = c.Attr<T>("beta");
  for (int64_t i = 0, n = c.Input("X").numel(); i < n; ++i) {
    x_grad[i] = out_grad[i] / (1 + std::exp(-beta * x[i]));
  }
}

REGISTER_OP(mylib__softplus, Softplus);
REGISTER_OP_CPU_KERNEL(mylib__softplus, SoftplusKernel, float, double);
REGISTER_OP_CPU_KERNEL(mylib__softplus_grad, SoftplusGradKernel, float, double);
