#pragma once

// Sums for each position on a view's axis, in pieces that depend on the view alone. A Body has
// kSums, Terms(i, c), which gives an array of that many, and Finish(c, sums).

#include <array>
#include <bit>
#include <utility>

#include "math/cpu/threads.h"
#include "math/cpu/widest.h"
#include "math/loops/teams.h"

#ifdef __CUDACC__
#include "math/cuda/launch.cuh"
#endif

namespace plo::detail {

// The sums go in this many pieces, which keeps many threads busy.
inline int64_t SplitsOf(AxisView view) {
  const int64_t side_by_side = view.inner == 1 ? Max(Min(view.length, 32), 1) : 1;
  const int64_t most = Min(Max(2048 * side_by_side / Max(view.length, 1), 1), 512);
  return Max(Min(view.outer * view.inner / (4096 / side_by_side), most), 1);
}

// One position is one run of memory.
inline AxisView ForSumming(AxisView view) {
  return view.length == 1 ? AxisView{1, 1, view.size()} : view;
}

inline int64_t PiecesOfSums(AxisView view, int sums) {
  return SplitsOf(ForSumming(view)) * view.length * sums;
}

// Sums of the pieces [split][position][sum], added in order.
template <typename Body>
struct FinishSums {
  using IsScalar = void;

  Body body;
  const double* pieces;
  int64_t splits, length;

  PLO_HOST_DEVICE void operator()(int64_t c) const {
    std::array<double, Body::kSums> sums{};
    for (int64_t split = 0; split < splits; ++split) {
      for (int k = 0; k < Body::kSums; ++k) {
        sums[k] += pieces[(split * length + c) * Body::kSums + k];
      }
    }
    body.Finish(c, sums);
  }
};

// Adds element i's terms to one column of sums. A loop over them would keep its caller's scalar.
template <typename Body, typename Sum, int kSums, int kColumns>
[[gnu::always_inline]] inline void AddTerms(const Body& body, int64_t i, int64_t c,
                                            Sum (&sums)[kSums][kColumns], int64_t column) {
  const auto terms = body.Terms(i, c);
  [&]<int... K>(std::integer_sequence<int, K...>) {
    ((sums[K][column] += terms[K]), ...);
  }(std::make_integer_sequence<int, kSums>());
}

// Adds the terms of the elements [begin, end), all at position c, in short chains.
template <typename Body>
void SumRun(const Body& body, int64_t begin, int64_t end, int64_t c, double* sums) {
  constexpr int kChains = 8, kStretch = 16 * kChains;
  using Term = typename decltype(body.Terms(0, 0))::value_type;
  while (end - begin >= kChains) {
    Term chains[Body::kSums][kChains] = {};
    for (const int64_t stop = Min(begin + kStretch, end); begin + kChains <= stop;
         begin += kChains) {
      PLO_SIMD
      for (int j = 0; j < kChains; ++j) AddTerms(body, begin + j, c, chains, j);
    }
    for (int k = 0; k < Body::kSums; ++k) {
      for (const Term chain : chains[k]) sums[k] += chain;
    }
  }
  for (; begin < end; ++begin) {
    for (int k = 0; k < Body::kSums; ++k) sums[k] += body.Terms(begin, c)[k];
  }
}

// Sums the rows [begin, end) of a view whose positions are adjacent, at up to kWidth of them.
template <int kWidth, typename Body>
void SumRows(const Body body, int64_t length, int64_t begin, int64_t end, int64_t first,
             double* sums) {
  const int64_t width = Min(kWidth, length - first);
  double columns[Body::kSums][kWidth] = {};
  for (int64_t row = begin; row < end; ++row) {
    PLO_SIMD
    for (int64_t j = 0; j < width; ++j)
      AddTerms(body, row * length + first + j, first + j, columns, j);
  }
  for (int64_t j = 0; j < width; ++j) {
    for (int k = 0; k < Body::kSums; ++k) sums[j * Body::kSums + k] = columns[k][j];
  }
}

template <typename Body>
void SumPiecesOnCpu(AxisView view, const Body& body, double* pieces) {
  constexpr int kSums = Body::kSums, kWidth = 256;
  const int64_t terms = view.outer * view.inner, splits = SplitsOf(view);
  const int64_t each = CeilDiv(terms, splits), width = view.inner == 1 ? kWidth : 1;
  const int64_t columns = CeilDiv(view.length, width);
  cpu::ForEachIndex(splits * columns, each * Min(width, view.length), [&](int64_t task) {
    const int64_t split = task / columns, first = task % columns * width;
    const int64_t end = Min((split + 1) * each, terms);
    double* sums = pieces + (split * view.length + first) * kSums;
    if (view.inner == 1) {
      return SumRows<kWidth>(body, view.length, split * each, end, first, sums);
    }
    for (int k = 0; k < kSums; ++k) sums[k] = 0;
    for (int64_t j = split * each; j < end;) {
      const int64_t run = Min(view.inner - j % view.inner, end - j);
      const int64_t at = view.At(j, first);
      SumRun(body, at, at + run, first, sums);
      j += run;
    }
  });
}

#ifdef __CUDACC__
namespace cuda {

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
      const auto terms = body.Terms(view.At(Min(line + j * workers, end - 1), c), c);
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
  Launch(SumPiecesKernel<Body>, {CeilDiv(view.length, lanes) * SplitsOf(view), kLoopThreads},
         stream, view, lanes, SplitsOf(view), body, pieces);
}

}  // namespace cuda
#endif

}  // namespace plo::detail
