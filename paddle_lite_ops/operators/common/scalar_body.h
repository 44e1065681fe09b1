#pragma once

#include "paddle_lite_ops/op.h"

namespace plo::detail {

// A body that no compiler can vectorise, and that is so compiled for one instruction set only.
template <typename Body>
struct Scalar {
  using IsScalar = void;

  PLO_BODY void operator()(int64_t i) const { body(i); }

  Body body;
};

template <typename Body>
Scalar(Body) -> Scalar<Body>;

}  // namespace plo::detail
