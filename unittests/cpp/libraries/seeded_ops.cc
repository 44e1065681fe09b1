// Random ops without an input for the step.

#include "paddle_lite_ops/op.h"

namespace {

void DeclareSeed(plo::OpMaker& op) {
  op.AddComment("Gives the seed that its kernel was given.");
  op.AddOutput("Out", "One int64.");
  op.AddAttr<int64_t>("seed", "The seed.").SetDefault(0).AsSeed();
  op.SetInferShape([](plo::ShapeContext& c) { c.SetOutput("Out", {1}, plo::DType::kInt64); });
}

template <typename T>
void Seed(const plo::KernelContext& c) {
  *c.Output("Out").data<T>() = c.Attr<int64_t>("seed");
}

void DeclareScale(plo::OpMaker& op) {
  op.AddComment("Multiplies by a number that is made from the seed.");
  op.AddInput("X", "One float64.");
  op.AddOutput("Out", "The product.");
  op.AddAttr<int64_t>("seed", "The seed.").SetDefault(0).AsSeed();
  op.SetInferShape([](plo::ShapeContext& c) { c.SetOutput("Out", {1}, plo::DType::kFloat64); });
  op.AddGradOp().ReadsGrad("Out");
}

template <typename T>
void Scale(const plo::KernelContext& c) {
  *c.Output("Out").data<T>() = *c.Input("X").data<T>() * static_cast<T>(c.Attr<int64_t>("seed"));
}

template <typename T>
void ScaleGrad(const plo::KernelContext& c) {
  *c.Output("X@GRAD").data<T>() =
      *c.Input("Out@GRAD").data<T>() * static_cast<T>(c.Attr<int64_t>("seed"));
}

}  // namespace

REGISTER_OP(seeded__scale, DeclareScale);
REGISTER_OP_CPU_KERNEL(seeded__scale, Scale, double);
REGISTER_OP_CPU_KERNEL(seeded__scale_grad, ScaleGrad, double);
REGISTER_OP(seeded__seed, DeclareSeed);
REGISTER_OP_CPU_KERNEL(seeded__seed, Seed, int64_t);
