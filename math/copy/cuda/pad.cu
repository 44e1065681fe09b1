#include <cstring>

#include "math/copy/kernels.h"
#include "math/loops/loops.cuh"

namespace plo::detail::cuda {
namespace {

// A thread writes 16 bytes, which may reach into later rows.
template <typename Word>
struct PadBody {
  static constexpr int kLength = kRunLength<Word>;
  using Words = Run<Word, kLength>;

  __device__ void operator()(int64_t thread) const {
    const int64_t first = thread * kLength, width = p.padded_width();
    const auto count = static_cast<int>(Min(p.padded_rows() * width - first, kLength));
    int64_t row = Quotient(first, width), column = first - row * width, start = p.SourceOfRow(row);
    const int64_t inside = column - p.along().first * p.cell();
    if (start >= 0 && p.along().step == 1 && inside >= 0 && inside + count <= p.width() &&
        column + count <= width) {
      return Words::Load(x + start + inside, count).Store(padded + first, count);
    }
#pragma unroll 2
    for (int k = 0; k < count; ++k, ++column) {
      if (column == width) {
        column = 0;
        start = p.SourceOfRow(++row);
      }
      const int64_t source = start < 0 ? -1 : p.SourceInRow(column);
      padded[first + k] = source < 0 ? constant : __ldg(x + start + source);
    }
  }

  Padding p;
  Word constant;
  const Word* x;
  Word* padded;
};

// A thread makes up to 16 bytes of one row.
template <typename T>
struct SumBody {
  static constexpr int kLength = kRunLength<T>;
  using Values = Run<T, kLength>;

  __device__ void operator()(int64_t thread) const {
    const int64_t row = Quotient(thread, runs), column = (thread - row * runs) * kLength;
    const auto count = static_cast<int>(Min(p.width() - column, kLength));
    const int64_t shift = p.along().first * p.cell();
    Padding::RowCopy copy = p.CopyOfRow(row, 0);
    T* to = x + row * p.width() + column;
    const bool is_lone = column >= p.lone_begin() && column + count <= p.lone_end();
    if (copy.copies == 1 && is_lone)
      return Values::Load(padded + copy.start + shift + column, count).Store(to, count);
    double sums[kLength] = {};
    for (int64_t number = 1;; copy = p.CopyOfRow(row, number++)) {
      const T* from = padded + copy.start;
      const Values own = Values::Load(from + shift + column, count);
#pragma unroll
      for (int k = 0; k < kLength; ++k) {
        const int64_t j = column + k;
        const bool is_alone = k >= count || (j >= p.lone_begin() && j < p.lone_end());
        sums[k] += is_alone ? static_cast<Compute<T>>(own.values[k]) : p.SumInRow(from, j);
      }
      if (number == copy.copies) break;
    }
    Values results;
#pragma unroll
    for (int k = 0; k < kLength; ++k) results.values[k] = Narrow<T>(sums[k]);
    results.Store(to, count);
  }

  Padding p;
  int64_t runs;  // In a row.
  const T* padded;
  T* x;
};

}  // namespace

void Pad(Stream stream, const Padding& padding, size_t word, const void* constant, const void* x,
         void* padded) {
  VisitWord(word, [&]<typename Word>() {
    PadBody<Word> body{padding, 0, static_cast<const Word*>(x), static_cast<Word*>(padded)};
    memcpy(&body.constant, constant, sizeof(Word));
    ForEachIndex(CeilDiv(padding.padded_rows() * padding.padded_width(), body.kLength), stream,
                 body);
  });
}

void SumPadded(Stream stream, const Padding& padding, DType dtype, const void* padded, void* x) {
  Floats::Visit(dtype, [&]<typename T>() {
    const int64_t runs = CeilDiv(padding.width(), SumBody<T>::kLength);
    ForEachIndex(padding.rows() * runs, stream,
                 SumBody<T>{padding, runs, static_cast<const T*>(padded), static_cast<T*>(x)});
  });
}

}  // namespace plo::detail::cuda
