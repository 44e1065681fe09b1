#pragma once

// The activations that follow a normalization or a convolution in one pass. They work on a chunk,
// whose Each(f) calls f(i) for every element.

#include <numbers>

#include "math/loops/functions.h"

namespace plo::detail {

struct FusedActivation {
  enum Kind : uint8_t { kNone, kRelu, kLeakyRelu, kRelu6, kSilu, kGelu, kHardSwish };

  // Replaces each z by its activation.
  template <typename Chunk, typename Real>
  PLO_HOST_DEVICE void Apply(Chunk& chunk, Real* z) const {
    const auto slope = static_cast<Real>(alpha);
    const auto each = [&](auto f) { chunk.Each([&](int i) { z[i] = f(z[i]); }); };
    switch (kind) {
      case kNone:
        return;
      case kRelu:
        return each([](Real v) { return v <= 0 ? 0 : v; });
      case kLeakyRelu:
        return each([slope](Real v) { return v * (v <= 0 ? slope : 1); });
      case kRelu6:
        return each([](Real v) { return Within6(v); });
      case kSilu:
        return each([](Real v) { return v * Sigmoid(v); });
      case kGelu:
        return each([](Real v) { return v * NormalBelow(v); });
      case kHardSwish:
        return each([](Real v) { return v * (Within6(v + 3) * (Real{1} / 6)); });
    }
  }

  // Replaces each z by its gradient.
  template <typename Chunk, typename Real>
  PLO_HOST_DEVICE void Differentiate(Chunk& chunk, Real* z, const Real* upstream) const {
    const auto slope = static_cast<Real>(alpha);
    const auto each = [&](auto f) { chunk.Each([&](int i) { z[i] = f(z[i], upstream[i]); }); };
    switch (kind) {
      case kNone:
        return each([](Real /*v*/, Real g) { return g; });
      case kRelu:
        return each([](Real v, Real g) { return v <= 0 ? 0 : g; });
      case kLeakyRelu:
        return each([slope](Real v, Real g) { return g * (v <= 0 ? slope : 1); });
      case kRelu6:
        return each([](Real v, Real g) { return ((v <= 0) | (v >= 6)) ? 0 : g; });
      case kSilu:
        return each([](Real v, Real g) {
          const Real sigmoid = Sigmoid(v);
          return g * sigmoid * (1 + v * (1 - sigmoid));
        });
      case kGelu:
        return each([](Real v, Real g) {
          constexpr auto kPeak = static_cast<Real>(std::numbers::inv_sqrtpi / std::numbers::sqrt2);
          return g * (NormalBelow(v) + v * kPeak * math::Exp(v * v / -2));
        });
      case kHardSwish:
        return each([](Real v, Real g) {
          const Real between = v * (Real{1} / 3) + Real{0.5};
          return g * (v <= -3 ? 0 : (v >= 3 ? 1 : between));
        });
    }
  }

  Kind kind = kNone;
  double alpha = 0;

 private:
  template <typename Real>
  PLO_HOST_DEVICE static Real Within6(Real v) {
    return v <= 0 ? 0 : (v >= 6 ? 6 : v);
  }

  template <typename Real>
  PLO_HOST_DEVICE static Real Sigmoid(Real v) {
#ifdef __CUDA_ARCH__
    // The exact division and exponential would take longer than the memory does.
    if constexpr (sizeof(Real) == 4) return __fdividef(1, 1 + __expf(-v));
#else
    // Beyond these bounds it is 1 or 0, so Exp's care for the ends of its range is not needed.
    if constexpr (sizeof(Real) == 4)
      return 1 / (1 + branchless::Exponential(v > 30 ? -30 : (v < -89 ? 89 : -v)).Normal());
#endif
    return 1 / (1 + math::Exp(-v));
  }

  template <typename Real>
  PLO_HOST_DEVICE static Real NormalBelow(Real v) {
    return (1 + math::Erf(v * static_cast<Real>(1 / std::numbers::sqrt2))) / 2;
  }
};

}  // namespace plo::detail
