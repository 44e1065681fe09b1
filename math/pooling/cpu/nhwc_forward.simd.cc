// The quick path for channels-last: each window is reduced directly, a few vectors of channels at a
// time, so the input streams through in order.

#include "math/pooling/cpu/entry_points.h"
#include "math/pooling/cpu/fast_policies.h"
#include "math/pooling/cpu/window_reducer.h"

namespace plo::detail::cpu {
namespace {

// A row of a window's real taps: its column 0 in the input, and the label of its tap 0.
struct TapRow {
  int64_t at;
  int tap;
  // How many of its last taps no earlier window has read. Only those prefetch, as asking for a line
  // again costs as much as reading it.
  int fresh;
};

int64_t FreshTaps(const Axis& axis) {
  return axis.adaptive ? axis.ksize : Min(axis.stride, axis.ksize);
}

// Some of a window's taps: these rows, and in each `count` taps from `tap`, the first at `at`.
struct Chunk {
  const TapRow *rows, *rows_end;
  int64_t at;
  int tap, count;
  int after = 0;      // The window's taps that follow in each row.
  int64_t ahead = 0;  // From here to the chunk that follows.
};

// With kLong, a window goes in chunks, each across all the channels. That keeps the reads close
// together, and sums in two levels.
template <typename Policy, bool kLong>
[[gnu::noinline]] bool PoolPixelsWith(const QuickJob& job, const PoolingForwardArgs& args,
                                      const Tile& tile, Shifts shifts, void* scratch) {
  using T = typename Policy::Element;
  using State = typename Policy::State;
  const PoolingProblem& p = job.problem;
  const Columns<T> columns(p, tile.w);
  const int64_t inner = p.inner, step = p.w.dilation * inner;
  const Range channels = tile.inner;
  const bool dense = step == channels.size();
  const Reader<T> input(args.x, p.input_size());
  auto* const totals = static_cast<State*>(scratch);
  const auto fresh_columns = static_cast<int>(job.prefetches ? FreshTaps(p.w) : 0);
  const TapLabels labels(p);
  Policy policy(p, args);

  const auto reduce = [&]<int kCount>(const Chunk& chunk, int64_t c, int lanes,
                                      State(&states)[kCount]) PLO_LAMBDA {
    // A block of channels strides through a chunk, but asks for the next chunk in memory order.
    const int64_t lead = chunk.ahead + (dense ? c * chunk.count : c);
    const int64_t stride = dense ? kCount * kFloatLanes : step;
    int64_t wanted = chunk.rows->at + chunk.at + lead;
    FloatVector sums[kCount];
    const TapRow* row = chunk.rows;
    int64_t at = row->at + chunk.at + c;
    const int first_tap = chunk.tap * labels.column;
    int tap = row->tap + first_tap, left = chunk.count - 1;
    const auto read = [&](int u) PLO_LAMBDA { return ReadInBlock<kCount>(input, at, u, lanes); };
    const auto prefetch = [&](int taps_after) PLO_LAMBDA {
      if (taps_after + chunk.after >= row->fresh) return;
      PrefetchBlock<kCount, !kLong>(input, kLong ? wanted : at + kFarAhead);
    };
    prefetch(left);
    Unrolled<kCount>([&](int u) PLO_LAMBDA { states[u] = Policy::Lead(sums[u] = read(u), tap); });
    while (true) {
      for (; left > 0; --left) {
        at += step;
        wanted += stride;
        tap += labels.column;
        prefetch(left - 1);
        Unrolled<kCount>([&](int u) PLO_LAMBDA {
          const FloatVector value = read(u);
          Policy::Append(states[u], value, tap);
          sums[u] += value;
        });
      }
      if (++row == chunk.rows_end) break;
      at = row->at + chunk.at + c - step;
      wanted = row->at + chunk.at + lead - stride;
      tap = row->tap + first_tap - labels.column;
      left = chunk.count;
    }
    Unrolled<kCount - 1>([&](int u) PLO_LAMBDA { sums[0] += sums[u + 1]; });
    return sums[0];
  };
  // The last NaN wins, and stays through later chunks. To search a long window for it afterwards,
  // and redo it, would take as long again.
  const auto after_nans = [&](State state, const Chunk& chunk, int64_t c) PLO_LAMBDA {
    for (const TapRow* row = chunk.rows; row != chunk.rows_end; ++row) {
      for (int i = 0; i < chunk.count; ++i) {
        Policy::TakeNans(state, input.Read(row->at + chunk.at + i * step + c),
                         row->tap + (chunk.tap + i) * labels.column);
      }
    }
    return state;
  };

  std::array<TapRow, kMaxWindowRows> rows;
  for (int64_t n = tile.outer.begin; n < tile.outer.end; ++n) {
    for (int64_t od = tile.d.begin; od < tile.d.end; ++od) {
      const Range slabs = p.d.Taps(od);
      for (int64_t oh = tile.h.begin; oh < tile.h.end; ++oh) {
        const Range lines = p.h.Taps(oh);
        const int64_t z = p.d.Start(od), y = p.h.Start(oh);
        const int64_t first_fresh = oh == tile.h.begin ? 0 : p.h.ksize - FreshTaps(p.h);
        TapRow* rows_end = rows.data();
        for (int64_t i = slabs.begin; i < slabs.end; ++i) {
          for (int64_t j = lines.begin; j < lines.end; ++j) {
            const int64_t row =
                (n * p.d.input + z + i * p.d.dilation) * p.h.input + y + j * p.h.dilation;
            *rows_end++ = {(row * p.w.input - shifts.input) * inner, labels.OfRow(i, j),
                           j >= first_fresh ? fresh_columns : 0};
          }
        }
        const auto row_origin = static_cast<int32_t>((z * p.h.input + y) * p.w.input);
        const float row_divisor = RowDivisor(p, od, oh);
        int64_t index = (((n * p.d.output + od) * p.h.output + oh) * p.w.output + tile.w.begin -
                         shifts.output) *
                        inner;

        for (int column = 0; column < columns.size; ++column, index += inner) {
          const int begin = columns.begin[column], end = columns.end[column];
          const int64_t start = columns.start[column] * inner;
          const auto origin = Broadcast<IntVector>(row_origin + columns.start[column]);
          const auto divisor =
              Broadcast<FloatVector>(Policy::kSums ? row_divisor * columns.divisor[column] : 1);
          const auto pool = [&](const Chunk& chunk, bool first, bool last) PLO_LAMBDA {
            ForEachChannelBlock(channels, [&]<int kCount>(int64_t c, int lanes) PLO_LAMBDA {
              State states[kCount];
              const FloatVector sum = reduce(chunk, c, lanes, states);
              if constexpr (!kLong) policy.Witness(sum);
              const bool has_nans = kLong && policy.MayHoldNan(sum);
              State* total = totals + (kLong ? (c - channels.begin) / kFloatLanes : 0);
              Unrolled<kCount>([&](int u) PLO_LAMBDA {
                if (!first) states[u] = Joined<Policy>(total[u], states[u]);
                if (has_nans) [[unlikely]]
                  states[u] = after_nans(states[u], chunk, c + u * kFloatLanes);
                if (!last) {
                  total[u] = states[u];
                  return;
                }
                policy.Write(states[u], index + c + u * kFloatLanes,
                             u + 1 == kCount ? lanes : kFloatLanes, origin, divisor);
              });
            });
          };
          if constexpr (!kLong) {
            pool({rows.data(), rows_end, start + begin * step, begin, end - begin}, true, true);
          } else {
            // Chunks are of one size, as each prefetches as much as it reads.
            const auto most = static_cast<int>(EvenPiece(end - begin, job.chunk_taps));
            const int height = std::max(job.chunk_taps / static_cast<int>(p.w.ksize), 1);
            for (const TapRow* row = rows.data(); row < rows_end; row += height) {
              const TapRow* stop = std::min<const TapRow*>(row + height, rows_end);
              for (int tap = begin; tap < end; tap += most) {
                const bool ends_row = tap + most >= end, last = ends_row && stop == rows_end;
                const int64_t ahead =
                    !ends_row ? most * step
                              : (last ? rows[0].at + end * step : stop->at + begin * step) -
                                    row->at - tap * step;
                pool({row, stop, start + tap * step, tap, std::min(most, end - tap),
                      std::max(end - tap - most, 0), ahead >= 0 ? Max(ahead, kFarAhead) : ahead},
                     row == rows.data() && tap == begin, last);
              }
            }
          }
        }
      }
    }
  }
  return policy.Settle();
}

}  // namespace

bool PoolPixels(const QuickJob& job, const PoolingForwardArgs& args, const Tile& tile,
                Shifts shifts, void* scratch) {
  bool ordinary = true;
  VisitQuickPolicy(job.problem, [&]<typename Policy>() {
    const auto kernel =
        job.chunk_taps != 0 ? PoolPixelsWith<Policy, true> : PoolPixelsWith<Policy, false>;
    ordinary = kernel(job, args, tile, shifts, scratch);
  });
  return ordinary;
}

}  // namespace plo::detail::cpu
