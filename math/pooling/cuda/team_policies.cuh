#pragma once

// Reductions for a team of threads that shares one window.

#include <bit>

#include "math/pooling/cuda/policies.cuh"

namespace plo::detail::cuda {

// The maximum with every rule applied at once, as one thread must not redo a whole large window.
// Taps arrive last to first, so that `>=` against an initial -inf finds the first among equals.
template <typename T, int V>
class SharedMax {
  using Word = Comparand<T, V>;

 public:
  using Element = T;
  static constexpr int kChannels = V;

  struct State {
    float value[V];
    int tap[V];
  };

  using Alone = SharedMax<T, 1>;

  explicit __device__ SharedMax(const ForwardCall& call) : call_(call) {}

  static __device__ auto Part(const State& state, int i) {
    return typename Alone::State{{state.value[i]}, {state.tap[i]}};
  }

  static __device__ State Empty() {
    State state;
#pragma unroll
    for (int i = 0; i < V; ++i) {
      state.value[i] = -INFINITY;
      state.tap[i] = -1;
    }
    return state;
  }

  // One thread's result for under 2^15 of its taps, which it numbers itself.
  struct Partial {
    uint32_t value[Word::kCount], number[Word::kCount];
  };

  static __device__ Partial Begin() {
    Partial partial;
#pragma unroll
    for (int i = 0; i < Word::kCount; ++i) {
      partial.value[i] = Word::kLowest;
      partial.number[i] = ~0U;
    }
    return partial;
  }

  __device__ void Prepend(Partial& partial, const Pack<T, V>& pack, int number, bool valid) const {
#pragma unroll
    for (int i = 0; i < Word::kCount; ++i) {
      const uint32_t x = Word::kPaired ? pack.words[i] : __float_as_uint(pack.Float(i));
      // Nothing beats a NaN that has won, and a NaN that is ignored beats nothing.
      const uint32_t blocks = call_.p.problem.propagate_nan ? partial.value[i] : x;
      const uint32_t wins =
          ~Word::Greater(partial.value[i], x) & Word::Equal(blocks, blocks) & (valid ? ~0U : 0U);
      partial.value[i] = Word::Select(wins, x, partial.value[i]);
      partial.number[i] = Word::Select(wins, number * Word::kEachTap, partial.number[i]);
    }
  }

  // Its number k was the tap first + k * step.
  static __device__ State End(const Partial& partial, int first, int step) {
    State state;
#pragma unroll
    for (int i = 0; i < V; ++i) {
      int number = 0;
      if constexpr (Word::kPaired) {
        state.value[i] = BitCast<Pack<T, V>>(partial.value).Float(i);
        number = static_cast<int16_t>(partial.number[i / 2] >> (i % 2 * 16));
      } else {
        state.value[i] = __uint_as_float(partial.value[i]);
        number = static_cast<int>(partial.number[i]);
      }
      state.tap[i] = number < 0 ? -1 : first + number * step;
    }
    return state;
  }

  static __device__ State Mix(State state, const State& other) {
#pragma unroll
    for (int i = 0; i < V; ++i) {
      const float mine = state.value[i], theirs = other.value[i];
      const bool sooner = static_cast<uint32_t>(other.tap[i]) < static_cast<uint32_t>(state.tap[i]);
      const bool wins =
          isnan(theirs) ? !isnan(mine) | !sooner : (theirs > mine) | ((theirs == mine) & sooner);
      state.value[i] = wins ? theirs : mine;
      state.tap[i] = wins ? other.tap[i] : state.tap[i];
    }
    return state;
  }

  template <typename Position>
  __device__ void Finish(const State& state, Column at, const Position& position_of,
                         float /*divisor*/) const {
    Pack<T, V>::FromFloats(state.value).Store(static_cast<T*>(call_.args.out) + at.index);
    const auto position = [&](int, int i) {
      return state.tap[i] < 0 ? -1 : position_of(state.tap[i]);
    };
    WriteWinners<1, V>(call_, at, [&](int, int i) { return state.tap[i]; }, position);
    if (call_.p.problem.offset_bytes == 4) {
      WriteInts<1, V>(static_cast<int32_t*>(call_.args.offsets), at, position);
    }
  }

 private:
  const ForwardCall& call_;
};

template <typename T, int V, bool kNorm>
class SharedSum : public SumReduction<T, V, kNorm> {
  using Base = SumReduction<T, V, kNorm>;

 public:
  using typename Base::State;
  using Alone = SharedSum<T, 1, kNorm>;

  explicit __device__ SharedSum(const ForwardCall& call) : Base(call), call_(call) {}

  static __device__ auto Part(const State& state, int i) { return Base::Channel(state, i); }
  static __device__ State Begin() { return {}; }

  __device__ void Prepend(State& state, const Pack<T, V>& pack, int number, bool /*valid*/) const {
    state = Base::Append(state, this->Single(pack, number));
  }

  static __device__ State End(const State& state, int /*first*/, int /*step*/) { return state; }

  static __device__ State Mix(const State& state, const State& other) {
    return Base::Append(state, other);
  }

  template <typename Position>
  __device__ void Finish(const State& state, Column at, const Position& position_of,
                         float divisor) {
    const State states[] = {state};
    this->template Write<true>(states, at, position_of, [&](int) { return divisor; });
    if (this->unsound()) Base::Redo(call_, at);
  }

 private:
  const ForwardCall& call_;
};

template <typename State>
__device__ State ShuffleXor(const State& state, int distance) {
  auto words = BitCast<Pack<uint32_t, sizeof(State) / 4>>(state);
#pragma unroll
  for (uint32_t& word : words.words) word = __shfl_xor_sync(~0U, word, distance);
  return BitCast<State>(words);
}

// Joins the states of a team of [splits, lanes] adjacent threads, in a fixed tree. The threads of
// split 0 get the results. The whole block must call it, and only once if a team exceeds a warp.
template <typename Reduction, int kThreads, typename State>
__device__ State JoinTeam(State state, int lanes, int team) {
  for (int distance = lanes; distance < min(team, kWarp); distance *= 2) {
    state = Reduction::Mix(state, ShuffleXor(state, distance));
  }
  if (team <= kWarp) return state;
  __shared__ State partial[kThreads];
  const int thread = static_cast<int>(threadIdx.x);
  partial[thread] = state;
  __syncthreads();
  for (int other = kWarp; (thread & (team - 1)) < lanes && other < team; other += kWarp) {
    state = Reduction::Mix(state, partial[thread + other]);
  }
  return state;
}

// Calls visit<Reduction>() for the problem's type.
template <typename T, int V, typename F>
void VisitTeamReduction(const PoolingProblem& p, const F& visit) {
  if (p.type == PoolingType::kMax) visit.template operator()<SharedMax<T, V>>();
  if (p.type == PoolingType::kAvg) visit.template operator()<SharedSum<T, V, false>>();
  if (p.type == PoolingType::kLp) visit.template operator()<SharedSum<T, V, true>>();
}

inline int CeilLog2(int64_t n) {
  return static_cast<int>(std::bit_width(static_cast<uint64_t>(n - 1)));
}

}  // namespace plo::detail::cuda
