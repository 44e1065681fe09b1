#include <bit>

#include "math/copy/kernels.h"
#include "math/loops/loops.cuh"

namespace plo::detail::cuda {
namespace {

struct Same {
  template <typename Word>
  __device__ Word operator()(Word value) const {
    return value;
  }
};

// A tile has 2^kAreaBits words, and sides that are powers of two.
template <typename Word>
constexpr int kAreaBits = sizeof(Word) == 8 ? 11 : 12;

struct Tiles {
  int row_bits;
  Divider across, down;
};

// With kSquare the sides are constants, without which small words are bound by the arithmetic.
template <typename Word, bool kSquare>
__global__ void __launch_bounds__(kLoopThreads)
    TransposeKernel(const __grid_constant__ Transposition m, Tiles tiles, const Word* from,
                    Word* to) {
  constexpr int kArea = 1 << kAreaBits<Word>, kEach = kArea / kLoopThreads;
  // Room for the gaps that keep a row's words in different banks.
  __shared__ Word tile[kArea + kArea / 2];
  const int row_bits = kSquare ? kAreaBits<Word> / 2 : tiles.row_bits;
  const int column_bits = kAreaBits<Word> - row_bits;
  const int pitch = (1 << row_bits) + (sizeof(Word) < 4 && row_bits > 3 ? 4 / sizeof(Word) : 1);
  int matrix = static_cast<int>(blockIdx.x);
  const int64_t first_column = int64_t{tiles.across.Take(matrix)} << column_bits;
  const int64_t first_row = int64_t{tiles.down.Take(matrix)} << row_bits;
  const auto rows = static_cast<int>(Min(m.rows - first_row, 1 << row_bits));
  const auto columns = static_cast<int>(Min(m.columns - first_column, 1 << column_bits));
  from += m.from.Locate(matrix).offset + first_column * m.from_pitch + first_row;
  to += m.to.Locate(matrix).offset + first_row * m.to_pitch + first_column;

  // Of a thread's k-th word, the place within a line of 2^bits, and the line.
  const auto thread = static_cast<int>(threadIdx.x);
  const auto within = [&](int k, int bits) {
    return (kSquare ? thread : k * kLoopThreads + thread) & ((1 << bits) - 1);
  };
  const auto line = [&](int k, int bits) { return (k * kLoopThreads >> bits) + (thread >> bits); };
  Word held[kEach];
#pragma unroll
  for (int k = 0; k < kEach; ++k) {
    const int c = line(k, row_bits), r = within(k, row_bits);
    held[k] = r < rows && c < columns ? from[c * m.from_pitch + r] : 0;
  }
#pragma unroll
  for (int k = 0; k < kEach; ++k) tile[line(k, row_bits) * pitch + within(k, row_bits)] = held[k];
  __syncthreads();
#pragma unroll
  for (int k = 0; k < kEach; ++k) {
    const int r = line(k, column_bits), c = within(k, column_bits);
    if (r < rows && c < columns) to[r * m.to_pitch + c] = tile[c * pitch + r];
  }
}

int BitsFor(int64_t size) { return std::bit_width(static_cast<uint64_t>(size - 1)); }

}  // namespace

void Gather(Stream stream, const StridedIndex& index, size_t word, const void* from, void* to) {
  VisitWord(word, [&]<typename Word>() {
    Map(index.count(), stream, Same(), static_cast<Word*>(to),
        StridedInput<Word>{static_cast<const Word*>(from), index});
  });
}

void Transpose(Stream stream, const Transposition& m, size_t word, const void* from, void* to) {
  VisitWord(word, [&]<typename Word>() {
    // Square, unless one side of the matrix is shorter than that. Both have at least 2 words.
    constexpr int kBits = kAreaBits<Word>;
    const int row_bits = std::min(BitsFor(m.rows), kBits - std::min(BitsFor(m.columns), kBits / 2));
    const int64_t across = CeilDiv(m.columns, int64_t{1} << (kBits - row_bits));
    const int64_t down = CeilDiv(m.rows, int64_t{1} << row_bits);
    Launch(row_bits == kBits / 2 ? TransposeKernel<Word, true> : TransposeKernel<Word, false>,
           {m.from.count() * across * down, kLoopThreads}, stream, m,
           Tiles{row_bits, Divider(across), Divider(down)}, static_cast<const Word*>(from),
           static_cast<Word*>(to));
  });
}

}  // namespace plo::detail::cuda
