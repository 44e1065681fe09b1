#pragma once

// The reduction policies of the forward kernel. A State holds one partial result per lane. Taps
// arrive last to first: then `>=` against an initial -inf gives the first among equals, and finds a
// real position in a window of -inf, with no test for "nothing yet".

#include <cmath>
#include <limits>

#include "math/cpu/simd.h"
#include "math/pooling/definition.h"

namespace plo::detail::cpu {

// Where a vector of results goes.
template <typename T>
struct Spot {
  int64_t index;                      // Of the first lane, in the output.
  int count;                          // The lanes in use.
  Vector<int32_t, kLanes<T>> origin;  // The plane position of each window's tap 0.
  Vector<Lane<T>> divisor;
};

// Writes the mask and the offsets from the winning taps' numbers.
class WinnerWriter {
 public:
  WinnerWriter(const PoolingProblem& p, const PoolingForwardArgs& args)
      : mask_(args.mask),
        offsets_(args.offsets),
        mask_bytes_(p.mask_bytes),
        offset_bytes_(p.offset_bytes),
        per_row_(p.taps() == p.w.ksize ? 0 : 1.0F / static_cast<float>(p.w.ksize)),
        per_slab_(p.d.ksize == 1 ? 0 : 1.0F / static_cast<float>(p.h.ksize * p.w.ksize)),
        tap_step_(p.w.dilation),
        row_step_(p.h.dilation * p.w.input - p.w.ksize * p.w.dilation),
        slab_step_((p.d.dilation * p.h.input - p.h.ksize * p.h.dilation) * p.w.input) {}

  // A negative tap means no winner; with kAlwaysWon there is none.
  template <bool kAlwaysWon = false, typename Ints>
  PLO_INLINE void Write(Ints tap, Ints origin, int64_t index, int count) const {
    const auto or_none = [&](Ints value)
                             PLO_LAMBDA { return kAlwaysWon ? value : (tap < 0 ? -1 : value); };
    if (offset_bytes_ == 1) Put<uint8_t>(offsets_, or_none(tap), index, count);
    if (offset_bytes_ == 2) Put<uint16_t>(offsets_, or_none(tap), index, count);
    if (mask_bytes_ == 0 && offset_bytes_ <= 2) return;
    // Tap numbers stay below 2^16 where they are divided, so float quotients are exact.
    const auto centre = Convert<float>(tap) + 0.5F;
    const auto rows = Convert<uint32_t>(Convert<int32_t>(centre * per_row_));
    auto sum = Convert<uint32_t>(origin) + Convert<uint32_t>(tap) * tap_step_ + rows * row_step_;
    if (per_slab_ != 0) sum += Convert<uint32_t>(Convert<int32_t>(centre * per_slab_)) * slab_step_;
    WritePosition(or_none(Convert<int32_t>(sum)), index, count);
  }

  // For a problem whose offsets, if any, are positions.
  template <typename Ints>
  PLO_INLINE void WritePosition(Ints position, int64_t index, int count) const {
    if (mask_bytes_ == 4) Put<int32_t>(mask_, position, index, count);
    if (mask_bytes_ == 8) StoreWidened(static_cast<int64_t*>(mask_) + index, position, count);
    if (offset_bytes_ == 4) Put<int32_t>(offsets_, position, index, count);
  }

  PLO_INLINE void Prefetch(int64_t index) const {
    if (mask_bytes_ != 0) cpu::Prefetch(static_cast<const char*>(mask_), index * mask_bytes_);
    if (mask_bytes_ == 8) cpu::Prefetch(static_cast<const char*>(mask_), index * 8 + 64);
    if (offset_bytes_ != 0)
      cpu::Prefetch(static_cast<const char*>(offsets_), index * offset_bytes_);
  }

 private:
  template <typename Word, typename Ints>
  static PLO_INLINE void Put(void* words, Ints values, int64_t index, int count) {
    StoreBits(static_cast<Word*>(words) + index, Convert<Word>(values), count);
  }

  void* mask_;
  void* offsets_;
  int mask_bytes_, offset_bytes_;
  float per_row_, per_slab_;
  uint32_t tap_step_, row_step_, slab_step_;
};

template <typename T, bool kIndex>
class MaxReduction {
 public:
  using Element = T;
  using Value = Vector<Lane<T>>;
  using Ints = Vector<LaneInt<T>>;
  // Lanes that hold interleaved taps can be put in order only by their tap numbers.
  static constexpr bool kFolds = kIndex;

  struct Nothing {};
  struct State {
    Value value;
    [[no_unique_address]] std::conditional_t<kIndex, Ints, Nothing> tap;
  };

  MaxReduction(const PoolingProblem& p, const PoolingForwardArgs& args)
      : out_(static_cast<T*>(args.out)), ignore_nan_(!p.propagate_nan), winners_(p, args) {}

  static PLO_INLINE State Empty() {
    State state{Broadcast<Value>(reference::kLowest<Compute<T>>), {}};
    // Adding a tap number leaves it negative.
    if constexpr (kIndex) state.tap = Broadcast<Ints>(INT32_MIN);
    return state;
  }

