#pragma once

// The GPU's side of math/loops/loops.h.

#include <array>
#include <bit>

#include "math/base/float16.h"
#include "math/cuda/launch.cuh"
#include "math/loops/axis_view.h"

namespace plo::detail::cuda {

inline constexpr int kLoopThreads = 256;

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

struct WarpTeam {
  static constexpr int kSize = kWarp;

  __device__ int rank() const { return static_cast<int>(threadIdx.x) % kWarp; }

  template <typename T, typename F>
  __device__ T Combine(T value, F combine) const {
    for (int distance = kWarp / 2; distance > 0; distance /= 2) {
      auto words = BitCast<std::array<uint32_t, sizeof(T) / 4>>(value);
      for (uint32_t& word : words) word = __shfl_xor_sync(~0U, word, distance);
      value = combine(value, BitCast<T>(words));
    }
    return value;
  }
};

template <typename Body>
struct LineByWarp {
  AxisView view;
  Body body;

  __device__ void operator()(int64_t thread) const { body(WarpTeam{}, view.Line(thread / kWarp)); }
};

template <typename Body>
void ForEachLineByWarp(AxisView view, Stream stream, const Body& body) {
  ForEachIndex(view.outer * view.inner * kWarp, stream, LineByWarp<Body>{view, body});
}

// A block takes `lanes` adjacent positions in one split of the lines.
template <typename Body>
__global__ void __launch_bounds__(kLoopThreads)
    SumPiecesKernel(AxisView view, int lanes, int64_t splits, const __grid_constant__ Body body,
                    double* pieces) {
  constexpr int kSums = Body::kSums, kBatch = 8;
  __shared__ double sums[kSums][kLoopThreads];
  const int thread = static_cast<int>(threadIdx.x), workers = kLoopThreads / lanes;
  const int64_t columns = gridDim.x / splits, split = blockIdx.x / columns;
  const int64_t c = blockIdx.x % columns * lanes + thread % lanes;
  const int64_t lines = view.outer * view.inner, each = CeilDiv(lines, splits);
  const int64_t end = c < view.length ? Min((split + 1) * each, lines) : 0;
  std::array<double, kSums> total{};
  for (int64_t line = split * each + thread / lanes; line < end; line += kBatch * workers) {
    decltype(body.Terms(0, 0)) batch{};
#pragma unroll
    for (int j = 0; j < kBatch; ++j) {
      // Loads that do not depend on a branch can all be under way at once.
      const auto terms = body.Terms(view.Line(Min(line + j * workers, end - 1)).At(c), c);
      for (int k = 0; k < kSums; ++k) batch[k] += line + j * workers < end ? terms[k] : 0;
    }
    for (int k = 0; k < kSums; ++k) total[k] += batch[k];
  }
  for (int k = 0; k < kSums; ++k) sums[k][thread] = total[k];
  for (int half = kLoopThreads / 2; half >= lanes; half /= 2) {
    __syncthreads();
    for (int k = 0; k < kSums && thread < half; ++k) sums[k][thread] += sums[k][thread + half];
  }
  if (thread >= lanes || c >= view.length) return;
  for (int k = 0; k < kSums; ++k) pieces[(split * view.length + c) * kSums + k] = sums[k][thread];
}

template <typename Body>
void SumPieces(AxisView view, Stream stream, const Body& body, double* pieces) {
  const auto lanes =
      static_cast<int>(view.inner == 1 ? std::bit_ceil<uint32_t>(Min(view.length, kWarp)) : 1);
  Launch(SumPiecesKernel<Body>, {CeilDiv(view.length, lanes) * view.Splits(), kLoopThreads}, stream,
         view, lanes, view.Splits(), body, pieces);
}

}  // namespace plo::detail::cuda
