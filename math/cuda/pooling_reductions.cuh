#pragma once

// The reduction policies of the tuned forward kernels. A State is a partial result for V channels.
// The policies are quick for ordinary values and only notice the rest (NaN, a window of -inf, an
// overflowing square): once unsound() is set, the kernel redoes its outputs by the definition.

#include <cfloat>

#include "math/cuda/pack.cuh"
#include "math/cuda/pooling_geometry.cuh"
#include "math/reference/pooling_element.h"

namespace plo::detail::cuda {

struct ForwardCall {
  FastProblem p;
  PoolingForwardArgs args;
};

// Where V results go.
struct Spot {
  int64_t index;  // Of the first channel, in the output.
  int origin;     // The plane position of the window's tap 0.
  float divisor;
};

// Writes the mask and the offsets. With kMayLack, a negative tap means no winner.
template <bool kMayLack, int V>
__device__ void WriteWinners(const ForwardCall& call, const int (&taps)[V], const Spot& spot) {
  const int mask_bytes = call.p.exact.mask_bytes, offset_bytes = call.p.exact.offset_bytes;
  const auto put = [&]<typename Word>(Word* words, const int (&values)[V]) {
    Pack<Word, V>::FromInts(values).Store(words + spot.index);
  };
  if (offset_bytes == 1) put(static_cast<uint8_t*>(call.args.offsets), taps);
  if (offset_bytes == 2) put(static_cast<uint16_t*>(call.args.offsets), taps);
  if (mask_bytes == 0 && (!kMayLack || offset_bytes <= 2)) return;
  int positions[V];
#pragma unroll
  for (int i = 0; i < V; ++i) {
    positions[i] = kMayLack && taps[i] < 0 ? -1 : spot.origin + call.p.Distance(taps[i]);
  }
  if (mask_bytes == 4) put(static_cast<int32_t*>(call.args.mask), positions);
  if (mask_bytes == 8) put(static_cast<int64_t*>(call.args.mask), positions);
  if (kMayLack && offset_bytes == 4) put(static_cast<int32_t*>(call.args.offsets), positions);
}

// One register of values under comparison: a float, or a pair of 16-bit numbers with their tap
// numbers in the halves of another.
template <typename T, int V>
struct Comparand {
  static constexpr bool kPaired = sizeof(T) == 2 && V > 1;
  static constexpr int kCount = kPaired ? V / 2 : V;
  static constexpr uint32_t kEachTap = kPaired ? 0x10001 : 1;
  static constexpr uint32_t kStoredLowest =
      sizeof(T) == 4 ? 0xff800000U : (std::is_same_v<T, BFloat16> ? 0xff80ff80U : 0xfc00fc00U);
  static constexpr uint32_t kLowest = kPaired ? kStoredLowest : 0xff800000U;
  using Pair = std::conditional_t<std::is_same_v<T, BFloat16>, __nv_bfloat162, __half2>;

  // All ones where a > b.
  static __device__ uint32_t Greater(uint32_t a, uint32_t b) {
    if constexpr (kPaired) return __hgt2_mask(BitCast<Pair>(a), BitCast<Pair>(b));
    return __uint_as_float(a) > __uint_as_float(b) ? ~0U : 0U;
  }

  static __device__ uint32_t Select(uint32_t where, uint32_t yes, uint32_t no) {
    if constexpr (kPaired) return (yes & where) | (no & ~where);
    return where != 0 ? yes : no;
  }

  static __device__ uint32_t NanToLowest(uint32_t a) {
    if constexpr (kPaired)
      return BitCast<uint32_t>(__hmax2(BitCast<Pair>(a), BitCast<Pair>(+kLowest)));
    return __float_as_uint(fmaxf(__uint_as_float(a), __uint_as_float(kLowest)));
  }

  // Adds a small multiple of a, on the pipe that comparisons leave idle: a NaN sticks.
  static __device__ uint32_t Witness(uint32_t sum, uint32_t a) {
    if constexpr (kPaired) {
      return BitCast<uint32_t>(
          __hfma2(BitCast<Pair>(a), BitCast<Pair>(0x14001400U), BitCast<Pair>(sum)));
    }
    return __float_as_uint(fmaf(__uint_as_float(a), 0x1p-16F, __uint_as_float(sum)));
  }

  static __device__ bool HasNan(uint32_t a) {
    if constexpr (kPaired) return __hneu2_mask(BitCast<Pair>(a), BitCast<Pair>(a)) != 0;
    return isnan(__uint_as_float(a));
  }
};

// Tap numbers must stay below 2^16.
template <typename T, int V, bool kIndex>
class MaxReduction {
  using Word = Comparand<T, V>;

 public:
  using Element = T;
  static constexpr int kChannels = V;

  struct Values {
    uint32_t value[Word::kCount];
  };
  struct ValuesAndTaps {
    uint32_t value[Word::kCount];
    uint32_t tap[Word::kCount];
  };
  using State = std::conditional_t<kIndex, ValuesAndTaps, Values>;

  explicit __device__ MaxReduction(const ForwardCall& call) : call_(call) {}

  static __device__ State Empty() {
    State state{};
#pragma unroll
    for (uint32_t& value : state.value) value = Word::kLowest;
    return state;
  }

  static __device__ Pack<T, V> Fetch(const T* from, bool valid) {
    return Pack<T, V>::Load(from, valid, Word::kStoredLowest);
  }

