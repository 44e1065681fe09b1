#pragma once

// Boxes as tables. Bilinear samples are separable, so a box is a banded matrix on each axis.

#include "math/sampling/coordinates.h"
#include "math/sampling/regions.h"

namespace plo::detail {

// Which cells each bin reads.
struct BinTables {
  // The weights of adjacent bins overlap by less than this, so bin q keeps that of cell j at
  // j + q * kOverlap.
  static constexpr int kOverlap = 3;

  struct alignas(16) Bin {
    Span cells;
    int64_t weights;  // Where that of cell 0 would be.
  };

  // Takes its memory, and unless that is a rehearsal fills it.
  BinTables(Target target, const RegionProblem& p, const RegionArgs& args, Workspace& workspace);

  PLO_HOST_DEVICE Bin* BinsOf(int64_t box, int axis) const {
    return bins + (box * bins_of_box + (axis == 0 ? 0 : rows_of_bins));
  }

  int64_t bins_of_box, rows_of_bins, weights_of_box;
  int* images;  // -1 for an empty box.
  Bin* bins;
  void* weights;  // In the Compute type of the images.
};

// Which bins read each cell. A line is a row of an image, or a column of all of them.
struct ReaderTables {
  static constexpr int kBoxesOfWord = 64;

  ReaderTables(Target target, const RegionProblem& p, const BinTables& tables,
               Workspace& workspace);

  // Calls visit(box, rows of bins, columns of bins) for each box that reads a cell, in order.
  template <typename F>
  PLO_HOST_DEVICE void ForEachBox(int64_t image, int y, int x, const F& visit) const {
    const int64_t row = image * height + y;
    const Span range = words[row];
    for (int64_t word = range.first; word < range.end(); ++word) {
      const uint64_t* bits = boxes + word * lines;
      for (uint64_t both = bits[row] & bits[rows + x]; both != 0; both &= both - 1) {
        const int64_t box = word * kBoxesOfWord + LowestBit(both);
        const Span* of_box = readers + box * cells_of_box;
        visit(box, of_box[y], of_box[height + x]);
      }
    }
  }

  PLO_HOST_DEVICE static int LowestBit(uint64_t bits) {
#ifdef __CUDA_ARCH__
    return __ffsll(static_cast<int64_t>(bits)) - 1;
#else
    return __builtin_ctzll(bits);
#endif
  }

  int64_t height, cells_of_box, rows, lines, word_count;
  Span* readers;    // [box, H + W]
  uint64_t* boxes;  // [word, line]: a bit for each box that reads the line.
  Span* words;      // For each row, those that are not 0.
};

}  // namespace plo::detail
