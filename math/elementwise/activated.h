#pragma once

// A FusedActivation and a clip, as a function of one element.

#include "math/elementwise/activation.h"
#include "math/elementwise/bounds.h"

namespace plo::detail {

template <FusedActivation::Kind kKind, typename Wide>
struct Activated {
  struct OneElement {
    template <typename F>
    PLO_HOST_DEVICE void Each(const F& visit) const {
      visit(0);
    }
  };

  PLO_HOST_DEVICE Wide operator()(Wide value) const {
    OneElement chunk;
    FusedActivation{kKind, alpha}.Apply(chunk, &value);
    return clip(value);
  }

  Wide alpha;
  Clipper<Wide> clip;
};

// Calls visit(function) for one of those that a clip cannot stand for.
template <typename T, typename F>
void VisitActivated(FusedActivation activation, Bounds bounds, const F& visit) {
  const auto of = [&]<FusedActivation::Kind kKind>() {
    if (activation.kind == kKind)
      visit(Activated<kKind, Compute<T>>{static_cast<Compute<T>>(activation.alpha),
                                         ClipperOf<T>(bounds)});
  };
  of.template operator()<FusedActivation::kLeakyRelu>();
  of.template operator()<FusedActivation::kSilu>();
  of.template operator()<FusedActivation::kGelu>();
  of.template operator()<FusedActivation::kHardSwish>();
}

}  // namespace plo::detail