  // One tap's state. It may be appended, but must pass through Lead before anything is appended to
  // it.
  __device__ State Single(const Pack<T, V>& pack, uint32_t tap) {
    State state;
#pragma unroll
    for (int i = 0; i < Word::kCount; ++i) {
      state.value[i] = Word::kPaired ? pack.words[i] : __float_as_uint(pack.Float(i));
      witness_ = Word::Witness(witness_, state.value[i]);
      if constexpr (kIndex) state.tap[i] = tap * Word::kEachTap;
    }
    return state;
  }

  static __device__ State Lead(State state) {
#pragma unroll
    for (uint32_t& value : state.value) value = Word::NanToLowest(value);
    return state;
  }

  static __device__ State Renumbered(State state, int shift) {
    if constexpr (kIndex) {
#pragma unroll
      for (uint32_t& tap : state.tap) tap += shift * Word::kEachTap;
    }
    return state;
  }

  static __device__ State Append(State state, const State& later) {
#pragma unroll
    for (int i = 0; i < Word::kCount; ++i) {
      const uint32_t wins = Word::Greater(later.value[i], state.value[i]);
      state.value[i] = Word::Select(wins, later.value[i], state.value[i]);
      if constexpr (kIndex) state.tap[i] = Word::Select(wins, later.tap[i], state.tap[i]);
    }
    return state;
  }

  __device__ void Write(const State& state, const Spot& spot) {
    T* out = static_cast<T*>(call_.args.out) + spot.index;
    if constexpr (sizeof(T) == 2 && V == 1) {
      Pack<T, V>::FromFloats({__uint_as_float(state.value[0])}).Store(out);
    } else {
      BitCast<Pack<T, V>>(state.value).Store(out);
    }
    if constexpr (kIndex) {
      int taps[V];
#pragma unroll
      for (int i = 0; i < V; ++i) {
        taps[i] = Word::kPaired ? (state.tap[i / 2] >> (i % 2 * 16)) & 0xffff : state.tap[i];
      }
      WriteWinners<false>(call_, taps, spot);
      // Padding reads as -inf too, so such a winner may be no real tap.
#pragma unroll
      for (const uint32_t value : state.value) found_ &= Word::Greater(value, Word::kLowest);
    }
  }

  __device__ bool unsound() const {
    return found_ != ~0U || (call_.p.exact.propagate_nan && Word::HasNan(witness_));
  }

  static __device__ __noinline__ void Redo(const ForwardCall& call, int64_t index) {
#pragma unroll 1
    for (int i = 0; i < V; ++i) reference::MaxElement<T>(call.p.exact, call.args, index + i);
  }

 private:
  const ForwardCall& call_;
  uint32_t witness_ = 0;
  uint32_t found_ = ~0U;
};

// The average, or with kNorm the 1-norm and the 2-norm.
template <typename T, int V, bool kNorm>
class SumReduction {
 public:
  using Element = T;
  static constexpr int kChannels = V;

  struct State {
    float sum[V];
  };

  explicit __device__ SumReduction(const ForwardCall& call)
      : call_(call), square_(kNorm && call.p.exact.norm_type == 2) {}

  static __device__ State Empty() { return {}; }
  static __device__ Pack<T, V> Fetch(const T* from, bool valid) {
    return Pack<T, V>::Load(from, valid);
  }
  static __device__ State Lead(const State& state) { return state; }
  static __device__ State Renumbered(const State& state, int /*shift*/) { return state; }

  __device__ State Single(const Pack<T, V>& pack, uint32_t /*tap*/) const {
    State state;
#pragma unroll
    for (int i = 0; i < V; ++i) {
      const float x = pack.Float(i);
      // Only a true zero may add nothing, or Write could not tell underflow from a window of zeros.
      state.sum[i] = !kNorm ? x : (square_ && x != 0 ? fmaf(x, x, FLT_MIN) : fabsf(x));
    }
    return state;
  }

  static __device__ State Append(State state, const State& later) {
#pragma unroll
    for (int i = 0; i < V; ++i) state.sum[i] += later.sum[i];
    return state;
  }

  __device__ void Write(State state, const Spot& spot) {
    const float scale = __frcp_rn(spot.divisor);
#pragma unroll
    for (float& sum : state.sum) {
      if (square_) {
        unsound_ |= sum > FLT_MAX || (sum > 0 && sum < FLT_MIN * 0x1p48F);
        sum = sqrtf(sum);
      } else if (!kNorm) {
        // One Newton step makes the quotient exact where it can be, as for a window of ones.
        const float quotient = sum * scale;
        const bool refine = sizeof(T) == 4 && isfinite(sum);
        sum = refine ? fmaf(fmaf(-quotient, spot.divisor, sum), scale, quotient) : quotient;
      }
    }
    Pack<T, V>::FromFloats(state.sum).Store(static_cast<T*>(call_.args.out) + spot.index);
  }

  __device__ bool unsound() const { return unsound_; }

  static __device__ __noinline__ void Redo(const ForwardCall& call, int64_t index) {
#pragma unroll 1
    for (int i = 0; kNorm && i < V; ++i)
      reference::NormElement<T>(call.p.exact, call.args, index + i);
  }

 private:
  const ForwardCall& call_;
  bool square_;
  bool unsound_ = false;
};

// Calls visit<Reduction>() for a max or average problem.
template <typename T, int V, typename F>
void VisitMaxOrAverage(const PoolingProblem& p, const F& visit) {
  if (p.type == PoolingType::kAvg) {
    visit.template operator()<SumReduction<T, V, false>>();
  } else {
    VisitBool(p.wants_index(),
              [&]<bool kIndex>() { visit.template operator()<MaxReduction<T, V, kIndex>>(); });
  }
}

}  // namespace plo::detail::cuda
