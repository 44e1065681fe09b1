#pragma once

// The GPU's side of loops.h.

#include <algorithm>
#include <array>
#include <utility>

#include "math/cuda/launch.cuh"
#include "math/loops/access.cuh"
#include "math/loops/teams.h"

namespace plo::detail::cuda {

template <typename Body>
struct WithPosition {
  Body body;
  AxisView view;
  bool small;
  Divider inner, length;

  __device__ void operator()(int64_t i) const {
    if (!small) return body(i, i / view.inner % view.length);
    int row = inner.Divide(static_cast<int>(i));
    body(i, length.Take(row));
  }
};

template <typename Body>
void ForEachAlong(AxisView view, Stream stream, const Body& body) {
  const bool small = view.size() <= INT32_MAX;
  ForEachIndex(view.size(), stream,
               WithPosition<Body>{body, view, small, Divider(small ? view.inner : 1),
                                  Divider(small ? view.length : 1)});
}

template <typename Body>
struct LineByTeam {
  AxisView view;
  int bits;  // Of the team's size.
  Body body;

  __device__ void operator()(int64_t thread) const {
    const int size = 1 << bits;
    body(Line(view, thread >> bits, static_cast<int>(thread & (size - 1)), size));
  }
};

// A thread, a warp or a block takes a line.
template <typename Body>
void ForEachLine(AxisView view, Stream stream, const Body& body) {
  static_assert(kLoopThreads == 1 << 8 && kWarpThreads == 1 << 5);
  const int64_t lines = view.outer * view.inner;
  int bits = view.inner == 1 && view.length >= kWarpThreads ? 5 : 0;
  if ((view.length >= 1024 && lines <= 2048) || (view.length >= 256 && lines <= 256)) bits = 8;
  ForEachIndex(lines << bits, stream, LineByTeam<Body>{view, bits, body});
}

// A thread takes 16 bytes of the widest operand.
template <typename... Ts>
inline constexpr int kRunLength = 16 / std::max({sizeof(Ts)...});

template <typename T>
struct DenseInput {
  template <int V>
  __device__ Run<T, V> Load(int64_t first, int count) const {
    return Run<T, V>::Load(data + first, count);
  }

  const T* data;
};

template <typename T>
struct StridedInput {
  template <int V>
  __device__ Run<T, V> Load(int64_t first, int count) const {
    return index.is_dense() ? Run<T, V>::Load(data + first, count)
                            : Run<T, V>::Load(data, index, first, count);
  }

  const T* data;
  StridedIndex index;
};

template <typename T>
DenseInput<T> InputOf(const T* data) {
  return {data};
}

template <typename T>
StridedInput<T> InputOf(Strided<T> operand) {
  return {operand.data, operand.index};
}

template <int V, typename F, typename Out, typename... Ins>
__device__ Run<Out, V> Apply(const F& function, const Run<Ins, V>... inputs) {
  Run<Out, V> results;
#pragma unroll
  for (int k = 0; k < V; ++k)
    results.values[k] = Narrow<Out>(function(static_cast<Compute<Ins>>(inputs.values[k])...));
  return results;
}

template <size_t kNumber, typename Input>
struct Numbered {
  Input input;
};

template <typename Numbers, typename F, typename Out, typename... Inputs>
struct MapBody;

// The inputs are bases, as nvcc takes no pack of __grid_constant__ parameters.
template <size_t... K, typename F, typename Out, typename... Inputs>
struct MapBody<std::index_sequence<K...>, F, Out, Inputs...> : Numbered<K, Inputs>... {
  static constexpr int kLength = kRunLength<Out, std::remove_pointer_t<decltype(Inputs::data)>...>;

  __device__ void operator()(int64_t first) const {
    const int count = static_cast<int>(Min(size - first, kLength));
    Apply<kLength, F, Out>(
        function, static_cast<const Numbered<K, Inputs>&>(*this).input.template Load<kLength>(
                      first, count)...)
        .Store(out + first, count);
  }

  F function;
  Out* out;
  int64_t size;
};

template <typename Body>
__global__ void __launch_bounds__(kLoopThreads) MapKernel(const __grid_constant__ Body body) {
  const int64_t first = (int64_t{blockIdx.x} * kLoopThreads + threadIdx.x) * Body::kLength;
  if (first < body.size) body(first);
}

template <typename F, typename Out, typename... Inputs>
void Map(int64_t count, Stream stream, const F& function, Out* out, const Inputs&... inputs) {
  using Body = MapBody<std::index_sequence_for<Inputs...>, F, Out, Inputs...>;
  Launch(MapKernel<Body>, {CeilDiv(count, Body::kLength * kLoopThreads), kLoopThreads}, stream,
         Body{{inputs}..., function, out, count});
}

}  // namespace plo::detail::cuda
