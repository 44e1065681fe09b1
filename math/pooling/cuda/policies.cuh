#pragma once

// The reduction policies of the tuned forward kernels. A State is a partial result for V channels.
// The policies are quick for ordinary values and only notice the rest (NaN, a window of -inf, an
// overflowing square): once unsound() is set, the kernel redoes its outputs by the definition.

#include <cfloat>

#include "math/pooling/cuda/writers.cuh"

namespace plo::detail::cuda {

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

  static __device__ uint32_t Equal(uint32_t a, uint32_t b) {
    if constexpr (kPaired) return __heq2_mask(BitCast<Pair>(a), BitCast<Pair>(b));
    return __uint_as_float(a) == __uint_as_float(b) ? ~0U : 0U;
  }

  // For tap numbers below 0x7c00, which are ordered as the float16 numbers with their bits are.
  static __device__ uint32_t Sooner(uint32_t a, uint32_t b) {
    if constexpr (kPaired) return __hlt2_mask(BitCast<__half2>(a), BitCast<__half2>(b));
    return a < b ? ~0U : 0U;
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
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800  // No bfloat16 multiply-add.
      return BitCast<uint32_t>(__hadd2(BitCast<Pair>(a), BitCast<Pair>(sum)));
#else
      return BitCast<uint32_t>(
          __hfma2(BitCast<Pair>(a), BitCast<Pair>(0x14001400U), BitCast<Pair>(sum)));
#endif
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
  using Scalar = MaxReduction<T, 1, kIndex>;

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

  // Where a tap in the padding was read as a real tap of the same window instead, under that tap's
  // number. Seeing a value twice does not change a maximum.
  static __device__ State Unless(bool /*repeated*/, const State& state) { return state; }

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

  // Like Append, for taps that need not all come later.
  __device__ State Merge(State state, const State& other) {
#pragma unroll
    for (int i = 0; i < Word::kCount; ++i) {
      uint32_t wins = Word::Greater(other.value[i], state.value[i]);
      const uint32_t ties = Word::Equal(other.value[i], state.value[i]);
      if constexpr (kIndex) {
        wins |= ties & Word::Sooner(other.tap[i], state.tap[i]);
        state.tap[i] = Word::Select(wins, other.tap[i], state.tap[i]);
      } else {
        found_ &= ~(ties & (other.value[i] ^ state.value[i]));  // Which zero came first?
      }
      state.value[i] = Word::Select(wins, other.value[i], state.value[i]);
    }
    return state;
  }

  static __device__ auto Channel(const State& state, int i) {
    typename Scalar::State one;
    one.value[0] = __float_as_uint(BitCast<Pack<T, V>>(state.value).Float(i));
    if constexpr (kIndex) one.tap[0] = TapOf(state, i);
    return one;
  }

  // origin(row) is the position of that window's tap 0.
  template <bool kDeep, int R, typename Origin, typename Divisor>
  __device__ void Write(const State (&states)[R], Column column, const Origin& origin,
                        const Divisor& /*divisor*/) {
    T* out = static_cast<T*>(call_.args.out) + column.index;
#pragma unroll
    for (int o = 0; o < R; ++o) {
      Pack<T, V> pack;
      if constexpr (sizeof(T) == 2 && V == 1) {
        pack = Pack<T, V>::FromFloats({__uint_as_float(states[o].value[0])});
      } else {
        pack = BitCast<Pack<T, V>>(states[o].value);
      }
      if (o < column.count) pack.Store(Advance(out, o, column.step));
    }
    if constexpr (kIndex) {
      const auto tap = [&](int o, int i) { return TapOf(states[o], i); };
      WriteWinners<R, V>(call_, column, tap, [&](int o, int i) {
        return origin(o) + call_.p.template Distance<kDeep>(tap(o, i));
      });
#pragma unroll
      for (int o = 0; o < R; ++o) {
        if (o < column.count) found_ &= Winners(states[o]);
      }
    }
  }

  static __device__ int TapOf(const ValuesAndTaps& state, int i) {
    return Word::kPaired ? (state.tap[i / 2] >> (i % 2 * 16)) & 0xffff : state.tap[i];
  }

  // Nothing beats the initial -inf, so a window of -inf has no tap yet.
  static __device__ bool HasWinners(const State& state) { return Winners(state) == ~0U; }

  __device__ bool unsound() const {
    return found_ != ~0U || (call_.p.problem.propagate_nan && Word::HasNan(witness_));
  }

  static __device__ void Redo(const ForwardCall& call, Column column) {
    RedoMaxima<T, V, kIndex>(call, column);
  }

 private:
  static __device__ uint32_t Winners(const State& state) {
    uint32_t found = ~0U;
#pragma unroll
    for (const uint32_t value : state.value) found &= Word::Greater(value, Word::kLowest);
    return found;
  }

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
  using Scalar = SumReduction<T, 1, kNorm>;

  explicit __device__ SumReduction(const ForwardCall& call)
      : call_(call), square_(kNorm && call.p.problem.norm_type == 2) {}

  static __device__ State Empty() { return {}; }
  static __device__ Pack<T, V> Fetch(const T* from, bool valid) {
    return Pack<T, V>::Load(from, valid);
  }
  static __device__ State Unless(bool repeated, const State& state) {
    return repeated ? Empty() : state;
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

  static __device__ State Merge(const State& state, const State& other) {
    return Append(state, other);
  }

  static __device__ auto Channel(const State& state, int i) {
    return typename Scalar::State{{state.sum[i]}};
  }

  template <bool kDeep, int R, typename Origin, typename Divisor>
  __device__ void Write(const State (&states)[R], Column column, const Origin& /*origin*/,
                        const Divisor& divisor) {
    T* out = static_cast<T*>(call_.args.out) + column.index;
    const auto write = [&](int o, float count, float scale) {
      State state = states[o];
#pragma unroll
      for (float& sum : state.sum) sum = Finish(sum, count, scale);
      if (o < column.count) Pack<T, V>::FromFloats(state.sum).Store(Advance(out, o, column.step));
    };
    if (kNorm || call_.p.fixed_divisor != 0) {
#pragma unroll
      for (int o = 0; o < R; ++o) write(o, call_.p.fixed_divisor, call_.p.fixed_scale);
    } else {
#pragma unroll
      for (int o = 0; o < R; ++o) write(o, divisor(o), __fdividef(1, divisor(o)));
    }
  }

  // One Newton step makes it exact where it can be, as for a window of ones.
  static __device__ float Quotient(float sum, float count, float scale) {
    const float quotient = sum * scale;
    const bool refine = sizeof(T) == 4 && isfinite(sum);
    return refine ? fmaf(fmaf(-quotient, count, sum), scale, quotient) : quotient;
  }

  __device__ bool unsound() const { return unsound_; }

  // No square of a float leaves the range of a double.
  static __device__ void Redo(const ForwardCall& call, Column column) {
    if constexpr (kNorm) {
      ForEachElement<T, V>(call, column, [&](Column at, const auto& for_each_tap) {
        double sum = 0;
        for_each_tap([&](double value, int, int) { sum += value * value; });
        Pack<T, 1>::FromFloats({static_cast<float>(sqrt(sum))})
            .Store(static_cast<T*>(call.args.out) + at.index);
      });
    }
  }

 private:
  __device__ float Finish(float sum, float count, float scale) {
    if (square_) unsound_ |= sum > FLT_MAX || (sum > 0 && sum < FLT_MIN * 0x1p48F);
    if (kNorm) return square_ ? sqrtf(sum) : sum;
    return Quotient(sum, count, scale);
  }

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
