#pragma once

// A vector of partial results that can lie anywhere in scratch memory, and how two are combined.

#include <limits>

#include "math/pooling/cpu/fast_policies.h"

namespace plo::detail::cpu {

enum class Work : uint8_t { kAverage, kGradient, kMax, kLabelledMax };

template <typename Real, Work kWork>
struct Cells {
  using Reals = Vector<Real>;
  using Label = LaneInt<Real>;
  using Labels = Vector<Label>;
  static constexpr bool kLabelled = kWork == Work::kLabelledMax;
  static constexpr bool kSums = !kLabelled && kWork != Work::kMax;

  // Adding -0 changes no sum. A gradient that no window reads is +0.
  static PLO_INLINE Cells Padding() {
    constexpr Real kNothing = kWork == Work::kAverage ? -0.0 : 0.0;
    return {Broadcast<Reals>(kSums ? kNothing : -std::numeric_limits<Real>::infinity()),
            Broadcast<Labels>(1 << 30)};
  }

  // Lanes that are not in use hold anything, so it may wrap round.
  static PLO_INLINE Labels Sum(Labels a, Labels b) {
    using Unsigned = Vector<std::make_unsigned_t<Label>>;
    return BitCast<Labels>(BitCast<Unsigned>(a) + BitCast<Unsigned>(b));
  }

  // The labels lie `apart` cells after the values.
  static PLO_INLINE Cells At(const Real* from, int apart, int added = 0) {
    if constexpr (!kLabelled) return {LoadBits<Reals>(from), Labels{}};
    return {LoadBits<Reals>(from), Sum(LoadBits<Labels>(from + apart), Broadcast<Labels>(added))};
  }

  static PLO_INLINE Labels LabelsAt(const int32_t* from) {
    return Convert<Label>(LoadBits<Vector<int32_t, kLanes<Real>>>(from));
  }

  PLO_INLINE void Put(Real* to, int apart) const {
    StoreBits(to, value, kLanes<Real>);
    if constexpr (kLabelled) StoreBits(to + apart, label, kLanes<Real>);
  }

  // With kInOrder its labels are all the greater. Otherwise they tell the first of equal maxima.
  template <bool kInOrder>
  PLO_INLINE void Append(const Cells& other) {
    if constexpr (kSums) {
      value += other.value;
    } else if constexpr (!kLabelled || kInOrder) {
      if constexpr (kLabelled) label = other.value > value ? other.label : label;
      value = Larger(other.value, value);
    } else {
      Take((other.value > value) | ((other.value == value) & (other.label < label)), other);
    }
  }

  PLO_INLINE void Take(Labels where, const Cells& other) {
    value = where ? other.value : value;
    if constexpr (kLabelled) label = where ? other.label : label;
  }

  PLO_INLINE Cells Permuted(Labels lanes) const {
    return {Permute(value, lanes), kLabelled ? Permute(label, lanes) : label};
  }

  // TapLabels tells whether the labels are `numbered`.
  PLO_INLINE void WriteWinners(const WinnerWriter& winners, bool numbered, Labels origins,
                               int64_t index, int count) const {
    winners.Prefetch(index + kAhead);
    if (numbered)
      return winners.Write<true>(Convert<int32_t>(label), Convert<int32_t>(origins), index, count);
    winners.WritePosition(Convert<int32_t>(Sum(origins, label)), index, count);
  }

  Reals value;
  Labels label;
};

// Calls visit<kWork>().
template <typename F>
void VisitWork(const PoolingProblem& p, bool backward, const F& visit) {
  if (backward) return visit.template operator()<Work::kGradient>();
  if (p.type == PoolingType::kAvg) return visit.template operator()<Work::kAverage>();
  p.wants_index() ? visit.template operator()<Work::kLabelledMax>()
                  : visit.template operator()<Work::kMax>();
}

}  // namespace plo::detail::cpu
