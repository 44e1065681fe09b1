#pragma once

// What the fused layers do after their sums: a residual, an activation and a clip.

#include <algorithm>
#include <array>

#include "math/elementwise/activation.h"
#include "paddle_lite_ops/operators/common/bounds_attrs.h"

namespace plo::detail {

struct NamedActivation {
  const char *name, *op;
  FusedActivation::Kind kind;
};

inline constexpr std::array<NamedActivation, 5> kLayerActivations = {
    {{"none", "", FusedActivation::kNone},
     {"leaky_relu", "leaky_relu", FusedActivation::kLeakyRelu},
     {"silu", "swish", FusedActivation::kSilu},
     {"gelu", "gelu", FusedActivation::kGelu},
     {"hard_swish", "hard_swish", FusedActivation::kHardSwish}}};

inline void AddEpilogue(OpMaker& op) {
  std::vector<std::string> names;
  names.reserve(kLayerActivations.size());
  for (const NamedActivation& activation : kLayerActivations) names.emplace_back(activation.name);
  AddBounds(op);
  op.AddAttr<std::string>("activation", "Comes before the clip. gelu is the exact one.")
      .InEnum(names)
      .SetDefault("none");
  op.AddAttr<double>("alpha", "The slope of leaky_relu below zero.").SetDefault(0.02);
}

inline const NamedActivation& NamedIn(const AttrReader& attrs) {
  return *std::ranges::find(kLayerActivations, attrs.Attr<std::string>("activation"),
                            &NamedActivation::name);
}

inline FusedActivation ReadActivation(const AttrReader& attrs) {
  return {NamedIn(attrs).kind, attrs.Attr<double>("alpha")};
}

inline AttributeMap AttrsWithoutEpilogue(const AttrReader& attrs) {
  AttributeMap rest = attrs.Attrs();
  for (const char* name : {"min", "max", "activation", "alpha"}) rest.erase(name);
  return rest;
}

// The gradient of an op's sums. An activation needs them, so the op is run again without it.
inline Var GradientOfSums(GradContext& g, const std::string& type, const VarMap& inputs,
                          const char* output) {
  const Var upstream = UnclippedGradient(g, output);
  const NamedActivation& activation = NamedIn(g);
  if (activation.kind == FusedActivation::kNone) return upstream;
  const Var sums = g.Append(type, inputs, AttrsWithoutEpilogue(g)).at(output)[0];
  AttributeMap attrs;
  if (activation.kind == FusedActivation::kLeakyRelu) attrs["alpha"] = g.Attr<double>("alpha");
  return g
      .Append(Format("{}_grad", activation.op), {{"X", {sums}}, {"Out@GRAD", {upstream}}}, attrs)
      .at("X@GRAD")[0];
}

}  // namespace plo::detail
