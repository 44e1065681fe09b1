#pragma once

// Normalization's four passes over the elements, for either device; see sweep.h.

#include "math/normalization/factors.h"

namespace plo::detail {

// An element x is first framed, as x * unit - origin; norm.h says why. Its normalized value is
// framed * gain + shift. With g the gradient of that value, the gradient of x is
// (g * gain - offset - framed * slope) * unit.
enum NormFactor : uint8_t { kUnit, kOrigin, kGain, kShift, kOffset, kSlope, kNormFactors };
enum NormInput : uint8_t { kNormX, kNormResidual, kNormUpstream };

// Sums the distances from a pivot, which is the only factor, and their squares.
struct MomentsPass {
  static constexpr int kInputs = 1, kFactors = 1;
  static constexpr bool kSums = true;

  template <typename Chunk>
  PLO_HOST_DEVICE void operator()(Chunk& c) const {
    const auto* x = c.in(kNormX);
    c.Each([&](int i) {
      const auto distance = x[i] - c.factor(0, i);
      c.Add(i, distance, distance * distance);
    });
  }

  Pivots source;
};

// What the other three share. Each step is rounded as an op of its own would round it, so the
// activation bends at the same elements whether or not it is fused.
struct NormChain {
  template <typename Chunk>
  PLO_HOST_DEVICE static auto Framed(const Chunk& c, int i) {
    return MultiplyAdd(c.in(kNormX)[i], c.factor(kUnit, i), -c.factor(kOrigin, i));
  }

  // Leaves the activation's input in out().
  template <typename Chunk>
  PLO_HOST_DEVICE void Prepare(Chunk& c) const {
    using Real = typename Chunk::Real;
    Real* z = c.out();
    c.Each(
        [&](int i) { z[i] = MultiplyAdd(Framed(c, i), c.factor(kGain, i), c.factor(kShift, i)); });
    if (const auto* scale = static_cast<const Real*>(scale_by_position))
      c.Each([&](int i) { z[i] *= scale[c.position(i)]; });
    if (const auto* bias = static_cast<const Real*>(bias_by_position))
      c.Each([&](int i) { z[i] += bias[c.position(i)]; });
    if (adds_residual) {
      c.Round(z);
      c.Each([&](int i) { z[i] += c.in(kNormResidual)[i]; });
    }
    if (activation.kind != FusedActivation::kNone) c.Round(z);
  }

  // Leaves the gradient of the normalized value there.
  template <typename Chunk>
  PLO_HOST_DEVICE void Differentiate(Chunk& c) const {
    using Real = typename Chunk::Real;
    Real* g = c.out();
    if (activation.kind != FusedActivation::kNone) Prepare(c);
    activation.Differentiate(c, g, c.in(kNormUpstream));
    if (const auto* scale = static_cast<const Real*>(scale_by_position))
      c.Each([&](int i) { g[i] *= scale[c.position(i)]; });
  }

  FusedActivation activation;
  bool adds_residual;
  const void *scale_by_position, *bias_by_position;  // With neither an activation nor a residual.
};

struct ResultPass {
  static constexpr int kInputs = 2, kFactors = 4;
  static constexpr bool kSums = false;

  template <typename Chunk>
  PLO_HOST_DEVICE void operator()(Chunk& c) const {
    chain.Prepare(c);
    chain.activation.Apply(c, c.out());
  }

  NormChain chain;
};

// Sums g, and g * framed. Its output is g, which is also the residual's gradient.
struct GradientSumsPass {
  static constexpr int kInputs = 3, kFactors = 4;
  static constexpr bool kSums = true;

  template <typename Chunk>
  PLO_HOST_DEVICE void operator()(Chunk& c) const {
    chain.Differentiate(c);
    const auto* g = c.out();
    c.Each([&](int i) { c.Add(i, g[i], g[i] * NormChain::Framed(c, i)); });
  }

  NormChain chain;
  Frames source = {};
};

struct GradientPass {
  static constexpr int kInputs = 3, kFactors = 6;
  static constexpr bool kSums = false;

  template <typename Chunk>
  PLO_HOST_DEVICE void operator()(Chunk& c) const {
    chain.Differentiate(c);
    auto* g = c.out();
    if (from_running)
      return c.Each([&](int i) { g[i] *= c.factor(kGain, i) * c.factor(kUnit, i); });
    c.Each([&](int i) {
      const auto shared = c.factor(kOffset, i) + NormChain::Framed(c, i) * c.factor(kSlope, i);
      g[i] = (g[i] * c.factor(kGain, i) - shared) * c.factor(kUnit, i);
    });
  }

  NormChain chain;
  bool from_running = false;
};

}  // namespace plo::detail
