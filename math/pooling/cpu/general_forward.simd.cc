// Walks a tile of outputs row by row, either reducing whole windows or separably.

#include "math/pooling/cpu/entry_points.h"
#include "math/pooling/cpu/exact_policies.h"
#include "math/pooling/cpu/window_reducer.h"

namespace plo::detail::cpu {
namespace {

// The real taps of one window along D or H.
struct Reach {
  Reach(const Axis& axis, int64_t o) : index(o), start(axis.Start(o)) {
    const Range taps = axis.Taps(o);
    first = start + taps.begin * axis.dilation;
    tap = static_cast<int>(taps.begin);
    count = static_cast<int>(taps.size());
  }

  int64_t index, start, first = 0;
  int tap = 0, count = 0;
};

template <typename Reducer>
class TilePooler {
  using T = typename Reducer::T;
  using State = typename Reducer::State;

 public:
  TilePooler(const ForwardJob& job, const PoolingForwardArgs& args, const Tile& tile,
             const Columns<T>& columns)
      : job_(job),
        p_(job.problem),
        tile_(tile),
        columns_(columns),
        reducer_(p_, args, columns, tile.inner) {}

  [[gnu::noinline]] void PoolDirectly() const {
    // A local copy stays in registers across stores, which may alias anything else.
    const Reducer reducer = reducer_;
    for (int64_t n = tile_.outer.begin; n < tile_.outer.end; ++n) {
      for (int64_t od = tile_.d.begin; od < tile_.d.end; ++od) {
        const Reach d(p_.d, od);
        for (int64_t oh = tile_.h.begin; oh < tile_.h.end; ++oh) {
          const Reach h(p_.h, oh);
          const Box box{RowAt(n, d.first, h.first), TapOf(d.tap, h.tap), d.count, h.count};
          reducer.ReduceRow(box, RowWriter(reducer, n, d, h));
        }
      }
    }
  }

  [[gnu::noinline]] void PoolSeparably(State* cache) const {
    const Reducer reducer = reducer_;
    int64_t row_size = 0;
    reducer.ForEachVector([&](int, int64_t, int) { ++row_size; });
    const auto depth = static_cast<uint32_t>(job_.cached_depth);
    const auto height = static_cast<uint32_t>(job_.cached_rows);
    std::array<const State*, kMaxTapsInARun> rows;
    std::array<int, kMaxTapsInARun> taps;
    for (int64_t n = tile_.outer.begin; n < tile_.outer.end; ++n) {
      int64_t slabs_done = 0;
      for (int64_t od = tile_.d.begin; od < tile_.d.end; ++od) {
        const Reach d(p_.d, od);
        int64_t rows_done = 0;
        uint32_t first_slot = 0;  // Where in the ring the row `first_row` is.
        int64_t first_row = Reach(p_.h, tile_.h.begin).first;
        const uint32_t first_slab = static_cast<uint32_t>(d.first) % depth;
        for (int64_t oh = tile_.h.begin; oh < tile_.h.end; ++oh) {
          const Reach h(p_.h, oh);
          for (first_slot += h.first - first_row; first_slot >= height;) first_slot -= height;
          first_row = h.first;
          int count = 0;
          for (int i = 0; i < d.count; ++i) {
            for (int j = 0; j < h.count; ++j) {
              const int64_t slot =
                  Wrap(first_slab + i, depth) * height + Wrap(first_slot + j, height);
              State* row = cache + slot * row_size;
              rows[count] = row;
              taps[count++] = TapOf(d.tap + i, h.tap + j);
              if (d.first + i < slabs_done || h.first + j < rows_done) continue;
              reducer.ReduceRow({RowAt(n, d.first + i, h.first + j), 0, 1, 1},
                                [&row](const State& state, int, int64_t, int) { *row++ = state; });
            }
          }
          if (h.count > 0) rows_done = h.first + h.count;
          const auto write = RowWriter(reducer, n, d, h);
          int64_t at = 0;
          reducer.ForEachVector([&](int column, int64_t c, int lanes) PLO_LAMBDA {
            State state = reducer.reduction().Empty();
            for (int i = count - 1; i >= 0; --i) {
              reducer.reduction().Prepend(state, rows[i][at], taps[i]);
            }
            write(state, column, c, lanes);
            ++at;
          });
        }
        // A ring of one slab keeps only a window's height of it.
        if (depth > 1 && d.count > 0) slabs_done = d.first + d.count;
      }
    }
  }

