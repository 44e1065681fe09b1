#pragma once

// How the GPU's marching kernels cut a problem. This is host arithmetic.
//
// Their results are the outputs and their sources the inputs; for a gradient, the reverse. A cell
// is one position of kCellWidth adjacent channels or, where those do not divide evenly, of as many
// planes.

#include <optional>

#include "math/pooling/problem.h"

namespace plo::detail::cuda {

inline constexpr int kCellWidth = 4;
inline constexpr int kMarchThreads = 256, kCellsPerThread = 4;

inline bool HasCellsOfChannels(const PoolingProblem& p) { return p.inner % kCellWidth == 0; }

// Of a cell in shared memory: as it is loaded, after the pass along W, and after that along H.
struct CellBytes {
  int64_t source, row, plane;
};

struct MarchTile {
  int64_t lines() const { return groups * source_rows; }
  // Odd pitches spread the threads that run across them over the banks.
  int64_t source_pitch() const { return source_columns | 1; }
  int64_t line_pitch() const { return lines() | 1; }

  int64_t source_cells() const { return lines() * source_pitch() * lanes; }
  int64_t row_cells() const { return columns * line_pitch() * lanes; }
  int64_t result_cells() const { return groups * rows * columns * lanes; }

  // With a blank cell of sources, and one of rows.
  int64_t SharedBytes(const CellBytes& bytes) const {
    return RoundUp(source_cells() + 1, 4) * bytes.source + RoundUp(row_cells() + 1, 4) * bytes.row +
           RoundUp(result_cells() * ring, 4) * bytes.plane;
  }

  // A group is what a cell has of the outermost axis; a lane, of the innermost.
  int64_t groups, rows, columns, lanes;
  int64_t source_rows, source_columns;
  int64_t ring;  // The slabs that a result gathers from, at most; 0 without depth.
  // A block marches through so many slabs of results, in every unit_pieces-th set of groups.
  int64_t slabs, unit_pieces;
};

// The cheapest tile that fits, if any does.
std::optional<MarchTile> CutForMarch(const PoolingProblem& p, bool backward, const CellBytes& bytes,
                                     int64_t most_bytes, int64_t resident_blocks);

}  // namespace plo::detail::cuda
