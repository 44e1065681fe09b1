#pragma once

// Where the factors of the two summing passes come from: `Of<T>(Find(slot))`. A table of them would
// take a launch of its own, so a GPU's threads find theirs, and all addresses before any load.

#include <cmath>
#include <limits>

#include "math/normalization/norm.h"

namespace plo::detail {

template <typename Real>
PLO_HOST_DEVICE Real MultiplyAdd(Real a, Real b, Real c) {
#ifdef __CUDA_ARCH__
  return fma(a, b, c);  // So that nvcc has no choice, and every pass gets the same bits.
#else
  return cpu::Fused(a, b, c);
#endif
}

// The median of three of a group's elements, so a constant group's distances are all 0.
struct Pivots {
  Pivots(const NormProblem& p, const void* data)
      : x(data), view(p.view), group_slots(p.group_slots) {
    const auto size = static_cast<double>(p.group_size());
    const auto at = [&](double part) { return view.At(0, static_cast<int64_t>(size * part)); };
    if (view.size() != 0) offsets = {at(0.2377), at(0.5193), at(0.8031)};
  }

  // The group's first element.
  PLO_HOST_DEVICE int64_t Find(int64_t slot) const {
    if (group_slots != 1) slot = Quotient(slot, group_slots) * group_slots;
    if (view.samples != 1) slot += Quotient(slot, view.channels) * (view.rows - 1) * view.channels;
    return slot * view.inner;
  }

  template <typename T>
  PLO_HOST_DEVICE std::array<Compute<T>, 1> Of(int64_t start) const {
    const T* first = static_cast<const T*>(x) + start;
    const Compute<T> a = first[offsets[0]], b = first[offsets[1]], c = first[offsets[2]];
    return {{std::fmax(std::fmin(a, b), std::fmin(std::fmax(a, b), c))}};
  }

  const void* x;
  SweepView view;
  int64_t group_slots;
  std::array<int64_t, 3> offsets = {};  // From the group's first element.
};

// A slot's unit, origin, gain and shift; passes.h says what they are.
struct Frames {
  static Frames For(const NormProblem& p, const NormInputs& inputs, const Statistic* statistics) {
    return {statistics,
            p.by_position ? nullptr : inputs.scale,
            p.by_position ? nullptr : inputs.bias,
            p.channels,
            p.group_slots,
            p.from_running};
  }

  struct Where {
    int64_t group, channel;
  };

  PLO_HOST_DEVICE Where Find(int64_t slot) const {
    return {group_slots == 1 ? slot : Quotient(slot, group_slots),
            slot < channels ? slot : slot - Quotient(slot, channels) * channels};
  }

  template <typename Real>
  PLO_HOST_DEVICE double ScaleOf(int64_t channel) const {
    return scale == nullptr ? 1 : static_cast<const Real*>(scale)[channel];
  }

  template <typename Real>
  PLO_HOST_DEVICE std::array<Real, 4> Of(int64_t channel, const Statistic& frame) const {
    const double own = ScaleOf<Real>(channel), most = std::numeric_limits<Real>::max();
    const double shift = bias == nullptr ? 0 : static_cast<const Real*>(bias)[channel];
    double gain = frame.inverse * own;
    // Only a constant group's gain can overflow, and would make its framed 0 a NaN.
    if (!from_running && fabs(gain) > most && fabs(own) <= most) gain = copysign(most, gain);
    return {{static_cast<Real>(frame.unit), static_cast<Real>(frame.origin),
             static_cast<Real>(gain),
             static_cast<Real>(frame.rest == 0 ? shift : MultiplyAdd(-frame.rest, gain, shift))}};
  }

  template <typename T>
  PLO_HOST_DEVICE std::array<Compute<T>, 4> Of(Where where) const {
    return Of<Compute<T>>(where.channel, statistics[where.group]);
  }

  const Statistic* statistics;
  const void *scale, *bias;
  int64_t channels, group_slots;
  bool from_running;
};

}  // namespace plo::detail
