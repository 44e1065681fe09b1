#pragma once

#include "math/pooling/cuda/cells.cuh"
#include "math/pooling/cuda/geometry.cuh"

namespace plo::detail::cuda {

// What a block of a sliding or separable kernel works on: part of a few planes, for a few adjacent
// channels.
struct TileShape {
  int64_t planes = 1, rows = 1, columns = 1, lanes = 1;
};

// Four blocks fit an H100's multiprocessor. A plane that then needs no cutting may take more.
inline constexpr int64_t kTileBytes = 54 << 10;

// Shrinks the tile, whose sides stay multiples of `multiple`, until bytes(tile) fits; then adds
// planes until it has about `cells` cells. Nothing if even the smallest is too large.
template <typename F>
std::optional<TileShape> FitTile(TileShape tile, int64_t outer, int64_t multiple, int64_t cells,
                                 const F& bytes) {
  const int64_t height = tile.rows, width = tile.columns;
  const auto piece = [&](int64_t total, int64_t limit) {
    return RoundUp(EvenPiece(total, limit), multiple);
  };
  for (int64_t side = 128 / multiple * multiple;; side -= multiple) {
    if (side < multiple) return std::nullopt;
    tile.rows = piece(height, side);
    tile.columns = piece(width, side);
    const bool whole = tile.rows >= height && tile.columns >= width;
    if (bytes(tile) <= (whole ? kMaxSharedBytes : kTileBytes)) break;
  }
  const int64_t wanted = cells / (tile.rows * tile.columns * tile.lanes);
  tile.planes = Max(Min(Min(wanted, kTileBytes / bytes(tile)), outer), 1);
  return tile;
}

// Threads for a pass over `items`, such that every round is about equally full.
inline int ThreadsForItems(int64_t items, int most) {
  return static_cast<int>(RoundUp(EvenPiece(items, most), kWarp));
}

}  // namespace plo::detail::cuda
