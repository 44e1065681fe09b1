// Transposes on the CPU, a tile at a time. Memory is touched only in whole runs, as pitches that
// are powers of two would put all of a column in one set of the cache.

#include <bit>
#include <cstring>

#include "math/copy/kernels.h"
#include "math/cpu/simd.h"
#include "math/cpu/threads.h"

namespace plo::detail::cpu {
namespace {

constexpr int64_t kTileBytes = 16 << 10, kSide = 64;

// The lanes of a and b in turn, from that one on.
template <int kFirst, typename V>
PLO_INLINE V Interleave(V a, V b) {
  return [&]<int... I>(std::integer_sequence<int, I...>) {
    return __builtin_shufflevector(a, b, (kFirst + I / 2 + I % 2 * kLengthOf<V>)...);
  }(std::make_integer_sequence<int, kLengthOf<V>>());
}

template <typename Word>
inline constexpr int kBlock = 16 / sizeof(Word);

// Each round of interleaving moves one bit from the vector's number to the lane's.
template <typename Word>
PLO_INLINE void TransposeBlock(const Word* from, int64_t from_pitch, Word* to, int64_t to_pitch) {
  constexpr int kCount = kBlock<Word>;
  using V = Vector<Word, kCount>;
  V now[kCount], next[kCount];
  Unrolled<kCount>([&](int i) PLO_LAMBDA { now[i] = LoadBits<V>(from + i * from_pitch); });
  Unrolled<std::countr_zero(unsigned{kCount})>([&](int /*round*/) PLO_LAMBDA {
    Unrolled<kCount / 2>([&](int i) PLO_LAMBDA {
      next[2 * i] = Interleave<0>(now[i], now[i + kCount / 2]);
      next[2 * i + 1] = Interleave<kCount / 2>(now[i], now[i + kCount / 2]);
    });
    Unrolled<kCount>([&](int i) PLO_LAMBDA { now[i] = next[i]; });
  });
  Unrolled<kCount>([&](int i) PLO_LAMBDA { memcpy(to + i * to_pitch, &now[i], sizeof(V)); });
}

template <typename Word>
void TransposeTile(int64_t rows, int64_t columns, const Word* from, int64_t from_pitch, Word* to,
                   int64_t to_pitch) {
  constexpr int kCount = kBlock<Word>;
  if (rows < kCount) {
    for (int64_t r = 0; r < rows; ++r) {
      for (int64_t c = 0; c < columns; ++c) to[r * to_pitch + c] = from[c * from_pitch + r];
    }
    return;
  }
  if (columns < kCount) {
    for (int64_t c = 0; c < columns; ++c) {
      for (int64_t r = 0; r < rows; ++r) to[r * to_pitch + c] = from[c * from_pitch + r];
    }
    return;
  }
  alignas(64) Word tile[kTileBytes / sizeof(Word)];
  if (from_pitch > rows) {
    for (int64_t c = 0; c < columns; ++c)
      memcpy(tile + c * rows, from + c * from_pitch, rows * sizeof(Word));
    from = tile;
    from_pitch = rows;
  }
  // The last block of each side overlaps the one before it.
  for (int64_t row = 0; row < rows; row += kCount) {
    for (int64_t column = 0; column < columns; column += kCount) {
      const int64_t r = Min(row, rows - kCount), c = Min(column, columns - kCount);
      TransposeBlock(from + c * from_pitch + r, from_pitch, to + r * to_pitch + c, to_pitch);
    }
  }
}

}  // namespace

void Transpose(const Transposition& m, size_t word, const void* from, void* to) {
  const auto area = static_cast<int64_t>(kTileBytes / word);
  const int64_t columns = EvenPiece(m.columns, Max(kSide, area / m.rows));
  const int64_t rows = EvenPiece(m.rows, area / columns);
  const int64_t across = CeilDiv(m.columns, columns), tiles = CeilDiv(m.rows, rows) * across;
  VisitWord(word, [&]<typename Word>() {
    ForEachIndex(m.from.count() * tiles, rows * columns, [&](int64_t task) {
      const int64_t matrix = Quotient(task, tiles), tile = task - matrix * tiles;
      const int64_t band = Quotient(tile, across);
      const int64_t r = band * rows, c = (tile - band * across) * columns;
      TransposeTile(
          Min(rows, m.rows - r), Min(columns, m.columns - c),
          static_cast<const Word*>(from) + m.from.Locate(matrix).offset + c * m.from_pitch + r,
          m.from_pitch, static_cast<Word*>(to) + m.to.Locate(matrix).offset + r * m.to_pitch + c,
          m.to_pitch);
    });
  });
}

}  // namespace plo::detail::cpu
