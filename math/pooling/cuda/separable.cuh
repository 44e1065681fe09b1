#pragma once

// What the separable kernels share. A block's first pass goes along D and H, from global memory
// into cells in shared memory; its second goes along W. Windows are known only at run time, so a
// thread does the same position in kPlanes planes, and works out its geometry once for them all.

#include "math/cuda/pack.cuh"
#include "math/pooling/cuda/tiles.cuh"

namespace plo::detail::cuda {

inline constexpr int kSeparableThreads = 256;

// A group is kPlanes planes.
struct SeparableTiles {
  WorkGrid blocks;   // [tiles of groups, slabs, tile rows, tile columns, lane groups]
  WorkGrid cells;    // [groups, 1, rows, columns of what is read, lanes]
  WorkGrid results;  // [groups, 1, rows or sets of them, columns of what is written, lanes]
  int groups, batch;

  Grid GridFor(size_t cell_bytes) const {
    return {blocks.count, ThreadsForItems(Max(cells.count, results.count), kSeparableThreads),
            cells.count * cell_bytes};
  }
};

// The tensor that a separable kernel writes.
struct SeparableShape {
  int64_t outer, slabs, rows, columns, inner;
  int64_t rows_per_thread;  // In the second pass.
  int64_t loads;            // Per cell and slab, at most.
  int64_t most_cells;
};

// extent(count) bounds the columns that are read for `count` adjacent ones that are written.
template <typename F>
std::optional<SeparableTiles> CutSeparable(const SeparableShape& shape, const F& extent) {
  const auto width = [&](int64_t columns) { return Max(extent(columns), columns); };
  const int64_t groups = CeilDiv(shape.outer, kPlanes);
  const double all = static_cast<double>(groups * shape.slabs * shape.rows) *
                     static_cast<double>(width(shape.columns) * shape.inner);
  const int64_t cells = Min(
      Max(static_cast<int64_t>(all / static_cast<double>(SeparableTileCount(CurrentGpu()))), 256),
      shape.most_cells);
  const int64_t least_rows = Min(shape.rows, 4),
                least_width = Min(4 * extent(1), width(shape.columns));
  TileShape tile{.lanes = EvenPiece(shape.inner, 32)};
  while (least_rows * least_width * tile.lanes > shape.most_cells && tile.lanes > 8) {
    tile.lanes = EvenPiece(shape.inner, CeilDiv(tile.lanes, 2));
  }
  const int64_t most_width =
      Min(Max(cells / Min(shape.rows, 8) / tile.lanes, least_width), shape.most_cells / tile.lanes);
  if (width(1) > most_width) return std::nullopt;
  while (tile.columns < shape.columns && width(tile.columns + 1) <= most_width) ++tile.columns;
  tile.columns = EvenPiece(shape.columns, tile.columns);
  const int64_t row = width(tile.columns) * tile.lanes;
  const int64_t rows = Max(cells / row, 1), each = shape.rows_per_thread;
  tile.rows = EvenPiece(shape.rows, rows > each ? rows / each * each : rows);
  tile.planes = Min(Max(cells / (row * tile.rows), 1), groups);
  const int64_t counts[] = {CeilDiv(groups, tile.planes), CeilDiv(shape.rows, tile.rows),
                            CeilDiv(shape.columns, tile.columns), CeilDiv(shape.inner, tile.lanes)};
  if (!WorkGrid::CanCount(counts[0] * shape.slabs * counts[1] * counts[2] * counts[3])) {
    return std::nullopt;
  }
  return SeparableTiles{{counts[0], shape.slabs, counts[1], counts[2], counts[3]},
                        {tile.planes, 1, tile.rows, extent(tile.columns), tile.lanes},
                        {tile.planes, 1, CeilDiv(tile.rows, each), tile.columns, tile.lanes},
                        static_cast<int>(tile.planes),
                        static_cast<int>(EvenPiece(shape.loads, 4))};
}

inline std::optional<Decline> CheckSeparable(const PoolingProblem& p) {
  if (auto decline = CheckLimits(p)) return decline;
  if (p.type == PoolingType::kLp) return Decline("it does not take Lp pooling");
  if (Max(p.input_plane(), p.output_plane()) * p.inner >= 1 << 28) {
    return Decline("a sample has over 2^28 elements");
  }
  if (p.taps() > 1024 && (p.d.ksize > 1 || Max(p.h.ksize, p.w.ksize) > 128)) {
    return Decline("the window is over 1024 taps, and not flat and at most 128 a side");
  }
  return std::nullopt;
}

// One position in the planes of a group. Planes past the last repeat it.
template <typename T>
class PlanePointers {
 public:
  __device__ PlanePointers(const T* first, int planes, int plane_size) {
#pragma unroll
    for (int i = 0; i < kPlanes; ++i) at_[i] = Advance(first, min(i, planes - 1), plane_size);
  }

  __device__ Pack<T, 1> Load(int plane, int row, int pitch) const {
    return Pack<T, 1>::Load(Advance(at_[plane], row, pitch));
  }

 private:
  const T* at_[kPlanes];
};

// Calls use(fetch(k), k, repeated) for k below count, with `batch` fetches, 1 to 4, in flight
// together. The last k is repeated to fill its batch.
template <typename Fetch, typename Use>
__device__ void InBatches(int batch, int count, const Fetch& fetch, const Use& use) {
  const auto loop = [&]<int kBatch>() {
#pragma unroll 1
    for (int first = 0; first < count; first += kBatch) {
      decltype(fetch(0)) fetched[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) fetched[i] = fetch(min(first + i, count - 1));
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        use(fetched[i], min(first + i, count - 1), i > 0 && first + i >= count);
      }
    }
  };
  if (batch == 1) return loop.template operator()<1>();
  if (batch == 2) return loop.template operator()<2>();
  if (batch == 3) return loop.template operator()<3>();
  loop.template operator()<4>();
}

}  // namespace plo::detail::cuda
