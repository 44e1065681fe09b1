#pragma once

// The attributes `min` and `max` of the ops that end with a clip.

#include <cmath>

#include "math/elementwise/bounds.h"
#include "paddle_lite_ops/op.h"

namespace plo::detail {

inline void AddBounds(OpMaker& op) {
  const auto add = [&](const char* name, const char* doc) {
    op.AddAttr<double>(name, doc).AsOptional().AddCustomChecker(
        [name](double bound) { PLO_ENFORCE(!std::isnan(bound), "{} must not be NaN", name); });
  };
  add("min", "Smaller results become this; 0 gives a relu.");
  add("max", "After that, larger results become this.");
}

inline Bounds ReadBounds(const AttrReader& attrs) {
  return {attrs.HasAttr("min") ? attrs.Attr<double>("min") : -Bounds::kNone,
          attrs.HasAttr("max") ? attrs.Attr<double>("max") : Bounds::kNone};
}

// The gradient of an output before its clip.
inline Var UnclippedGradient(GradContext& g, std::string_view slot) {
  const Bounds bounds = ReadBounds(g);
  const Var out = g.Output(slot), upstream = g.OutputGrad(slot);
  if (!bounds.any()) return upstream;
  return g
      .Append("clip_grad", {{"X", {out}}, {"Out", {out}}, {"Out@GRAD", {upstream}}},
              {{"min", bounds.low}, {"max", bounds.high}})
      .at("X@GRAD")[0];
}

}  // namespace plo::detail
