#pragma once

#include <memory>

#include "paddle_lite_ops/framework/op_maker.h"

namespace plo::detail {

// Derives the op that AddGradOp declared from its forward op.
class GradOpBuilder {
 public:
  // Gives the forward op its gradient maker too. Null if AddGradOp was not called.
  static std::shared_ptr<OpInfo> Build(const OpMaker& maker);

 private:
  static void InferShape(const OpInfo& forward, ShapeContext& context);
};

}  // namespace plo::detail
