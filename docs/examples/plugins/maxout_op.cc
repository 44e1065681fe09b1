#include "maxout.h"

static void DeclareMaxout(plo::OpMaker& op) {
  op.AddComment("The maximum over each group of adjacent channels.");
  op.AddInput("X", "Images, channels first.");
  op.AddOutput("Out", "X with its channels divided by groups.");
  op.AddAttr<int>("groups", "Channels per group.").SetDefault(2).GreaterThan(1);
  op.SetInferShape([](plo::ShapeContext& c) {
    plo::Shape shape = c.Input("X").shape();
    const int groups = c.Attr<int>("groups");
    c.Require(shape.size() == 4, "X", "must have 4 axes");
    c.Require(shape[1] % groups == 0, "X", "must have a multiple of {} channels", groups);
    shape[1] /= groups;
    c.SetOutput("Out", shape, c.Input("X").dtype());
  });
  op.AddGradOp().Reads("X").ReadsGrad("Out");  // Declares mylib__maxout_grad.
}

template <typename T>
void MaxoutKernel(const plo::KernelContext& c) {
  const Maxout<T> maxout(c);
  T* out = c.Output("Out").data<T>();
  plo::ParallelFor(maxout.count, maxout.groups, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) maxout.Forward(i, out);
  });
}

template <typename T>
void MaxoutGradKernel(const plo::KernelContext& c) {
  const Maxout<T> maxout(c);
  const T* out_grad = c.Input("Out@GRAD").data<T>();
  T* x_grad = c.Output("X@GRAD").data<T>();
  for (int64_t i = 0; i < maxout.count; ++i) maxout.Backward(i, out_grad, x_grad);
}

REGISTER_OP(mylib__maxout, DeclareMaxout);
REGISTER_OP_CPU_KERNEL(mylib__maxout, MaxoutKernel, float, double);
REGISTER_OP_CPU_KERNEL(mylib__maxout_grad, MaxoutGradKernel, float, double);
