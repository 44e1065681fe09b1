#pragma once

// The reduction policies of the quick forward kernels, for float32 and the 16-bit types. Taps
// arrive first to last, each with its label. The maximum only notices rare values (NaN, a window of
// -inf), which the caller then leaves to the exact kernel.

#include "math/pooling/cpu/exact_policies.h"

namespace plo::detail::cpu {

using FloatVector = Vector<float>;
using IntVector = Vector<int32_t>;
using QuickTypes = Types<float, Float16, BFloat16>;

inline constexpr int kFloatLanes = kLanes<float>;
// In elements. Processors find these streams late: asking ahead takes a third off the time.
inline constexpr int kAhead = 512, kFarAhead = 1536;

// What a step along each axis adds to a tap's label. The label is the tap's number if the offsets
// need that. Otherwise it is the distance from the window's start, which saves dividing for a mask.
struct TapLabels {
  explicit TapLabels(const PoolingProblem& p)
      : numbered(p.offset_bytes == 1 || p.offset_bytes == 2),
        column(static_cast<int>(numbered ? 1 : p.w.dilation)),
        row(static_cast<int>(numbered ? p.w.ksize : p.h.dilation * p.w.input)),
        slab(static_cast<int>(numbered ? p.h.ksize * p.w.ksize
                                       : p.d.dilation * p.h.input * p.w.input)) {}

  int OfRow(int64_t kd, int64_t kh) const { return static_cast<int>(kd * slab + kh * row); }

  bool numbered;
  int column, row, slab;
};

template <typename T, bool kIndex>
class QuickMax {
 public:
  using Element = T;
  using State = typename MaxReduction<T, kIndex>::State;
  static constexpr float kPadding = -INFINITY;
  static constexpr bool kSums = false;

  QuickMax(const PoolingProblem& p, const PoolingForwardArgs& args)
      : out_(static_cast<T*>(args.out)),
        winners_(p, args),
        numbered_(TapLabels(p).numbered),
        propagate_nan_(p.propagate_nan) {}

  static PLO_INLINE State Lead(FloatVector value, int tap) {
    State state{Larger(value, Broadcast<FloatVector>(kPadding)), {}};
    if constexpr (kIndex) state.tap = Broadcast<IntVector>(tap);
    return state;
  }

  static PLO_INLINE void Append(State& state, FloatVector value, int tap) {
    if constexpr (kIndex) state.tap = value > state.value ? tap : state.tap;
    state.value = Larger(value, state.value);
  }

  static PLO_INLINE State Shifted(State state, int taps) {
    if constexpr (kIndex) state.tap += taps;
    return state;
  }

  static PLO_INLINE void Append(State& state, const State& later) {
    if constexpr (kIndex) state.tap = later.value > state.value ? later.tap : state.tap;
    state.value = Larger(later.value, state.value);
  }

  // Given a sum of taps, in which a NaN sticks.
  PLO_INLINE void Witness(FloatVector sum) { witness_ += sum; }

  // For a kernel that sees to them itself.
  PLO_INLINE bool MayHoldNan(FloatVector sum) const {
    return propagate_nan_ && AnyLane(sum != sum);  // NOLINT(misc-redundant-expression)
  }

  static PLO_INLINE void TakeNans(State& state, FloatVector value, int tap) {
    const IntVector is_nan = value != value;  // NOLINT(misc-redundant-expression)
    if constexpr (kIndex) state.tap = is_nan ? tap : state.tap;
    state.value = is_nan ? value : state.value;
  }

  PLO_INLINE void Write(const State& state, int64_t index, int count, IntVector origin,
                        FloatVector /*divisor*/) {
    Prefetch(out_, index + kAhead);
    Store(out_ + index, state.value, count);
    if constexpr (kIndex) {
      if (count == kFloatLanes) [[likely]] {
        least_ = Smaller(state.value, least_);
      } else {
        least_ = Smaller(Iota<IntVector>() < count ? state.value : 0, least_);
      }
      winners_.Prefetch(index + kAhead);
      if (numbered_) {
        winners_.Write<true>(state.tap, origin, index, count);
      } else {
        winners_.WritePosition(origin + state.tap, index, count);
      }
    }
  }

  // Whether the first `count` lanes were all ordinary. Starts afresh.
  PLO_INLINE bool Settle(int count = kFloatLanes) {
    IntVector odd = least_ == kPadding;
    if (propagate_nan_) odd |= witness_ != witness_;  // NOLINT(misc-redundant-expression)
    least_ = witness_ = FloatVector{};
    return !AnyLane(odd & (Iota<IntVector>() < count));
  }

