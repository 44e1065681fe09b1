// The gradient of a sampled image. Each tap of each point is an entry; sorted by their cells, the
// entries turn the scatter into a gather, whose order is fixed. A linear point's taps lie at the
// same distances from its first, so only the points are sorted, and each tap's place follows.

#include "math/sampling/bundles.h"
#include "math/sampling/grid_point.h"
#include "math/sampling/sort_keys.h"
#include "math/sampling/take.h"

namespace plo::detail {
namespace {

// Images are taken in turns of at most this many entries, unless one alone has more.
constexpr int64_t kEntriesOfTurn = 1 << 24;
// Where a cell has very many entries, stretches of this many are summed apart.
constexpr int kStretch = 256;

// An item is what gets sorted: a cubic point's tap, or any other point. It has an entry for each
// tap.
template <typename Real>
struct Lists {
  // A weight of 0 adds nothing, and its cell may be any.
  struct alignas(2 * sizeof(Real)) Entry {
    uint32_t point;
    Real weight;
  };

  PLO_HOST_DEVICE int64_t DistanceOf(int tap) const {
    return (tap & 1) + (tap >> 1 & 1) * width + (tap >> 2) * slab;
  }

  // The items whose tap with that number lies before a cell, which is at most `cells`.
  PLO_HOST_DEVICE uint32_t Before(int64_t cell, int tap) const {
    return starts[Max(cell - DistanceOf(tap), 0)];
  }

  int64_t width, slab,
      cells;        // The cells of a turn are numbered through; `cells` is the key of none.
  int point_shift;  // From an item's number to its point's.
  uint32_t* keys;
  const uint32_t *order, *starts;
  Real* weights;  // [item, tap]
  Entry* entries;
  uint32_t* bounds;         // Where each cell's entries start.
  uint32_t* stretch_cells;  // That of each stretch's first entry.
  Real* stretches;          // [stretch, channel]
};

template <typename T, bool kCubic>
struct ListItems {
  using IsScalar = void;
  using Real = Compute<T>;
  using Point = GridPoint<Real, kCubic>;
  using Tap = typename Point::Tap;

  PLO_HOST_DEVICE void operator()(int64_t number) const {
    const int64_t first_cell = Quotient(number, p.out.positions) * p.in.positions;
    const int taps = p.taps_of_point();
    Real* weights = l.weights + number * taps;
    uint32_t* keys = l.keys + (number << l.point_shift);
    constexpr int kCorners = 8;
    Real corners[kCorners] = {};
    for (int k = 0; kCubic && k < taps; ++k) weights[k] = 0;
    int found = 0, first_column = 0, first_row = 0, first_slab = 0;
    Point(p, grid, number)
        .ForEachCell([&](int cell, const Tap& column, const Tap& row, const Tap& slab) {
          const Real weight = column.weight * row.weight * slab.weight;
          if (kCubic || found == 0) {
            keys[found++] = static_cast<uint32_t>(first_cell + cell);
            first_column = column.cell, first_row = row.cell, first_slab = slab.cell;
          }
          const int tap = column.cell - first_column + 2 * (row.cell - first_row) +
                          4 * (slab.cell - first_slab);
          if (kCubic) weights[found - 1] = weight;
          PLO_UNROLL
          for (int k = 0; k < kCorners; ++k)
            corners[k] = k == tap && weight != 0 ? weight : corners[k];
        });
    PLO_UNROLL
    for (int k = 0; k < kCorners; ++k) {
      if (!kCubic && k < taps) weights[k] = corners[k];
    }
    for (; found < 1 << l.point_shift; ++found) keys[found] = static_cast<uint32_t>(l.cells);
  }

  GridProblem p;
  const T* grid;
  Lists<Real> l;
};

// A cell's entries go by tap, and then by item. The calls after the items' give the bounds.
template <typename Real, int kTaps>
struct PlaceEntries {
  using IsScalar = void;

  PLO_HOST_DEVICE void operator()(int64_t rank) const {
    if (rank >= items) {
      uint32_t sum = 0;
      PLO_UNROLL
      for (int tap = 0; tap < kTaps; ++tap) sum += l.Before(rank - items, tap);
      l.bounds[rank - items] = sum;
      return;
    }
    const uint32_t item = l.order[rank];
    const int64_t key = l.keys[item];
    PLO_UNROLL
    for (int tap = 0; tap < kTaps; ++tap) {
      const int64_t cell = key + l.DistanceOf(tap);
      if (cell >= l.cells) continue;
      auto place = static_cast<uint32_t>(rank);
      PLO_UNROLL
      for (int other = 0; other < kTaps; ++other) {
        if (other != tap) place += l.Before(cell + (other < tap), other);
      }
      l.entries[place] = {item >> l.point_shift, l.weights[int64_t{item} * kTaps + tap]};
      if (place % kStretch == 0) l.stretch_cells[place / kStretch] = static_cast<uint32_t>(cell);
    }
  }

  Lists<Real> l;
  int64_t items;
};

template <typename T>
struct Entries {
  template <typename B>
  PLO_HOST_DEVICE void Add(B& sums, Planes::Place place, uint32_t rank, uint32_t end) const {
    if (rank >= end) return;
    const int64_t first = out.At(place.image, -place.image * out.positions, place.channel);
    // The next entry is on its way while this one's elements are.
    for (auto next = l.entries[rank]; rank < end;) {
      const auto [point, weight] = next;
      if (++rank < end) next = l.entries[rank];
      if (weight != 0)
        sums.Add(weight, out_grad + (first + point * out.position_step()), out.channel_step());
    }
  }

