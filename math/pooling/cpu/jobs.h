#pragma once

// What the planner, compiled for the baseline, hands to the kernels of one instruction set.

#include <cstdint>

#include "math/cpu/tiling.h"
#include "math/pooling/problem.h"

namespace plo::detail::cpu {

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

}  // namespace plo::detail::cpu
