#include <cmath>

#include "paddle_lite_ops/op.h"

static void DeclareNormalize(plo::OpMaker& op) {
  op.AddComment("Scales each pixel's channels to a length of 1.");
  op.AddInput("X", "Images, channels first.");
  op.AddOutput("Out", "The result, shaped like X.");
  op.AddAttr<double>("epsilon", "Is added to the squared length.").SetDefault(1e-6).GreaterThan(0);
  op.SetInferShape([](plo::ShapeContext& c) {
    c.Require(c.Input("X").shape().size() >= 2, "X", "must have a channel axis");
    c.SetOutputs("Out", c.Inputs("X"));
  });
  op.AddGradOp().Reads("X").ReadsGrad("Out");  // Declares mylib__normalize_grad.
}

template <typename T>
PLO_HOST_DEVICE double Dot(const plo::Line& line, const T* a, const T* b) {
  return line.Sum([&](int64_t c) { return double{a[line.At(c)]} * b[line.At(c)]; });
}

template <typename T, typename Loops>
void Normalize(const plo::KernelContext& c, Loops on) {
  const T* x = c.Input("X").data<T>();
  T* out = c.Output("Out").data<T>();
  const auto epsilon = c.Attr<double>("epsilon");
  on.ForEachLine(plo::AxisView::Of(c.Input("X").shape(), 1), [=] PLO_BODY(const plo::Line& line) {
    const double length = std::sqrt(Dot(line, x, x) + epsilon);
    line.ForEach([&](int64_t k) { out[line.At(k)] = T(x[line.At(k)] / length); });
  });
}

template <typename T, typename Loops>
void NormalizeGrad(const plo::KernelContext& c, Loops on) {
  const T *x = c.Input("X").data<T>(), *out_grad = c.Input("Out@GRAD").data<T>();
  T* x_grad = c.Output("X@GRAD").data<T>();
  const auto epsilon = c.Attr<double>("epsilon");
  on.ForEachLine(plo::AxisView::Of(c.Input("X").shape(), 1), [=] PLO_BODY(const plo::Line& line) {
    const double square = Dot(line, x, x) + epsilon, along = Dot(line, x, out_grad) / square;
    line.ForEach([&](int64_t k) {
      const int64_t i = line.At(k);
      x_grad[i] = T((out_grad[i] - along * x[i]) / std::sqrt(square));
    });
  });
}

REGISTER_OP(mylib__normalize, DeclareNormalize);
REGISTER_OP_KERNELS(mylib__normalize, Normalize, PLO_FLOATS);
REGISTER_OP_KERNELS(mylib__normalize_grad, NormalizeGrad, PLO_FLOATS);
