#pragma once

// What the planner hands to the kernel that pools by lines.
//
// A line is a row of windows reduced along D and H, as cells of [column][channel] in scratch
// memory. A batch is a few lines, with padding between them. A result is an element that is
// written.

#include <cstdint>

#include "math/cpu/tiling.h"
#include "math/pooling/problem.h"

namespace plo::detail::cpu {

inline constexpr int kMaxLines = 128;

// The rows or slabs that one result reads.
struct LineSources {
  int first, count;
  int tap;    // The first one's number in its window.
  int start;  // Where tap 0 would be.
  int divisor;
};

struct LineJob {
  int ShortCount(int64_t window) const {
    return short_counts[window < full_windows.begin ? window : window - full_windows.size()];
  }

  PoolingProblem problem;
  // For an average's gradient `w` is turned round: its input is the output's gradient.
  bool backward;
  Axis w;
  int64_t source_rows, source_slabs;
  const LineSources *slabs, *rows;  // By the result's position.
  const double *slab_shares,
      *row_shares;  // For a gradient, by the window. They assume that it is full.
  // Along W: the windows whose divisor has all their taps, and the taps that it has of the others.
  Range full_windows;
  const int* short_counts;

  int columns;  // Of results, in a line at most. A batch has several lines only if they are whole.
  int lines, pitch;
  int cells, results;  // Room for a batch, and for vectors that overhang it.
  int group;           // A wide window is reduced in groups of so many taps; otherwise 1.
  // By result of a batch: the cell of its tap 0. Null if results lie in runs long enough for
  // vectors.
  const int32_t* picks;
  const int32_t* starts;  // By result of a line: the column of its tap 0, from the first one's.
};

// It returns what a QuickForward does.
bool PoolLines(const LineJob& job, const void* source, const PoolingForwardArgs& results,
               const Tile& tile, void* scratch);

}  // namespace plo::detail::cpu
