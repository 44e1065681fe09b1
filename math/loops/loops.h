#pragma once

// Loops that run one body on either device. This folder goes through nvcc when there is one, so a
// functor is a struct with a PLO_HOST_DEVICE operator and a call to one of these.

#include <array>
#include <cstdint>
#include <utility>

#include "math/base/integer.h"
#include "math/cpu/threads.h"
#include "math/loops/axis_view.h"
#include "math/loops/teams.h"

#ifdef __CUDACC__
#include "math/loops/loops.cuh"
#endif

namespace plo::detail {

// Calls body(i) for every i below count. `work` is the elements that one call touches.
template <typename Body>
void ForEach(Target target, int64_t count, const Body& body, int64_t work = 1) {
#ifdef __CUDACC__
  if (target.device == Device::kCUDA) return cuda::ForEachIndex(count, target.stream, body);
#endif
  static_cast<void>(target);
  const int threads = cpu::ThreadsFor(static_cast<double>(count) * static_cast<double>(work));
  cpu::ParallelFor(count, threads, [&body](int64_t begin, int64_t end, int) {
    const Body local = body;  // Which the stores cannot alias.
#pragma omp simd
    for (int64_t i = begin; i < end; ++i) local(i);
  });
}

// Calls body(i, c) for every element i, whose position on the view's axis is c.
template <typename Body>
void ForEachAlong(Target target, AxisView view, const Body& body) {
  if (view.size() == 0) return;
#ifdef __CUDACC__
  if (target.device == Device::kCUDA) return cuda::ForEachAlong(view, target.stream, body);
#endif
  static_cast<void>(target);
  const int threads = cpu::ThreadsFor(static_cast<double>(view.size()));
  cpu::ParallelFor(view.size(), threads, [&body, view](int64_t begin, int64_t end, int) {
    const Body local = body;
    const int64_t run = view.inner == 1 ? view.length : view.inner;
    int64_t c = begin / view.inner % view.length;
    for (int64_t start = begin - begin % run; start < end; start += run) {
      const int64_t first = Max(start, begin), last = Min(start + run, end);
      if (view.inner == 1) {
#pragma omp simd
        for (int64_t i = first; i < last; ++i) local(i, i - start);
      } else {
#pragma omp simd
        for (int64_t i = first; i < last; ++i) local(i, c);
        c = c + 1 == view.length ? 0 : c + 1;
      }
    }
  });
}

template <typename Body>
struct LineByOneThread {
  AxisView view;
  Body body;

  PLO_HOST_DEVICE void operator()(int64_t line) const { body(Alone{}, view.Line(line)); }
};

// Calls body(team, line) for every line along the view's axis. Each member of the team takes the
// positions rank(), rank() + kSize, ..., and Combine gives them all the combination of their
// values.
template <typename Body>
void ForEachLine(Target target, AxisView view, const Body& body) {
#ifdef __CUDACC__
  if (target.device == Device::kCUDA && view.inner == 1 && view.length >= cuda::kWarp) {
    return cuda::ForEachLineByWarp(view, target.stream, body);
  }
#endif
  ForEach(target, view.outer * view.inner, LineByOneThread<Body>{view, body}, 4 * view.length);
}

// Sums of the pieces [split][position][sum], added in order.
template <typename Body>
struct FinishSums {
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
#pragma omp simd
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
#pragma omp simd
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
  const int64_t terms = view.outer * view.inner, splits = view.Splits();
  const int64_t each = CeilDiv(terms, splits), width = view.inner == 1 ? kWidth : 1;
  const int64_t columns = CeilDiv(view.length, width);
  cpu::ForEachIndex(splits * columns, each * Min(width, view.length), [&](int64_t task) {
    const int64_t split = task / columns, first = task % columns * width;
    const int64_t end = Min((split + 1) * each, terms);
    double* sums = pieces + (split * view.length + first) * kSums;
    if (view.inner == 1) return SumRows<kWidth>(body, view.length, split * each, end, first, sums);
    for (int k = 0; k < kSums; ++k) sums[k] = 0;
    for (int64_t j = split * each; j < end;) {
      const int64_t run = Min(view.inner - j % view.inner, end - j);
      const int64_t at = view.Line(j).At(first);
      SumRun(body, at, at + run, first, sums);
      j += run;
    }
  });
}

// For each position c on the view's axis, adds up body.Terms(i, c), an array of Body::kSums,
// over the elements there, and calls body.Finish(c, sums). The order depends on the view alone.
// The workspace has view.SumWorkspace() bytes for every two sums.
template <typename Body>
void SumAcross(Target target, AxisView view, const Body& body, void* workspace) {
  if (view.length == 0) return;
  // One position is one run of memory.
  if (view.length == 1) view = {1, 1, view.size()};
  auto* pieces = static_cast<double*>(workspace);
  if (target.device == Device::kCPU) SumPiecesOnCpu(view, body, pieces);
#ifdef __CUDACC__
  if (target.device == Device::kCUDA) cuda::SumPieces(view, target.stream, body, pieces);
#endif
  ForEach(target, view.length, FinishSums<Body>{body, pieces, view.Splits(), view.length});
}

}  // namespace plo::detail
