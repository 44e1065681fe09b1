#pragma once

// What the marching kernel needs of policies.cuh, for float64.

#include "math/pooling/cuda/writers.cuh"

namespace plo::detail::cuda {

template <int V>
class WideSum {
 public:
  using Element = double;

  struct State {
    double sum[V];
  };

  explicit __device__ WideSum(const ForwardCall& /*call*/) {}

  static __device__ Pack<double, V> Fetch(const double* from, bool valid) {
    return Pack<double, V>::Load(from, valid);
  }
  static __device__ State Empty() { return {}; }
  static __device__ State Single(const Pack<double, V>& pack, uint32_t /*tap*/) {
    return BitCast<State>(pack);
  }
  static __device__ State Lead(const State& state) { return state; }
  static __device__ State Renumbered(const State& state, int /*shift*/) { return state; }

  static __device__ State Append(State state, const State& later) {
#pragma unroll
    for (int i = 0; i < V; ++i) state.sum[i] += later.sum[i];
    return state;
  }

  static __device__ double Quotient(double sum, float count, float /*scale*/) {
    return sum / count;
  }
};

template <int V, bool kIndex>
class WideMax {
 public:
  using Element = double;
  using Scalar = WideMax<1, kIndex>;

  struct Values {
    double value[V];
  };
  struct ValuesAndTaps {
    double value[V];
    int tap[V];
  };
  using State = std::conditional_t<kIndex, ValuesAndTaps, Values>;

  explicit __device__ WideMax(const ForwardCall& call) : call_(call) {}

  static __device__ State Empty() {
    State state{};
#pragma unroll
    for (double& value : state.value) value = -INFINITY;
    return state;
  }

  static __device__ Pack<double, V> Fetch(const double* from, bool valid) {
    return valid ? Pack<double, V>::Load(from) : BitCast<Pack<double, V>>(Empty().value);
  }

  __device__ State Single(const Pack<double, V>& pack, int tap) {
    State state{};
#pragma unroll
    for (int i = 0; i < V; ++i) {
      state.value[i] = pack.Float(i);
      saw_nan_ |= isnan(state.value[i]);
    }
    return Renumbered(state, tap);
  }

  static __device__ State Lead(State state) {
#pragma unroll
    for (double& value : state.value) value = isnan(value) ? -INFINITY : value;
    return state;
  }

  static __device__ State Renumbered(State state, int shift) {
    if constexpr (kIndex) {
#pragma unroll
      for (int& tap : state.tap) tap += shift;
    }
    return state;
  }

  static __device__ State Append(State state, const State& later) {
#pragma unroll
    for (int i = 0; i < V; ++i) {
      if (!(later.value[i] > state.value[i])) continue;
      state.value[i] = later.value[i];
      if constexpr (kIndex) state.tap[i] = later.tap[i];
    }
    return state;
  }

  static __device__ int TapOf(const ValuesAndTaps& state, int i) { return state.tap[i]; }

  static __device__ bool HasWinners(const State& state) {
    bool found = true;
#pragma unroll
    for (const double value : state.value) found &= value > -INFINITY;
    return found;
  }

  __device__ bool unsound() const { return call_.p.problem.propagate_nan && saw_nan_; }

  static __device__ void Redo(const ForwardCall& call, Column column) {
    RedoMaxima<double, V, kIndex>(call, column);
  }

 private:
  const ForwardCall& call_;
  bool saw_nan_ = false;
};

}  // namespace plo::detail::cuda
