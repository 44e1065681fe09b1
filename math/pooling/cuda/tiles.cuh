#pragma once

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

// States in shared memory, in pieces of at most 16 bytes, each piece in an array of its own so that
// neighbouring threads use neighbouring banks.
template <typename State>
class SharedStates {
  using Piece = std::conditional_t<sizeof(State) == 4, uint32_t,
                                   std::conditional_t<sizeof(State) == 8, uint2, uint4>>;
  static constexpr int kPieces = sizeof(State) / sizeof(Piece);
  struct Pieces {
    Piece piece[kPieces];
  };

 public:
  __device__ SharedStates(void* memory, int count)
      : pieces_(static_cast<Piece*>(memory)), count_(count) {}

  __device__ void Set(int cell, const State& state) const {
    const auto pieces = BitCast<Pieces>(state);
#pragma unroll
    for (int i = 0; i < kPieces; ++i) pieces_[i * count_ + cell] = pieces.piece[i];
  }

  __device__ State Get(int cell) const {
    Pieces pieces;
#pragma unroll
    for (int i = 0; i < kPieces; ++i) pieces.piece[i] = pieces_[i * count_ + cell];
    return BitCast<State>(pieces);
  }

 private:
  Piece* pieces_;
  int count_;
};

// Threads for a pass over `items`, such that every round is about equally full.
inline int ThreadsForItems(int64_t items, int most) {
  return static_cast<int>(RoundUp(EvenPiece(items, most), kWarp));
}

}  // namespace plo::detail::cuda
