// The gradient of a sampled image. Each tap of each point is an entry; sorted by their cells, the
// entries turn the scatter into a gather, whose order is fixed.

#include <bit>

#include "math/sampling/bundles.h"
#include "math/sampling/grid_point.h"
#include "math/sampling/sort_keys.h"

namespace plo::detail {
namespace {

// Images are taken in turns of at most this many entries, unless one alone has more.
constexpr int64_t kEntriesOfTurn = 1 << 24;
// Where a cell has very many entries, stretches of this many are summed apart.
constexpr int kStretch = 256;

template <typename T, bool kCubic>
struct ListEntries {
  using IsScalar = void;
  using Point = GridPoint<Compute<T>, kCubic>;
  using Tap = typename Point::Tap;

  PLO_HOST_DEVICE void operator()(int64_t number) const {
    const int64_t first_cell = Quotient(number, p.out.positions) * p.in.positions;
    int64_t entry = number * p.taps_of_point();
    const int64_t end = entry + p.taps_of_point();
    Point(p, grid, number)
        .ForEachCell([&](int cell, const Tap& column, const Tap& row, const Tap& slab) {
          const Compute<T> weight = column.weight * row.weight * slab.weight;
          if (weight == 0) return;
          keys[entry] = static_cast<uint32_t>(first_cell + cell);
          weights[entry++] = weight;
        });
    for (; entry < end; ++entry) keys[entry] = static_cast<uint32_t>(p.in.images * p.in.positions);
  }

  GridProblem p;
  const T* grid;
  uint32_t* keys;
  Compute<T>* weights;
};

template <typename T>
struct Entries {
  template <typename B>
  PLO_HOST_DEVICE void AddOne(B& sums, Planes::Place place, uint32_t rank) const {
    const uint32_t entry = order[rank];
    const int64_t position = (entry >> tap_bits) - place.image * out.positions;
    sums.Add(weights[entry], out_grad + out.At(place.image, position, place.channel),
             out.channel_step());
  }

  Planes in, out;
  int tap_bits;
  const uint32_t *keys, *order, *starts;
  const Compute<T>* weights;
  Compute<T>* stretches;  // [stretch, channel]
  const T* out_grad;
};

// A place's position is the number of a stretch. Only those within one cell's entries are summed.
template <typename T>
struct SumStretch {
  template <typename B>
  PLO_HOST_DEVICE void operator()(B sums, Planes::Place place) const {
    const auto first = static_cast<uint32_t>(place.position * kStretch);
    const uint32_t key = e.keys[e.order[first]];
    place.image = Quotient(key, e.in.positions);
    if (place.image == e.in.images || e.starts[key + 1] < first + kStretch) return;
    for (uint32_t rank = first; rank < first + kStretch; ++rank) e.AddOne(sums, place, rank);
    PLO_UNROLL
    for (int k = 0; k < B::kCount; ++k) {
      if (sums.Has(k))
        e.stretches[place.position * e.in.channels + place.channel + k] = sums.values[k];
    }
  }

  Entries<T> e;
};

template <typename T>
struct SumCell {
  template <typename B>
  PLO_HOST_DEVICE void operator()(B sums, Planes::Place place) const {
    const uint32_t* bounds = e.starts + (place.image * e.in.positions + place.position);
    for (uint32_t rank = bounds[0], end = bounds[1]; rank < end;) {
      if (end - rank < kStretch || rank % kStretch != 0) {
        e.AddOne(sums, place, rank++);
        continue;
      }
      const Compute<T>* stretch = e.stretches + (rank / kStretch * e.in.channels + place.channel);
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
  const KeySorter sorter(target.device, images * of_image, images * whole.in.positions, workspace);
  auto* weights = static_cast<Real*>(workspace.Take(images * of_image, sizeof(Real)));
  auto* stretches = static_cast<Real*>(
      workspace.Take(images * of_image / kStretch * whole.in.channels, sizeof(Real)));
  if (workspace.is_rehearsal()) return;

  for (int64_t first = 0; first < whole.in.images; first += images) {
    GridProblem p = whole;
    p.in.images = p.out.images = Min(images, whole.in.images - first);
    const int64_t count = p.in.images * of_image;
    VisitBool(p.filter == Filter::kCubic, [&]<bool kCubic>() {
      ForEach(target, p.out.images * p.out.positions,
              ListEntries<T, kCubic>{p, grid + first * p.out.positions * p.rank, sorter.keys(),
                                     weights},
              64);
    });
    sorter.Sort(target.stream, count, p.in.images * p.in.positions);
    const Entries<T> entries{
        p.in,          p.out,          std::countr_zero(static_cast<uint32_t>(p.taps_of_point())),
        sorter.keys(), sorter.order(), sorter.starts(),
        weights,       stretches,      out_grad + p.out.At(first, 0, 0)};
    ForEachBundle<T, false>(target, {1, count / kStretch, p.in.channels, true},
                            SumStretch<T>{entries});
    ForEachBundle<T, true>(target, p.in, SumCell<T>{entries, x_grad + p.in.At(first, 0, 0)});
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
