// Going forward a bin gathers from its cells, and going back a cell gathers from its bins.

#include "math/sampling/regions.h"

#include <limits>

#include "math/sampling/bundles.h"
#include "math/sampling/region_tables.h"

namespace plo::detail {
namespace {

using Bin = BinTables::Bin;

template <typename T, bool kTakesMax>
struct PoolBin {
  using Real = Compute<T>;

  template <typename B>
  PLO_HOST_DEVICE void operator()(B bundle, Planes::Place place) const {
    const int64_t row = Quotient(place.position, p.bins[1]);
    const Bin rows = t.BinsOf(place.image, 0)[row];
    const Bin columns = t.BinsOf(place.image, 1)[place.position - row * p.bins[1]];
    const T* plane = x + p.in.At(Max(t.images[place.image], 0), 0, place.channel);
    const int64_t at = p.out.At(place.image, place.position, place.channel);
    if constexpr (kTakesMax) {
      TakeMax(bundle, rows.cells, columns.cells, plane, at);
    } else {
      Average(bundle, rows, columns, plane);
    }
    bundle.Store(out + at, p.out.channel_step());
  }

  template <typename B>
  PLO_HOST_DEVICE void Average(B& sums, Bin rows, Bin columns, const T* plane) const {
    const Real* weights = static_cast<const Real*>(t.weights);
    const Real* of_columns = weights + (columns.weights + columns.cells.first);
    for (int y = rows.cells.first; y < rows.cells.end(); ++y) {
      const Real of_row = weights[rows.weights + y];
      const T* cell = plane + (y * p.sizes[1] + columns.cells.first) * p.in.position_step();
      for (int k = 0; of_row != 0 && k < columns.cells.count; ++k, cell += p.in.position_step()) {
        if (of_columns[k] != 0) sums.Add(of_row * of_columns[k], cell, p.in.channel_step());
      }
    }
  }

  template <typename B>
  PLO_HOST_DEVICE void TakeMax(B& best, Span rows, Span columns, const T* plane, int64_t at) const {
    int cells[B::kCount];
    PLO_UNROLL
    for (int k = 0; k < B::kCount; ++k) {
      best.values[k] =
          rows.count == 0 || columns.count == 0 ? 0 : std::numeric_limits<Real>::lowest();
      cells[k] = -1;
    }
    for (int y = rows.first; y < rows.end(); ++y) {
      const int first = y * p.sizes[1] + columns.first;
      for (int cell = first; cell < first + columns.count; ++cell) {
        best.Read(plane + cell * p.in.position_step(), p.in.channel_step(), [&](int k, Real value) {
          cells[k] = value > best.values[k] ? cell : cells[k];
          best.values[k] = value > best.values[k] ? value : best.values[k];
        });
      }
    }
    PLO_UNROLL
    for (int k = 0; k < B::kCount; ++k) {
      if (winners != nullptr && best.Has(k)) winners[at + k * p.out.channel_step()] = cells[k];
    }
  }

  RegionProblem p;
  BinTables t;
  const T* x;
  T* out;
  int64_t* winners;
};

template <typename T, bool kTakesMax>
struct GatherBins {
  using Real = Compute<T>;

  template <typename B>
  PLO_HOST_DEVICE void operator()(B sums, Planes::Place place) const {
    const auto y = static_cast<int>(Quotient(place.position, p.sizes[1]));
    const int x = static_cast<int>(place.position) - y * p.sizes[1];
    const Real* weights = static_cast<const Real*>(t.weights);
    const int64_t step = p.out.channel_step();
    readers.ForEachBox(place.image, y, x, [&](int64_t box, Span rows, Span columns) {
      const int64_t first = p.out.At(box, 0, place.channel);
      for (int row = rows.first; row < rows.end(); ++row) {
        const Real of_row = kTakesMax ? 1 : weights[t.BinsOf(box, 0)[row].weights + y];
        for (int column = columns.first; column < columns.end(); ++column) {
          const int64_t at = first + (row * p.bins[1] + column) * p.out.position_step();
          if constexpr (kTakesMax) {
            sums.Read(out_grad + at, step, [&](int k, Real value) {
              if (winners[at + k * step] == place.position) sums.values[k] += value;
            });
          } else {
            const Real weight = of_row * weights[t.BinsOf(box, 1)[column].weights + x];
            if (weight != 0) sums.Add(weight, out_grad + at, step);
          }
        }
      }
    });
    sums.Store(x_grad + p.in.At(place.image, place.position, place.channel), p.in.channel_step());
  }

  RegionProblem p;
  BinTables t;
  ReaderTables readers;
  const T* out_grad;
  T* x_grad;
  const int64_t* winners;
};

// Calls visit<T, kTakesMax>().
template <typename F>
void VisitKind(const RegionProblem& p, const F& visit) {
  Floats::Visit(p.dtype, [&]<typename T>() {
    VisitBool(p.takes_max, [&]<bool kTakesMax>() { visit.template operator()<T, kTakesMax>(); });
  });
}

}  // namespace

void PoolRegions(Target target, const RegionProblem& p, const RegionArgs& args,
                 Workspace& workspace) {
  const BinTables tables(target, p, args, workspace);
  if (workspace.is_rehearsal()) return;
  VisitKind(p, [&]<typename T, bool kTakesMax>() {
    ForEachBundle<T, !kTakesMax>(target, p.out,
                                 PoolBin<T, kTakesMax>{p, tables, static_cast<const T*>(args.from),
                                                       static_cast<T*>(args.to), args.winners});
  });
}

void PoolRegionsGradient(Target target, const RegionProblem& p, const RegionArgs& args,
                         Workspace& workspace) {
  const BinTables tables(target, p, args, workspace);
  const ReaderTables readers(target, p, tables, workspace);
  if (workspace.is_rehearsal()) return;
  VisitKind(p, [&]<typename T, bool kTakesMax>() {
    ForEachBundle<T, !kTakesMax>(
        target, p.in,
        GatherBins<T, kTakesMax>{p, tables, readers, static_cast<const T*>(args.from),
                                 static_cast<T*>(args.to), args.winners});
  });
}

}  // namespace plo::detail