  PLO_INLINE void Prepend(State& state, Value value, Ints tap) const {
    Take(state, value, tap, Wins(state, value));
  }

  PLO_INLINE void Prepend(State& state, Value value, Ints tap, Ints valid) const {
    Take(state, value, tap, Wins(state, value) & valid);
  }

  // `earlier` numbers its taps from `first_tap`.
  PLO_INLINE void Prepend(State& state, const State& earlier, int first_tap) const {
    if constexpr (kIndex) {
      Prepend(state, earlier.value, earlier.tap + first_tap, earlier.tap >= 0);
    } else {
      Prepend(state, earlier.value, Ints{});
    }
  }

  // Merges states whose taps interleave.
  static PLO_INLINE void Mix(State& state, const State& other) {
    using Unsigned = Vector<std::make_unsigned_t<LaneInt<T>>>;
    const Ints sooner = BitCast<Unsigned>(other.tap) < BitCast<Unsigned>(state.tap);
    const Ints number = (other.value > state.value) | ((other.value == state.value) & sooner);
    const Ints nan = ~IsNumber(other.value) & (IsNumber(state.value) | ~sooner);
    Take(state, other.value, other.tap, number | nan);
  }

  template <int kDistance>
  static PLO_INLINE State Swapped(const State& state) {
    return {SwapLanes<kDistance>(state.value), SwapLanes<kDistance>(state.tap)};
  }

  PLO_INLINE void Write(const State& state, const Spot<T>& spot) const {
    Store(out_ + spot.index, state.value, spot.count);
    if constexpr (kIndex) {
      winners_.Write(Convert<int32_t>(state.tap), spot.origin, spot.index, spot.count);
    }
  }

 private:
  static PLO_INLINE Ints IsNumber(Value value) {
    return value == value;  // NOLINT(misc-redundant-expression)
  }

  PLO_INLINE Ints Wins(const State& state, Value value) const {
    if (std::is_integral_v<T> || ignore_nan_) return value >= state.value;
    return ~(value < state.value) & IsNumber(state.value);
  }

  static PLO_INLINE void Take(State& state, Value value, Ints tap, Ints where) {
    state.value = where ? value : state.value;
    if constexpr (kIndex) state.tap = where ? tap : state.tap;
  }

  T* out_;
  bool ignore_nan_;
  WinnerWriter winners_;
};

// The average, or with kNorm the 1-norm and the 2-norm.
template <typename T, bool kNorm>
class SumReduction {
 public:
  using Element = T;
  using Value = Vector<Lane<T>>;
  using Ints = Vector<LaneInt<T>>;
  using State = Value;
  static constexpr bool kFolds = true;

  SumReduction(const PoolingProblem& p, const PoolingForwardArgs& args)
      : problem_(&p), args_(&args), out_(static_cast<T*>(args.out)), square_(p.norm_type == 2) {}

  static PLO_INLINE State Empty() { return State{}; }
  PLO_INLINE void Prepend(State& sum, Value value, Ints /*tap*/) const { sum += Term(value); }

  PLO_INLINE void Prepend(State& sum, Value value, Ints /*tap*/, Ints valid) const {
    sum += valid ? Term(value) : 0;
  }

  PLO_INLINE void Prepend(State& sum, const State& earlier, int /*first_tap*/) const {
    sum += earlier;
  }

  static PLO_INLINE void Mix(State& sum, const State& other) { sum += other; }

  template <int kDistance>
  static PLO_INLINE State Swapped(const State& sum) {
    return SwapLanes<kDistance>(sum);
  }

  PLO_INLINE void Write(State sum, const Spot<T>& spot) const {
    if (!kNorm || !square_) {
      Store(out_ + spot.index, kNorm ? sum : sum / spot.divisor, spot.count);
      return;
    }
    Value root;
    for (int i = 0; i < kLanes<T>; ++i) root[i] = std::sqrt(sum[i]);
    Store(out_ + spot.index, root, spot.count);
    // Squares that overflowed, or came near to underflow, need the scaled sum.
    const Ints unsound = (sum > Limits::max()) | ((sum > 0) & (sum < Limits::min() * 0x1p48F));
    if (!AnyLane(unsound)) return;
    for (int i = 0; i < spot.count; ++i) {
      if (unsound[i] != 0) Redo(spot.index + i);
    }
  }

 private:
  using Limits = std::numeric_limits<Lane<T>>;

  PLO_INLINE Value Term(Value value) const {
    if (!kNorm) return value;
    if (!square_) return value < 0 ? -value : value;
    // Only a true zero may add nothing, or Write could not tell underflow from a window of zeros.
    return value == 0 ? 0 : MultiplyAdd(value, value, Broadcast<Value>(Limits::min()));
  }

  [[gnu::noinline]] void Redo(int64_t index) const {
    reference::NormElement<T>(*problem_, *args_, index, SingleThread{});
  }

  const PoolingProblem* problem_;
  const PoolingForwardArgs* args_;
  T* out_;
  bool square_;
};

}  // namespace plo::detail::cpu