 private:
  static int64_t Wrap(uint32_t slot, uint32_t size) { return slot < size ? slot : slot - size; }

  int64_t RowAt(int64_t n, int64_t d, int64_t h) const {
    return ((n * p_.d.input + d) * p_.h.input + h) * p_.w.input * p_.inner;
  }

  int TapOf(int kd, int kh) const { return static_cast<int>((kd * p_.h.ksize + kh) * p_.w.ksize); }

  // Returns what writes the states of one output row.
  PLO_INLINE auto RowWriter(const Reducer& reducer, int64_t n, const Reach& d,
                            const Reach& h) const {
    const int64_t inner = p_.inner;
    const int64_t row = (n * p_.d.output + d.index) * p_.h.output + h.index;
    const int64_t first = (row * p_.w.output + tile_.w.begin) * inner;
    const auto origin = static_cast<int32_t>((d.start * p_.h.input + h.start) * p_.w.input);
    Lane<T> factor = 0;
    if constexpr (!std::is_class_v<State>) {
      factor =
          static_cast<Lane<T>>(p_.divisor_override != 0 ? p_.divisor_override
                                                        : p_.d.Count(d.index, p_.exclusive) *
                                                              p_.h.Count(h.index, p_.exclusive));
    }
    return [&reducer, &columns = columns_, first, inner, origin, factor](
               const State& state, int column, int64_t c, int lanes) PLO_LAMBDA {
      Spot<T> spot{first + column * inner + c, lanes, {}, {}};
      if constexpr (Reducer::kHolds == Lanes::kColumns) {
        spot.origin = LoadBits<decltype(spot.origin)>(&columns.start[column]) + origin;
        spot.divisor = Load(&columns.divisor[column]) * factor;
      } else {
        spot.origin += columns.start[column] + origin;
        spot.divisor += columns.divisor[column] * factor;
      }
      spot.divisor = spot.divisor == 0 ? 1 : spot.divisor;
      reducer.reduction().Write(state, spot);
    };
  }

  const ForwardJob& job_;
  const PoolingProblem& p_;
  const Tile& tile_;
  const Columns<T>& columns_;
  Reducer reducer_;
};

template <typename Reduction>
void PoolWith(const ForwardJob& job, const PoolingForwardArgs& args, const Tile& tile,
              void* scratch) {
  const Columns<typename Reduction::Element> columns(job.problem, tile.w);
  const auto pool = [&]<typename Reducer>() {
    const TilePooler<Reducer> pooler(job, args, tile, columns);
    if constexpr (Reducer::kHolds != Lanes::kTaps) {
      if (job.cached_rows > 0) {
        pooler.PoolSeparably(static_cast<typename Reduction::State*>(scratch));
        return;
      }
    }
    pooler.PoolDirectly();
  };
  if (job.lanes == Lanes::kChannels) pool.template operator()<ChannelReducer<Reduction>>();
  if (job.lanes == Lanes::kColumns) pool.template operator()<ColumnReducer<Reduction>>();
  if constexpr (Reduction::kFolds) {
    if (job.lanes == Lanes::kTaps) pool.template operator()<TapReducer<Reduction>>();
  }
}

}  // namespace

void PoolTile(const ForwardJob& job, const PoolingForwardArgs& args, const Tile& tile,
              void* scratch) {
  const PoolingProblem& p = job.problem;
  if (p.type == PoolingType::kMax) {
    Numbers::TryVisit(p.dtype, [&]<typename T>() {
      VisitBool(p.wants_index() || job.lanes == Lanes::kTaps, [&]<bool kIndex>() {
        PoolWith<MaxReduction<T, kIndex>>(job, args, tile, scratch);
      });
    });
  } else {
    Floats::TryVisit(p.dtype, [&]<typename T>() {
      VisitBool(p.type == PoolingType::kLp,
                [&]<bool kNorm>() { PoolWith<SumReduction<T, kNorm>>(job, args, tile, scratch); });
    });
  }
}

}  // namespace plo::detail::cpu