  Planes in, out;
  Lists<Compute<T>> l;
  const T* out_grad;
};

// A place's position is the number of a stretch. Only those within one cell's entries are summed.
template <typename T>
struct SumStretch {
  template <typename B>
  PLO_HOST_DEVICE void operator()(B sums, Planes::Place place) const {
    const auto first = static_cast<uint32_t>(place.position * kStretch);
    if (first >= e.l.bounds[e.l.cells]) return;
    const uint32_t cell = e.l.stretch_cells[place.position];
    if (e.l.bounds[cell + 1] < first + kStretch) return;
    place.image = Quotient(cell, e.in.positions);
    e.Add(sums, place, first, first + kStretch);
    PLO_UNROLL
    for (int k = 0; k < B::kCount; ++k) {
      if (sums.Has(k))
        e.l.stretches[place.position * e.in.channels + place.channel + k] = sums.values[k];
    }
  }

  Entries<T> e;
};

template <typename T>
struct SumCell {
  template <typename B>
  PLO_HOST_DEVICE void operator()(B sums, Planes::Place place) const {
    const uint32_t* bounds = e.l.bounds + (place.image * e.in.positions + place.position);
    for (uint32_t rank = bounds[0], end = bounds[1]; rank < end;) {
      if (end - rank < kStretch || rank % kStretch != 0) {
        const uint32_t stop = end - rank < kStretch ? end : (rank / kStretch + 1) * kStretch;
        e.Add(sums, place, rank, stop);
        rank = stop;
        continue;
      }
      const Compute<T>* stretch = e.l.stretches + (rank / kStretch * e.in.channels + place.channel);
      PLO_UNROLL
      for (int k = 0; k < B::kCount; ++k) {
        if (sums.Has(k)) sums.values[k] += stretch[k];
      }
      rank += kStretch;
    }
    sums.Store(x_grad + e.in.At(place.image, place.position, place.channel), e.in.channel_step());
  }

  Entries<T> e;
  T* x_grad;
};

template <typename T>
void Differentiate(Target target, const GridProblem& whole, const T* grid, const T* out_grad,
                   T* x_grad, Workspace& workspace) {
  using Real = Compute<T>;
  const int64_t of_image = whole.out.positions * whole.taps_of_point();
  PLO_ENFORCE(of_image <= INT32_MAX, "one image may be read at under 2^31 taps, got {}", of_image);
  const int64_t images =
      Min(Max(kEntriesOfTurn / Max(of_image, whole.in.positions), 1), whole.in.images);
  const int shift = whole.filter == Filter::kCubic ? 2 * whole.rank : 0;
  const int64_t most = images * of_image, cells = images * whole.in.positions;
  const KeySorter sorter(target.device, images * whole.out.positions << shift, cells, workspace);
  Lists<Real> lists{whole.sizes[0],
                    int64_t{whole.sizes[0]} * whole.sizes[1],
                    cells,
                    shift,
                    sorter.keys(),
                    sorter.order(),
                    sorter.starts(),
                    Take<Real>(workspace, most),
                    Take<typename Lists<Real>::Entry>(workspace, most),
                    Take<uint32_t>(workspace, cells + 1),
                    Take<uint32_t>(workspace, CeilDiv(most, kStretch)),
                    Take<Real>(workspace, most / kStretch * whole.in.channels)};
  if (workspace.is_rehearsal()) return;

  for (int64_t first = 0; first < whole.in.images; first += images) {
    GridProblem p = whole;
    p.in.images = p.out.images = Min(images, whole.in.images - first);
    lists.cells = p.in.images * p.in.positions;
    const int64_t points = p.out.images * p.out.positions, items = points << shift;
    VisitBool(p.filter == Filter::kCubic, [&]<bool kCubic>() {
      ForEach(target, points,
              ListItems<T, kCubic>{p, grid + first * p.out.positions * p.rank, lists}, 64);
    });
    sorter.Sort(target.stream, items, lists.cells);
    const auto place = [&](auto body) { ForEach(target, items + lists.cells + 1, body, 16); };
    if (p.filter != Filter::kLinear) {
      place(PlaceEntries<Real, 1>{lists, items});
    } else if (p.rank == 2) {
      place(PlaceEntries<Real, 4>{lists, items});
    } else {
      place(PlaceEntries<Real, 8>{lists, items});
    }
    const Entries<T> entries{p.in, p.out, lists, out_grad + p.out.At(first, 0, 0)};
    ForEachBundle<T, false>(target, {1, p.in.images * of_image / kStretch, p.in.channels, true},
                            SumStretch<T>{entries});
    ForEachBundle<T, true>(target, p.in, SumCell<T>{entries, x_grad + p.in.At(first, 0, 0)},
                           {.width = p.sizes[0]});
  }
}

}  // namespace

void GridSampleInputGradient(Target target, const GridProblem& p, const void* grid,
                             const void* out_grad, void* x_grad, Workspace& workspace) {
  if (p.in.size() == 0) return;
  Floats::Visit(p.dtype, [&]<typename T>() {
    Differentiate(target, p, static_cast<const T*>(grid), static_cast<const T*>(out_grad),
                  static_cast<T*>(x_grad), workspace);
  });
}

}  // namespace plo::detail
