#pragma once

// Which kernel pools fastest on a GPU. This is host arithmetic, which builds and is tested without
// CUDA.

#include <array>

#include "math/pooling/problem.h"

namespace plo::detail::cuda {

struct GpuInfo {
  int64_t multiprocessors;
};

// A window for which the direct kernels have code of their own, which no other kernel then beats.
struct UnrolledWindow {
  bool FitsForward(const PoolingProblem& p) const {
    return p.h.IsClampable() && p.w.IsClampable() && p.h.ksize == height && p.h.stride == stride &&
           p.w.ksize == width;
  }
  // For a gradient, `width` is the most windows that cover a column.
  bool FitsBackward(const PoolingProblem& p) const {
    return p.h.IsPlain() && p.w.IsPlain() && p.h.ksize == height && p.h.stride == stride &&
           CeilDiv(p.w.ksize, p.w.stride) <= width;
  }

  int height, stride, width;
  int rows, rows_of_vectors;  // That a thread makes, of one channel or of 16 bytes of them.
};

inline constexpr std::array<UnrolledWindow, 4>
    kUnrolledForward = {{{2, 2, 2, 4, 2}, {3, 2, 3, 4, 2}, {3, 1, 3, 7, 4}, {5, 1, 5, 5, 4}}},
    kUnrolledBackward = {{{1, 1, 1, 8, 4}, {2, 2, 1, 8, 4}, {3, 2, 2, 8, 4}, {3, 1, 3, 7, 4}}};

// The planes that a thread of the separable kernels does at once.
inline constexpr int kPlanes = 4;

// Whether threads can own 16 bytes of channels each.
inline bool HasWholeVectors(const PoolingProblem& p) { return p.inner * SizeOf(p.dtype) % 16 == 0; }

// Each gives the reason why a later kernel of the table is faster for the problem, or null.
using Objection = const char*(const PoolingProblem&, const GpuInfo&);
Objection ToSlidingForward, ToSeparableForward, ToSplitWindow, ToSlidingBackward,
    ToSeparableBackward, ToMarchingForward, ToMarchingBackward, ToScattering, ToRowsFirst;

// The threads that share a window in the kernel split_window: 2^lane_bits take adjacent channels,
// and 2^split_bits split the taps of each of its parts.
struct WindowSplit {
  int lane_bits, split_bits;
  int64_t parts = 1;
};

WindowSplit SplitWindows(const PoolingProblem& p, const GpuInfo& gpu);

WindowSplit SplitWindowsOfDoubles(const PoolingProblem& p, const GpuInfo& gpu);

// How many tiles a separable kernel aims for.
int64_t SeparableTileCount(const GpuInfo& gpu);

}  // namespace plo::detail::cuda
