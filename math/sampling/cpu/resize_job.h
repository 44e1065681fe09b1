#pragma once

#include "math/cpu/simd_table.h"
#include "math/sampling/bands.h"

namespace plo::detail::cpu {

// A task makes one tile of one row of the result: some adjacent columns. Tasks are numbered by
// slab, then tile, then row.
struct ResizeJob {
  // How a row is resized along itself.
  enum class Form : uint8_t {
    kPixels,      // Lanes are channels.
    kOneVector,   // Lanes are adjacent results, which for each tap read within one vector,
    kTwoVectors,  // or two.
    kTaps,        // Lanes are taps.
  };

  // A row that a sum reads.
  struct Term {
    int64_t at;
    double weight;
  };

  DType dtype;
  Form form;
  // If not 0, rows are resized along themselves first, and this many are kept: a power of two.
  int kept_rows;
  int columns, tiles;
  std::array<int64_t, 3> from_sizes;
  int64_t inner, from_size;
  int64_t from_run, to_run;  // The lengths of a tile's buffers, with room for vectors to overhang.
  WorkspaceLayout::Part terms, keys, buffers;  // Of a thread's scratch memory.

  Bands bands;
  // For kOneVector and kTwoVectors, for each vector of a row of the result: where it reads; and a
  // vector of its lanes' distances from there, followed by one of weights for each tap.
  const int* starts;
  const void* lanes;

  const void* from;
  void* to;
};

struct ResizeKernel {
  void (*run)(const ResizeJob& job, int64_t begin, int64_t end, void* scratch);
};

PLO_DECLARE_SIMD_TABLE(ResizeKernel)

}  // namespace plo::detail::cpu
