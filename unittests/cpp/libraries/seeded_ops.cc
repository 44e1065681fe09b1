// A random op without an input for the step.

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

}  // namespace

REGISTER_OP(seeded__seed, DeclareSeed);
REGISTER_OP_CPU_KERNEL(seeded__seed, Seed, int64_t);
