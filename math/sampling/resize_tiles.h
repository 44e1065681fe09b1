#pragma once

// The GPU's tuned resize. A block makes a tile of the result: some rows, columns and channels. It
// sums the rows that each of its rows reads into shared memory, and then resizes those along
// themselves. The steps are plain functions, so that tests can run them without a GPU.

#include <optional>

#include "math/base/divider.h"
#include "math/base/unroll.h"
#include "math/sampling/bands.h"

namespace plo::detail {

struct ResizeTiling {
  static constexpr int kThreads = 256;
  // A thread resizes this many rows at once, which share their weights.
  static constexpr int kRowGroup = 4;

  // What the first step finds for each row of a tile.
  struct alignas(16) Row {
    int64_t start;
    int depths, rows;
    int slab, row;  // Of the bands.
  };

  // Nothing if one result's cells do not fit.
  static std::optional<ResizeTiling> For(const ResizeProblem& problem, int multiprocessors);

  // The rows of all slabs and planes are numbered through.
  int all_rows;
  int rows, columns, channels;  // Of a tile.
  int pitch;                    // Of its rows in shared memory.
  // The adjacent elements that a thread reads, and that it writes. With 1 it reads four apart.
  int read_width, write_width;
  std::array<int, 3> from;
  int inner;
  Divider channel_tiles, column_tiles, by_channels, by_reads, by_writes, by_rows, by_slabs;
  int64_t blocks;
  size_t shared_bytes;
};

template <typename T>
class ResizeTile {
 public:
  using Real = ResizeReal<T>;
  using Row = ResizeTiling::Row;

  PLO_HOST_DEVICE ResizeTile(const ResizeTiling& tiling, const Bands& bands, int block,
                             void* shared)
      : t_(tiling),
        bands_(bands),
        sums_(static_cast<Real*>(shared)),
        rows_(reinterpret_cast<Row*>(sums_ + tiling.rows * tiling.pitch)),
        channel_(t_.channel_tiles.Take(block) * t_.channels),
        column_(t_.column_tiles.Take(block) * t_.columns),
        row_(block * t_.rows),
        row_count_(Least(t_.rows, t_.all_rows - row_)),
        column_count_(Least(t_.columns, bands[2].rows - column_)) {
    const Span read = Hull(bands[2].spans[column_], bands[2].spans[column_ + column_count_ - 1]);
    origin_ = read.first * t_.channels & -t_.read_width;
    length_ = read.end() * t_.channels - origin_;
  }

  // The three steps, with a barrier between each and the next.

  PLO_HOST_DEVICE void FindRows(int thread) const {
    if (thread >= row_count_) return;
    int rest = row_ + thread;
    const int row = t_.by_rows.Take(rest), slab = t_.by_slabs.Take(rest);
    const Span depths = bands_[0].spans[slab], rows = bands_[1].spans[row];
    const int64_t first = (int64_t{rest} * t_.from[0] + depths.first) * t_.from[1] + rows.first;
    rows_[thread] = {first * (t_.from[2] * t_.inner), depths.count, rows.count, slab, row};
  }

  PLO_HOST_DEVICE void SumRows(int thread, const T* from) const {
    if constexpr (sizeof(T) < 4) {
      if (t_.read_width == 8) return SumRowsBy<8, 1>(thread, from);
    }
    if (t_.read_width == 4) return SumRowsBy<4, 1>(thread, from);
    SumRowsBy<1, 4>(thread, from);
  }

  PLO_HOST_DEVICE void ResizeRows(int thread, T* to) const {
    if (t_.write_width == 4) return ResizeRowsBy<4>(thread, to);
    ResizeRowsBy<1>(thread, to);
  }

 private:
  template <typename S, int kWidth>
  struct alignas(sizeof(S) * kWidth < 16 ? sizeof(S) * kWidth : 16) Adjacent {
    S values[kWidth];
  };

  PLO_HOST_DEVICE static int Least(int a, int b) { return a < b ? a : b; }

  // From a position in a row that has only the tile's channels to one in the tensor's row. Where
  // the last tile has fewer channels, the last ones stand in for the rest.
  template <int kWidth>
  PLO_HOST_DEVICE int InTensor(int position) const {
    if (t_.channels == t_.inner) return position;
    const int channel = channel_ + t_.by_channels.Take(position);
    return position * t_.inner + Least(channel, t_.inner - kWidth);
  }

