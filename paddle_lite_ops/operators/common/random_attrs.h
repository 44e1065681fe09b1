#pragma once

// What every op that draws random numbers declares.

#include "math/training/training.h"
#include "paddle_lite_ops/op.h"

namespace plo::detail {

inline void AddSeedAndStep(OpMaker& op) {
  op.AddInput("Step",
              "One int64, which chooses among the seed's sets of numbers. By default a program "
              "gives the count of its scope's runs.")
      .AsDispensable();
  op.AddAttr<int64_t>("seed",
                      "With 0, the seed comes from the program's random_seed and the name of Out.")
      .SetDefault(0)
      .AsSeed();
}

inline void RequireStep(const ShapeContext& c) {
  if (!c.HasInput("Step")) return;
  const Shape& shape = c.Input("Step").shape();
  c.RequireDType("Step", {DType::kInt64});
  c.Require(SameShape(shape, Shape(shape.size(), 1)), "Step", "must have one element");
}

inline Seed SeedOf(const KernelContext& c) {
  return {c.Attr<int64_t>("seed"), c.HasInput("Step") ? c.Input("Step").data<int64_t>() : nullptr};
}

}  // namespace plo::detail