 private:
  T* out_;
  WinnerWriter winners_;
  bool numbered_, propagate_nan_;
  FloatVector witness_{}, least_{};
};

template <typename T>
class QuickAverage {
 public:
  using Element = T;
  using State = FloatVector;
  static constexpr float kPadding = 0;
  static constexpr bool kSums = true;

  QuickAverage(const PoolingProblem& /*p*/, const PoolingForwardArgs& args)
      : out_(static_cast<T*>(args.out)) {}

  static PLO_INLINE State Lead(FloatVector value, int /*tap*/) { return value; }
  static PLO_INLINE void Append(State& sum, FloatVector value, int /*tap*/ = 0) { sum += value; }
  static PLO_INLINE State Shifted(State sum, int /*taps*/) { return sum; }
  static PLO_INLINE void Witness(FloatVector /*sum*/) {}
  static PLO_INLINE bool MayHoldNan(FloatVector /*sum*/) { return false; }
  static PLO_INLINE void TakeNans(State& /*sum*/, FloatVector /*value*/, int /*tap*/) {}
  static PLO_INLINE bool Settle(int /*count*/ = 0) { return true; }

  PLO_INLINE void Write(State sum, int64_t index, int count, IntVector /*origin*/,
                        FloatVector divisor) const {
    Prefetch(out_, index + kAhead);
    Store(out_ + index, sum / divisor, count);
  }

 private:
  T* out_;
};

template <typename Policy, typename State>
PLO_INLINE State Joined(State earlier, const State& later) {
  Policy::Append(earlier, later);
  return earlier;
}

// Calls visit<Policy>().
template <typename F>
void VisitQuickPolicy(const PoolingProblem& p, const F& visit) {
  QuickTypes::TryVisit(p.dtype, [&]<typename T>() {
    if (p.type == PoolingType::kAvg) {
      visit.template operator()<QuickAverage<T>>();
    } else {
      VisitBool(p.wants_index(),
                [&]<bool kIndex>() { visit.template operator()<QuickMax<T, kIndex>>(); });
    }
  });
}

// An average's divisor, but for the factor of W, which Columns holds.
inline float RowDivisor(const PoolingProblem& p, int64_t od, int64_t oh) {
  if (p.type != PoolingType::kAvg) return 1;
  return static_cast<float>(p.divisor_override != 0
                                ? p.divisor_override
                                : p.d.Count(od, p.exclusive) * p.h.Count(oh, p.exclusive));
}

// Vector u of a block of kCount, whose last has so many lanes. Only one that overhangs its channels
// can overhang the tensor.
template <int kCount, typename T>
PLO_INLINE auto ReadInBlock(const Reader<T>& tensor, int64_t at, int u, int lanes) {
  at += u * kFloatLanes;
  return kCount < 4 && u + 1 == kCount && lanes != kFloatLanes ? tensor.Read(at)
                                                               : tensor.ReadInside(at);
}

// Asks once for each cache line of a block of kCount vectors.
template <int kCount, bool kFar = true, typename T>
PLO_INLINE void PrefetchBlock(const Reader<T>& tensor, int64_t at) {
  constexpr int kLine = 64 / sizeof(T);
  Unrolled<(kCount * kFloatLanes + kLine - 1) / kLine>([&](int line) PLO_LAMBDA {
    kFar ? tensor.PrefetchFar(at + line * kLine) : tensor.Prefetch(at + line * kLine);
  });
}

// Repeats the pixel before `to` so many times.
template <typename T>
void Repeat(T* to, int64_t inner, int64_t times) {
  for (int64_t done = 0, count = 0; done < times; done += count) {
    // Doubling, while the source stays in the L1 cache.
    count = Min(Min(done + 1, times - done), Max(4096 / inner, 1));
    memcpy(to + done * inner, to - inner, count * inner * sizeof(T));
  }
}

// Calls visit<kCount>(channel, lanes of the last vector) for blocks of 4, 2 and 1 vectors.
template <typename F>
PLO_INLINE void ForEachChannelBlock(Range channels, const F& visit) {
  int64_t c = channels.begin;
  for (; c + 4 * kFloatLanes <= channels.end; c += 4 * kFloatLanes) {
    visit.template operator()<4>(c, kFloatLanes);
  }
  for (; c + kFloatLanes < channels.end; c += 2 * kFloatLanes) {
    visit.template operator()<2>(
        c, static_cast<int>(Min(channels.end - c - kFloatLanes, kFloatLanes)));
  }
  if (c < channels.end) visit.template operator()<1>(c, static_cast<int>(channels.end - c));
}

}  // namespace plo::detail::cpu
