#include "math/pooling/march_tiles.h"

#include <cmath>
#include <vector>

namespace plo::detail::cuda {
namespace {

constexpr int64_t kMarchCells = int64_t{kMarchThreads} * kCellsPerThread;

// One axis, in the kernel's direction.
struct Way {
  int64_t results() const { return backward ? axis.input : axis.output; }

  // A bound on the sources that so many adjacent results span.
  int64_t Extent(int64_t count) const {
    if (!backward) return axis.Extent(count);
    return Min(axis.output, axis.adaptive ? count * axis.output / axis.input + 2
                                          : (count + axis.span() - 2) / axis.stride + 1);
  }

  // Of a result, in the mean.
  double Sources() const {
    const auto ksize = static_cast<double>(axis.ksize);
    return backward ? ksize * static_cast<double>(axis.output) / static_cast<double>(axis.input)
                    : ksize;
  }

  const Axis& axis;
  bool backward;
};

// The sizes that cut `total` evenly and are at most `most`, the largest first.
std::vector<int64_t> EvenPieces(int64_t total, int64_t most) {
  std::vector<int64_t> sizes;
  for (int64_t limit = Min(total, most); limit >= 1; limit = sizes.back() * 7 / 8)
    sizes.push_back(EvenPiece(total, limit));
  return sizes;
}

class MarchCutter {
 public:
  MarchCutter(const PoolingProblem& p, bool backward, const CellBytes& bytes, int64_t most_bytes)
      : p_(p),
        d_{p.d, backward},
        h_{p.h, backward},
        w_{p.w, backward},
        bytes_(bytes),
        most_bytes_(most_bytes),
        planes_per_group_(HasCellsOfChannels(p) ? 1 : kCellWidth),
        all_lanes_(HasCellsOfChannels(p) ? p.inner / kCellWidth : p.inner) {}

  std::optional<MarchTile> Cut(int64_t resident) {
    if (p_.outer < planes_per_group_) return std::nullopt;
    for (const int64_t lanes : EvenPieces(all_lanes_, 64)) {
      for (const int64_t columns : EvenPieces(w_.results(), kMarchCells / lanes))
        ConsiderTallest(lanes, columns);
    }
    if (best_) Share(*best_, resident);
    return best_;
  }

 private:
  bool Fits(const MarchTile& tile) const {
    return Max(Max(tile.source_cells(), tile.row_cells()), tile.result_cells()) <= kMarchCells &&
           tile.SharedBytes(bytes_) <= most_bytes_;
  }

  // The largest number up to `most` for which the tile fits, or 0.
  template <typename F>
  int64_t Largest(int64_t most, const F& tile_of) const {
    int64_t least = 0;
    while (least < most) {
      const int64_t middle = (least + most + 1) / 2;
      Fits(tile_of(middle)) ? least = middle : most = middle - 1;
    }
    return least;
  }

  void ConsiderTallest(int64_t lanes, int64_t columns) {
    const auto tile_of = [&](int64_t groups, int64_t rows) {
      return MarchTile{groups,
                       rows,
                       columns,
                       lanes,
                       h_.Extent(rows),
                       w_.Extent(columns),
                       p_.d.IsAbsent() ? 0 : d_.Extent(1)};
    };
    const int64_t most_rows =
        Largest(Min(h_.results(), kMarchCells), [&](int64_t rows) { return tile_of(1, rows); });
    if (most_rows == 0) return;
    const int64_t rows = EvenPiece(h_.results(), most_rows);
    // Offsets within a tile have 32 bits.
    const int64_t sample = Max(p_.input_plane(), p_.output_plane()) * p_.inner;
    const int64_t most_groups = Min(p_.outer, INT32_MAX / sample) / planes_per_group_;
    const MarchTile tile = tile_of(
        Largest(Min(most_groups, kMarchCells), [&](int64_t count) { return tile_of(count, rows); }),
        rows);
    const double cost = static_cast<double>(Tiles(tile) * Units(tile)) * CostOfStep(tile);
    if (best_ && cost >= least_cost_) return;
    best_ = tile;
    least_cost_ = cost;
  }

  int64_t Tiles(const MarchTile& tile) const {
    return CeilDiv(h_.results(), tile.rows) * CeilDiv(w_.results(), tile.columns) *
           CeilDiv(all_lanes_, tile.lanes);
  }

  int64_t Units(const MarchTile& tile) const {
    return CeilDiv(p_.outer, tile.groups * planes_per_group_);
  }

  // In instructions of a thread. Each stretch of memory costs a sector or so beyond its own bytes.
  double CostOfStep(const MarchTile& tile) const {
    constexpr double kPerByte = 5, kPerItem = 12, kPerSource = 10, kPerThread = 60, kSector = 32;
    const auto access = [&](int64_t lines, int64_t columns, bool is_whole_row) {
      const auto cells = static_cast<double>(lines * columns * tile.lanes);
      const int64_t adjacent = tile.lanes < all_lanes_ ? 1 : columns * (is_whole_row ? lines : 1);
      const auto stretches = cells * static_cast<double>(planes_per_group_) /
                             static_cast<double>(adjacent * tile.lanes);
      return kPerByte *
             (cells * kCellWidth * static_cast<double>(SizeOf(p_.dtype)) + stretches * kSector);
    };
    const auto pass = [&](int64_t cells, const Way& way) {
      return static_cast<double>(RoundUp(cells, 32)) * (kPerItem + kPerSource * way.Sources());
    };
    const bool is_whole_row = tile.columns == w_.results();
    return kPerThread * kMarchThreads + access(tile.lines(), tile.source_columns, is_whole_row) +
           access(tile.groups * tile.rows, tile.columns, is_whole_row) +
           pass(tile.row_cells(), w_) + pass(tile.result_cells(), h_);
  }

  // Long marches spread the cost of setting out, but the last round of blocks should be full.
  void Share(MarchTile& tile, int64_t resident) const {
    constexpr int64_t kStepsToSetOut = 2, kMostRounds = 6;
    const int64_t units = Units(tile);
    int64_t least = INT64_MAX;
    for (const int64_t slabs : EvenPieces(d_.results(), d_.results())) {
      const int64_t tiles = Tiles(tile) * CeilDiv(d_.results(), slabs);
      for (int64_t rounds = 1; rounds <= kMostRounds; ++rounds) {
        const int64_t pieces = Min(Max(rounds * resident / tiles, 1), units);
        const int64_t steps = CeilDiv(tiles * pieces, resident) *
                              (CeilDiv(units, pieces) * d_.Extent(slabs) + kStepsToSetOut);
        if (steps >= least) continue;
        least = steps;
        tile.slabs = slabs;
        tile.unit_pieces = pieces;
      }
    }
  }

  const PoolingProblem& p_;
  const Way d_, h_, w_;
  const CellBytes bytes_;
  const int64_t most_bytes_, planes_per_group_, all_lanes_;
  std::optional<MarchTile> best_;
  double least_cost_ = 0;
};

}  // namespace

std::optional<MarchTile> CutForMarch(const PoolingProblem& p, bool backward, const CellBytes& bytes,
                                     int64_t most_bytes, int64_t resident_blocks) {
  return MarchCutter(p, backward, bytes, most_bytes).Cut(resident_blocks);
}

}  // namespace plo::detail::cuda
