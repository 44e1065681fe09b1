#pragma once

// What the planner hands to the quick pooling kernels. They take maxima and averages of float32 and
// the 16-bit types, over windows that are never empty.

#include <cstdint>

#include "math/cpu/tiling.h"
#include "math/pooling/problem.h"

namespace plo::detail::cpu {

inline constexpr int kMaxWindowRows = 256, kMaxBlockRows = 16;
// For a gradient: the windows that read one position, and all those of a tile's columns.
// Of a channels-last image that is pooled as one run.
inline constexpr int kMaxRunChannels = 32;
inline constexpr int kMaxGatheredWindows = 64, kMaxColumnReadings = 2048;
// For a gradient by rows: a tile's size, a window's span along W, and the rows of windows that read
// one row.
inline constexpr int kMaxGatheredRows = 128, kMaxGatheredColumns = 4096, kMaxGatheredSpan = 32,
                     kMaxRowReaders = 12;

struct QuickJob {
  PoolingProblem problem;
  int chunk_taps = 0;  // Zero to take each window whole.
  bool prefetches = true;
};

// When tensors hold only a band of one sample: the positions at which they start.
struct Shifts {
  int64_t input = 0, output = 0;
};

// A band of some planes, and the same as pixels of `width` channels, a multiple of the vector.
// The pixels' memory has room for a multiple of the vector of them.
struct Turn {
  int64_t first;  // The band's first element in the first plane.
  int64_t planes, plane_size, positions, width;
};

// The scratch memory of the sliding kernel, for a tile of so many columns and channels.
struct SlidingShape {
  SlidingShape(const PoolingProblem& p, int64_t columns, int64_t channels, int64_t lanes)
      : packed(channels == p.inner),
        unit(packed ? channels : RoundUp(channels, lanes)),
        runs(packed ? 1 : columns),
        run_length(packed ? columns * channels : channels),
        vectors(runs * CeilDiv(run_length, lanes)),
        line(RoundUp((columns + p.w.ksize - 1) * unit, lanes) + 3 * lanes),
        bytes((2 * line + vectors * lanes * (1 + (p.h.ksize + 1) * (p.wants_index() ? 2 : 1))) *
              4) {}

  bool packed;                        // It has all the channels, so a row is one run of memory.
  int64_t unit;                       // Cells per column.
  int64_t runs, run_length, vectors;  // Of an output row.
  int64_t line;                       // Cells in a padded input row.
  int64_t bytes;
};

// A forward kernel returns false if it may have met a NaN or a window of -inf. Its results are
// right all the same for every window that holds neither value.
using QuickForward = bool (*)(const QuickJob&, const PoolingForwardArgs&, const Tile&, Shifts,
                              void* scratch);
using QuickBackward = void (*)(const PoolingProblem&, const PoolingBackwardArgs&, const Tile&,
                               Shifts);

}  // namespace plo::detail::cpu
