#include <cstring>

#include "math/copy/cuda/near_padding.cuh"
#include "math/copy/kernels.h"
#include "math/loops/loops.cuh"

namespace plo::detail::cuda {
namespace {

// A thread writes 16 bytes, which may reach into later rows.
template <typename Word>
struct NearPadBody {
  static constexpr int kLength = kRunLength<Word>;
  using Words = Run<Word, kLength>;

  __device__ void operator()(int64_t thread) const {
    const int first = static_cast<int>(thread) * kLength, count = min(size - first, kLength);
    const NearAxis& a = p.axes[0];
    int row = first, column = by_width.Take(row), start = p.SourceOfRow(row);
    if (p.cell % kLength == 0) {
      const int position = p.by_cell.Divide(column), source = a.Source(position);
      if ((start | source) >= 0)
        return Words::Load(x + (start + column + (source - position) * p.cell), count)
            .Store(padded + first, count);
    }
    // The next row's start serves every element, unless rows are shorter than a run.
    int next = p.SourceOfRow(min(row + 1, last_row));
    Words words;
#pragma unroll
    for (int k = 0; k < kLength; ++k, ++column) {
      if (column == by_width.divisor()) {
        column = 0;
        start = next;
        if (by_width.divisor() < kLength) next = NextButOne(row++);
      }
      const int position = p.PositionOf(column), source = a.Source(position);
      words.values[k] =
          (start | source) < 0 ? constant : x[start + column + (source - position) * p.cell];
    }
    words.Store(padded + first, count);
  }

  __device__ __noinline__ int NextButOne(int row) const {
    return p.SourceOfRow(min(row + 2, last_row));
  }

  NearPadding p;
  Divider by_width;
  int size, last_row;
  Word constant;
  const Word* x;
  Word* padded;
};

// A thread makes up to 16 bytes of one row.
template <typename T>
struct NearSumBody {
  static constexpr int kLength = kRunLength<T>;
  using Values = Run<T, kLength>;

  __device__ void operator()(int64_t thread) const {
    const NearAxis& a = p.axes[0];
    int row = static_cast<int>(thread), copies = 1;
    const int column = by_runs.Take(row) * kLength, width = a.size * p.cell;
    const int count = min(width - column, kLength);
    const bool is_lone = column >= lone_begin && column + count <= lone_end;
    Compute<T> sums[kLength] = {};
#pragma unroll 1
    for (int number = 0; number < copies; ++number) {
      const T* from = padded + (p.CopyOfRow(row, number, copies) + column);
      const Values own = Values::Load(from + a.before * p.cell, count);
#pragma unroll
      for (int k = 0; k < kLength; ++k) sums[k] += own.values[k];
      if (is_lone) continue;
#pragma unroll
      for (int k = 0; k < kLength; ++k) {
        const int i = p.PositionOf(column + k), first = a.CopiesOn(0, i);
        const int extra = k < count ? first + a.CopiesOn(1, i) : 0;
#pragma unroll 1
        for (int n = 0; n < extra; ++n) {
          const int position =
              n < first ? a.FirstCopyOn(0, i) + n : a.FirstCopyOn(1, i) + n - first;
          sums[k] += from[k + (position - i) * p.cell];
        }
      }
    }
    Values results;
#pragma unroll
    for (int k = 0; k < kLength; ++k) results.values[k] = Narrow<T>(sums[k]);
    results.Store(x + (row * width + column), count);
  }

  NearPadding p;
  Divider by_runs;  // Of a row.
  int lone_begin, lone_end;
  const T* padded;
  T* x;
};

// Where the outermost axis is not padded and the innermost is, a thread takes one position in
// several planes, which share the work of finding its source or its copies.
struct PlaneGroups {
  static std::optional<PlaneGroups> Of(const NearPadding& p, int planes_of_thread) {
    const NearAxis& outer = p.axes[p.rank - 1];
    if (p.cell != 1 || p.rank < 2 || outer.padded != outer.size || outer.size < planes_of_thread)
      return std::nullopt;
    int plane = 1, padded_plane = 1;
    for (int level = 0; level + 1 < p.rank; ++level) {
      plane *= p.axes[level].size;
      padded_plane *= p.axes[level].padded;
    }
    if (plane < kWarp) return std::nullopt;
    return PlaneGroups{Divider(plane), Divider(padded_plane), outer.size,
                       static_cast<int>(CeilDiv(outer.size, planes_of_thread))};
  }

  Divider plane, padded_plane;
  int planes, groups;
};

template <typename Word>
constexpr int kPlanesOfThread = sizeof(Word) < 4 ? 16 : 8;

template <typename Word>
struct PlanesPadBody {
  static constexpr int kPlanes = kPlanesOfThread<Word>;

  __device__ void operator()(int64_t thread) const {
    int group = static_cast<int>(thread);
    const int position = g.padded_plane.Take(group), count = g.planes - group * kPlanes;
    int row = position;
    const int column = p.axes[0].Source(p.axes[0].by_padded.Take(row)), start = p.SourceOfRow(row);
    const bool is_copy = (start | column) >= 0;
    const Word* from = x + (group * kPlanes * g.plane.divisor() + start + column);
    Word* to = padded + (group * kPlanes * g.padded_plane.divisor() + position);
    Word words[kPlanes];
#pragma unroll
    for (int k = 0; k < kPlanes; ++k)
      words[k] = is_copy && k < count ? from[k * g.plane.divisor()] : constant;
#pragma unroll
    for (int k = 0; k < kPlanes; ++k) {
      if (k < count) to[k * g.padded_plane.divisor()] = words[k];
    }
  }

