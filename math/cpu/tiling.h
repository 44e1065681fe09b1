#pragma once

#include <cstdint>

#include "math/window/axis.h"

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

}  // namespace plo::detail::cpu
