// Linear sampling of channels-first float32, a tile of points and a plane at a time. A point with
// all its cells inside needs no padding, and is found by vector code.

#include "math/cpu/threads.h"
#include "math/cpu/widest.h"
#include "math/sampling/grid_point.h"

namespace plo::detail::cpu {
namespace {

constexpr int kTile = 512;

template <int kRank>
class PointTile {
 public:
  PointTile(const GridProblem& p, const float* grid, int count) : p_(p), count_(count) {
    const float shift = p.corners ? 0 : -0.5F;
    std::array<float, kRank> gains{}, lasts{};
    for (int axis = 0; axis < kRank; ++axis) {
      gains[axis] = static_cast<float>(p.sizes[axis] - p.corners) / 2;
      lasts[axis] = static_cast<float>(Min(p.sizes[axis] - 1, 1 << 23));
    }
    const std::array<int, 3> sizes = p.sizes;
#pragma omp simd
    for (int i = 0; i < count; ++i) {
      int cell = 0, inside = 1;
#pragma GCC unroll 3
      for (int axis = kRank - 1; axis >= 0; --axis) {
        const float at = std::fma(grid[i * kRank + axis] + 1, gains[axis], shift);
        inside &= static_cast<int>(at >= 0) & static_cast<int>(at < lasts[axis]);
        const int whole = static_cast<int>(inside != 0 ? at : 0);
        fractions_[axis][i] = at - static_cast<float>(whole);
        cell = cell * sizes[axis] + whole;
      }
      cells_[i] = inside != 0 ? cell : -1;
    }
    for (int i = 0; i < count; ++i) {
      if (cells_[i] < 0) ListEdge(grid, i);
    }
  }

  void Sample(const float* plane, float* out) const {
    const int64_t row = p_.sizes[0], slab = row * p_.sizes[1];
    for (int i = 0; i < count_; ++i) {
      if (cells_[i] < 0) continue;
      // Two columns are the lanes of one short vector.
      using Pair [[gnu::vector_size(8)]] = float;
      const auto blend = [&](auto low, auto high, int axis) {
        return low * (1 - fractions_[axis][i]) + high * fractions_[axis][i];
      };
      const auto rows = [&](const float* at) {
        Pair upper, lower;
        memcpy(&upper, at, sizeof(Pair));
        memcpy(&lower, at + row, sizeof(Pair));
        return blend(upper, lower, 1);
      };
      Pair columns = rows(plane + cells_[i]);
      if constexpr (kRank == 3) columns = blend(columns, rows(plane + cells_[i] + slab), 2);
      out[i] = blend(columns[0], columns[1], 0);
    }
    for (const Edge* edge = edges_; edge != edges_ + edge_count_; ++edge) {
      float sum = edge->start;
      for (int k = 0; k < edge->count; ++k) sum += edge->weights[k] * plane[edge->cells[k]];
      out[edge->point] = sum;
    }
  }

 private:
  // Any other point, with its cells.
  struct Edge {
    int point, count;
    float start;
    int cells[1 << kRank];
    float weights[1 << kRank];
  };

  void ListEdge(const float* grid, int i) {
    const GridPoint<float, false> point(p_, grid, i);
    Edge& edge = edges_[edge_count_++];
    edge.point = i;
    edge.count = 0;
    edge.start = point.is_finite() ? 0 : static_cast<float>(p_.not_finite);
    point.ForEachCell([&](int cell, const auto& column, const auto& row, const auto& slab) {
      edge.cells[edge.count] = cell;
      edge.weights[edge.count++] = column.weight * row.weight * slab.weight;
    });
  }

  const GridProblem& p_;
  int count_, edge_count_ = 0;
  int cells_[kTile];
  float fractions_[kRank][kTile];
  Edge edges_[kTile];
};

template <int kRank>
void SampleTiles(const GridProblem& p, const float* x, const float* grid, float* out) {
  const int64_t tiles = CeilDiv(p.out.positions, kTile);
  ForEachIndex(p.out.images * tiles, (p.out.channels + 2) * 4 * kTile, [&](int64_t number) {
    const int64_t image = number / tiles, first = number % tiles * kTile;
    WithWidestVectors([&] {
      const PointTile<kRank> tile(p, grid + (image * p.out.positions + first) * kRank,
                                  static_cast<int>(Min(p.out.positions - first, kTile)));
      for (int64_t channel = 0; channel < p.in.channels; ++channel)
        tile.Sample(x + p.in.At(image, 0, channel), out + p.out.At(image, first, channel));
    });
  });
}

}  // namespace

void GridSampleByPlanes(const GridProblem& p, const float* x, const float* grid, float* out) {
  (p.rank == 2 ? SampleTiles<2> : SampleTiles<3>)(p, x, grid, out);
}

}  // namespace plo::detail::cpu
