#pragma once

// What the planner, compiled for the baseline, hands to the kernels of one instruction set.

#include <cstdint>

#include "math/pooling_problem.h"

namespace plo::detail::cpu {

// A box of the tensor that a kernel writes.
struct Tile {
  Range outer, d, h, w, inner;
};

// Cuts [outer, D, H, W, inner] into tiles, which are the threads' tasks.
struct Tiling {
  struct Cut {
    int64_t total = 1;
    int64_t piece = 1;

    int64_t count() const { return (total + piece - 1) / piece; }

    // Takes this axis's digit off a task's number.
    Range Take(int64_t& task) const {
      const int64_t begin = task % count() * piece;
      task /= count();
      return {begin, Min(begin + piece, total)};
    }
  };

  int64_t count() const {
    return outer.count() * d.count() * h.count() * w.count() * inner.count();
  }

  Tile operator[](int64_t task) const {
    Tile tile;
    tile.inner = inner.Take(task);
    tile.w = w.Take(task);
    tile.h = h.Take(task);
    tile.d = d.Take(task);
    tile.outer = outer.Take(task);
    return tile;
  }

  Cut outer, d, h, w, inner;
};

inline constexpr int64_t kMaxTileColumns = 512;
inline constexpr int kMaxStripRows = 64, kMaxStripInputRows = 160, kMaxStripWidth = 32;
// Windows with more taps are halved until they fit, so that sums stay accurate.
inline constexpr int64_t kMaxTapsInARun = 1024;

// What a vector's lanes hold.
enum class Lanes : uint8_t {
  kChannels,  // Adjacent channels of one output position.
  kColumns,   // Adjacent outputs of one row.
  kTaps,      // Adjacent taps of one window.
};

struct ForwardJob {
  PoolingProblem problem;
  Lanes lanes = Lanes::kChannels;
  // Separable pooling reduces each input row along W once, into a ring of cached_depth slabs of
  // cached_rows rows in the scratch memory. Zero to reduce every window directly.
  int64_t cached_depth = 0;
  int64_t cached_rows = 0;
  // The output rows of a strip, and how many elements ahead it prefetches.
  int64_t strip_rows = 0;
  int64_t prefetch_distance = 0;
};

struct BackwardJob {
  PoolingProblem problem;
  // For offsets that are tap numbers: the distance in elements from a window's start to each tap,
  // and one more entry, far out of range, for "no winner".
  const int64_t* tap_distances = nullptr;
};

struct VectorKernels {
  void (*strips)(const ForwardJob&, const PoolingForwardArgs&, const Tile&, void* scratch);
  void (*forward)(const ForwardJob&, const PoolingForwardArgs&, const Tile&, void* scratch);
  void (*scatter)(const BackwardJob&, const PoolingBackwardArgs&, const Tile&, void* scratch);
  void (*spread)(const BackwardJob&, const PoolingBackwardArgs&, const Tile&, void* scratch);
};

}  // namespace plo::detail::cpu

// Each is the only symbol that its instruction set's library exports.
extern "C" const plo::detail::cpu::VectorKernels plo_kernels_baseline, plo_kernels_avx2,
    plo_kernels_avx512;
