#pragma once

#include <cmath>
#include <string>

#include "paddle_lite_ops/op.h"

namespace plo::detail {

inline AttrMaker<double> AddFinite(OpMaker& op, const std::string& name, std::string doc,
                                   double value) {
  return op.AddAttr<double>(name, std::move(doc))
      .SetDefault(value)
      .AddCustomChecker([name](double given) {
        PLO_ENFORCE(std::isfinite(given), "{} must be finite, got {}", name, given);
      });
}

}  // namespace plo::detail