  // A thread sums kPieces pieces of kWidth elements, with the loads of kTaps rows under way at
  // once.
  template <int kWidth, int kPieces>
  PLO_HOST_DEVICE void SumRowsBy(int thread, const T* from) const {
    constexpr int kTaps = 4;
    using Piece = Adjacent<T, kWidth>;
    const int reads = t_.by_reads.divisor(), pitch = t_.from[2] * t_.inner;
    for (int unit = thread; unit < row_count_ * reads; unit += ResizeTiling::kThreads) {
      int r = unit;
      const int position = t_.by_reads.Take(r) * kWidth;
      if (position >= length_) continue;
      const Row row = rows_[r];
      int offsets[kPieces];
      PLO_UNROLL
      for (int i = 0; i < kPieces; ++i)
        offsets[i] = InTensor<kWidth>(origin_ + Least(position + i * reads, length_ - 1));
      const Real* depth_weights = bands_[0].template WeightsOf<Real>(row.slab);
      const Real* row_weights = bands_[1].template WeightsOf<Real>(row.row);
      Adjacent<Real, kWidth> sums[kPieces] = {};
      for (int d = 0; d < row.depths; ++d) {
        const T* at = from + (row.start + int64_t{d} * t_.from[1] * pitch);
        const Real depth_weight = depth_weights[d];
        for (int k = 0; k < row.rows; k += kTaps) {
          Piece pieces[kTaps][kPieces];
          Real weights[kTaps];
          PLO_UNROLL
          for (int tap = 0; tap < kTaps; ++tap) {
            weights[tap] = 0;
            if (k + tap >= row.rows) continue;
            weights[tap] = row_weights[k + tap];
            PLO_UNROLL
            for (int i = 0; i < kPieces; ++i)
              pieces[tap][i] = *reinterpret_cast<const Piece*>(at + offsets[i]);
            at += pitch;
          }
          PLO_UNROLL
          for (int tap = 0; tap < kTaps; ++tap) {
            const Real weight = depth_weight * weights[tap];
            if (weight == 0) continue;
            PLO_UNROLL
            for (int i = 0; i < kPieces * kWidth; ++i) {
              const T value = pieces[tap][i / kWidth].values[i % kWidth];
              sums[i / kWidth].values[i % kWidth] += weight * static_cast<Real>(value);
            }
          }
        }
      }
      PLO_UNROLL
      for (int i = 0; i < kPieces; ++i) {
        *reinterpret_cast<Adjacent<Real, kWidth>*>(sums_ + r * t_.pitch + position + i * reads) =
            sums[i];
      }
    }
  }

  template <int kWidth>
  PLO_HOST_DEVICE void ResizeRowsBy(int thread, T* to) const {
    constexpr int kGroup = ResizeTiling::kRowGroup;
    using Reals = Adjacent<Real, kWidth>;
    const Band& band = bands_[2];
    const int units = (row_count_ + kGroup - 1) / kGroup * t_.by_writes.divisor();
    const int pitch = band.rows * t_.inner;
    for (int unit = thread; unit < units; unit += ResizeTiling::kThreads) {
      int group = unit, x = t_.by_writes.Take(group) * kWidth;
      const int channel = t_.by_channels.Take(x), r = group * kGroup;
      if (x >= column_count_ || channel_ + channel >= t_.inner) continue;
      const Span span = band.spans[column_ + x];
      const Real* weight_at = static_cast<const Real*>(band.weights) + (column_ + x);
      const Real* at = sums_ + (r * t_.pitch + span.first * t_.channels + channel - origin_);
      Reals sums[kGroup] = {};
      for (int k = 0; k < span.count; ++k, at += t_.channels, weight_at += band.tap_step) {
        const Real weight = *weight_at;
        PLO_UNROLL
        for (int g = 0; g < kGroup; ++g) {
          const Reals cells = *reinterpret_cast<const Reals*>(at + g * t_.pitch);
          PLO_UNROLL
          for (int i = 0; i < kWidth; ++i) {
            if (weight != 0) sums[g].values[i] += weight * cells.values[i];
          }
        }
      }
      T* out = to + (int64_t{row_ + r} * pitch + ((column_ + x) * t_.inner + channel_ + channel));
      PLO_UNROLL
      for (int g = 0; g < kGroup; ++g, out += pitch) {
        Adjacent<T, kWidth> results;
        PLO_UNROLL
        for (int i = 0; i < kWidth; ++i) results.values[i] = RoundResized<T>(sums[g].values[i]);
        if (r + g < row_count_) *reinterpret_cast<Adjacent<T, kWidth>*>(out) = results;
      }
    }
  }

  const ResizeTiling& t_;
  const Bands& bands_;
  Real* sums_;
  Row* rows_;
  int channel_, column_, row_, row_count_, column_count_;
  int origin_, length_;  // Of what is read, in a row that has only the tile's channels.
};

}  // namespace plo::detail