  NearPadding p;
  PlaneGroups g;
  Word constant;
  const Word* x;
  Word* padded;
};

template <typename T>
struct PlanesSumBody {
  static constexpr int kPlanes = kPlanesOfThread<T>;

  __device__ void operator()(int64_t thread) const {
    const NearAxis& a = p.axes[0];
    int group = static_cast<int>(thread), copies = 1;
    const int position = g.plane.Take(group), count = g.planes - group * kPlanes;
    int row = position;
    const int i = a.by_size.Take(row), first = a.CopiesOn(0, i), extra = first + a.CopiesOn(1, i);
    Compute<T> sums[kPlanes] = {};
#pragma unroll 1
    for (int number = 0; number < copies; ++number) {
      const int start =
          group * kPlanes * g.padded_plane.divisor() + p.CopyOfRow(row, number, copies);
      const auto load = [&](int n, T* values) {
        const int column = n < 0       ? a.before + i
                           : n < first ? a.FirstCopyOn(0, i) + n
                                       : a.FirstCopyOn(1, i) + n - first;
        const T* from = padded + (start + column);
#pragma unroll
        for (int k = 0; k < kPlanes; ++k)
          values[k] = from[min(k, count - 1) * g.padded_plane.divisor()];
      };
      // Most warps have a thread at a border, so two copies are on their way at once.
#pragma unroll 1
      for (int n = -1; n < extra; n += 2) {
        T values[kPlanes], next[kPlanes] = {};
        load(n, values);
        if (n + 1 < extra) load(n + 1, next);
#pragma unroll
        for (int k = 0; k < kPlanes; ++k) sums[k] = sums[k] + values[k] + next[k];
      }
    }
    T* to = x + (group * kPlanes * g.plane.divisor() + position);
#pragma unroll
    for (int k = 0; k < kPlanes; ++k) {
      if (k < count) to[k * g.plane.divisor()] = Narrow<T>(sums[k]);
    }
  }

  NearPadding p;
  PlaneGroups g;
  const T* padded;
  T* x;
};

// These two take every case, a thread to an element.
template <typename Word>
struct PadBody {
  __device__ void operator()(int64_t i, int64_t row) const {
    const int64_t start = p.SourceOfRow(row);
    const int64_t source = start < 0 ? -1 : p.SourceInRow(i - row * p.padded_width());
    padded[i] = source < 0 ? constant : x[start + source];
  }

  Padding p;
  Word constant;
  const Word* x;
  Word* padded;
};

template <typename T>
struct SumBody {
  __device__ void operator()(int64_t i, int64_t row) const {
    const int64_t column = i - row * p.width();
    double sum = 0;
    for (int64_t number = 0, copies = 1; number < copies; ++number) {
      const Padding::RowCopy copy = p.CopyOfRow(row, number);
      copies = copy.copies;
      p.ForEachCopyInRow(Quotient(column, p.cell()),
                         [&](int64_t distance) { sum += padded[copy.start + column + distance]; });
    }
    x[i] = Narrow<T>(sum);
  }

  Padding p;
  const T* padded;
  T* x;
};

}  // namespace

void Pad(Stream stream, const Padding& p, size_t word, const void* constant, const void* x,
         void* padded) {
  const std::optional<NearPadding> near = NearPadding::Of(p);
  VisitWord(word, [&]<typename Word>() {
    PadBody<Word> any{p, 0, static_cast<const Word*>(x), static_cast<Word*>(padded)};
    memcpy(&any.constant, constant, sizeof(Word));
    if (!near) return ForEachAlong({1, p.padded_rows(), p.padded_width()}, stream, any);
    if (const auto g = PlaneGroups::Of(*near, kPlanesOfThread<Word>)) {
      return ForEachIndex(int64_t{g->groups} * g->padded_plane.divisor(), stream,
                          PlanesPadBody<Word>{*near, *g, any.constant, any.x, any.padded});
    }
    const auto size = static_cast<int>(p.padded_rows() * p.padded_width());
    ForEachIndex(
        CeilDiv(size, kRunLength<Word>), stream,
        NearPadBody<Word>{*near, Divider(p.padded_width()), size,
                          static_cast<int>(p.padded_rows() - 1), any.constant, any.x, any.padded});
  });
}

void SumPadded(Stream stream, const Padding& p, DType dtype, const void* padded, void* x) {
  const std::optional<NearPadding> near = NearPadding::Of(p);
  Floats::Visit(dtype, [&]<typename T>() {
    const SumBody<T> any{p, static_cast<const T*>(padded), static_cast<T*>(x)};
    if (!near) return ForEachAlong({1, p.rows(), p.width()}, stream, any);
    if (const auto g = PlaneGroups::Of(*near, kPlanesOfThread<T>)) {
      return ForEachIndex(int64_t{g->groups} * g->plane.divisor(), stream,
                          PlanesSumBody<T>{*near, *g, any.padded, any.x});
    }
    const int64_t runs = CeilDiv(p.width(), kRunLength<T>);
    ForEachIndex(p.rows() * runs, stream,
                 NearSumBody<T>{*near, Divider(runs), static_cast<int>(p.lone_begin()),
                                static_cast<int>(p.lone_end()), any.padded, any.x});
  });
}

}  // namespace plo::detail::cuda
