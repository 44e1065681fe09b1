// The quick path for regular windows, channels-first. A strip is one vector of outputs wide and a
// few rows tall: each of its input rows is reduced along W once, and those results along H. A strip
// with rare values goes to PoolTile.

#include "math/pooling/cpu/entry_points.h"
#include "math/pooling/cpu/fast_policies.h"
#include "math/pooling/cpu/window_reducer.h"

namespace plo::detail::cpu {
namespace {

using Floats = FloatVector;
using Ints = IntVector;
constexpr int kWidth = kFloatLanes;

// The rows of the strips that stand side by side, which share all of this.
struct Band {
  struct Window {
    int first, count;  // Its real rows; the first is counted from the band's.
    int tap;           // The label of the first one's tap 0.
    int origin;        // The position of its tap 0 at column 0.
    float divisor;
  };

  Tile tile;  // All columns of it.
  int64_t input,
      output;  // Of column 0 in the first real row and slab, and in the first output row.
  int input_rows, output_rows, slabs, first_slab_tap;
  int padded_rows;  // Of the first window, above the band.
  std::array<Window, kMaxStripRows> windows;
};

// Planes of one row are stacked, so that they too make strips.
Band MakeBand(const PoolingProblem& p, const Tile& tile) {
  const bool stacked = p.h.IsAbsent();
  const int64_t n = tile.outer.begin, od = tile.d.begin, oh = tile.h.begin;
  const Range slabs = p.d.Taps(od);
  const int64_t z = p.d.Start(od), top = Max(p.h.Start(oh), 0);
  const TapLabels labels(p);
  Band band;
  band.tile = tile;
  band.input_rows = 0;
  band.input = ((n * p.d.input + z + slabs.begin) * p.h.input + top) * p.w.input;
  band.output = ((n * p.d.output + od) * p.h.output + oh) * p.w.output;
  band.output_rows = static_cast<int>(stacked ? tile.outer.size() : tile.h.size());
  band.padded_rows = static_cast<int>(top - p.h.Start(oh));
  band.slabs = static_cast<int>(slabs.size());
  band.first_slab_tap = labels.OfRow(slabs.begin, 0);
  for (int i = 0; i < band.output_rows; ++i) {
    const int64_t o = stacked ? 0 : oh + i, y = p.h.Start(o);
    const Range real = p.h.Taps(o);
    const int64_t first = y + real.begin * p.h.dilation;
    Band::Window& window = band.windows[i];
    window = {stacked ? i : static_cast<int>(first - top), static_cast<int>(real.size()),
              labels.OfRow(0, real.begin), static_cast<int>((z * p.h.input + y) * p.w.input),
              RowDivisor(p, od, o)};
    band.input_rows = std::max(
        band.input_rows, window.first + 1 + (window.count - 1) * static_cast<int>(p.h.dilation));
  }
  return band;
}

// kStride is the stride along W. kTaps is the window's width, or 0 if it is known only at run time.
// kGuarded is for the tensor's first and last bands, whose vectors may overhang it; it sums in the
// same order, as bands move with the thread count.
template <typename Policy, int kStride, int kTaps, bool kGuarded = false>
[[gnu::noinline]] void PoolBand(const ForwardJob& job, const PoolingForwardArgs& args,
                                const Band& band,
                                const Columns<typename Policy::Element>& columns) {
  using T = typename Policy::Element;
  using State = typename Policy::State;
  const PoolingProblem& p = job.problem;
  const int taps = kTaps != 0 ? kTaps : static_cast<int>(p.w.ksize);
  const int64_t tap_step = p.w.dilation, row_step = p.h.dilation;
  const int64_t pitch = p.w.input, out_pitch = p.w.output;
  const int64_t slab_pitch = p.h.input * pitch, size = p.input_size(),
                ahead = job.prefetch_distance;
  const TapLabels labels(p);
  const int column_tap = labels.column, row_tap = labels.row, slab_tap = labels.slab;
  const int input_rows = band.input_rows, output_rows = band.output_rows, slabs = band.slabs;
  if constexpr (!kGuarded) {
    const int64_t last_row = band.input + (slabs - 1) * slab_pitch + (input_rows - 1) * pitch;
    if (band.input + columns.start[0] < 0 ||
        last_row + columns.start[columns.size - 1] + p.w.span() + int64_t{kStride} * kWidth >
            size) {
      PoolBand<Policy, kStride, 0, true>(job, args, band, columns);
      return;
    }
  }
  const Reader<T> input(args.x, size);
  Policy policy(p, args);
  std::array<State, kMaxStripInputRows> rows;
  std::array<State, kMaxStripRows> totals;
  // For each tap, what hides the lanes in which it is padding: a sum's mask, or a maximum's bound.
  std::array<Floats, kTaps != 0 ? kTaps : kMaxStripWidth> screens;
  const bool rolls = kTaps == 3 && p.h.ksize == 3 && row_step == 1 && p.h.stride == kStride;

  const auto pool_strip = [&](int column, int lanes) PLO_LAMBDA {
    const int64_t first = band.input + columns.start[column];
    const Ints origin = Load(&columns.start[column]);
    const Floats divisor = Load(&columns.divisor[column]);
#pragma GCC unroll 4
    for (int j = 0; j < taps; ++j) {
      const Ints real = (j >= Load(&columns.begin[column])) & (j < Load(&columns.end[column]));
      screens[j] =
          Policy::kSums ? BitCast<Floats>(real) : (real ? INFINITY : Broadcast<Floats>(-INFINITY));
    }
    const auto read = [&](int64_t row, int j) PLO_LAMBDA {
      const int64_t at = row + j * tap_step;
      for (int line = 0; j == 0 && line < kStride * kWidth * int{sizeof(T)}; line += 64) {
        input.Prefetch(at + ahead + line / int{sizeof(T)});
      }
      const Floats value =
          kGuarded ? input.template Read<kStride>(at) : input.template ReadInside<kStride>(at);
      // A NaN in a padded lane stays, but never wins.
      return Policy::kSums ? BitCast<Floats>(BitCast<Ints>(value) & BitCast<Ints>(screens[j]))
                           : Smaller(screens[j], value);
    };
    const auto reduce_row = [&](int64_t row) PLO_LAMBDA {
      Floats sum = read(row, 0);
      State state = Policy::Lead(sum, 0);
#pragma GCC unroll 4
      for (int j = 1; j < taps; ++j) {
        const Floats value = read(row, j);
        Policy::Append(state, value, j * column_tap);
        sum += value;
      }
      policy.Witness(sum);
      return state;
    };

    for (int slab = 0; slab < slabs; ++slab) {
      const int64_t top = first + slab * slab_pitch;
      const int64_t index = band.output + band.tile.w.begin + column;
      const int depth_tap = band.first_slab_tap + slab * slab_tap;
      const auto finish = [&](int o, State state) PLO_LAMBDA {
        if (slab > 0) state = Joined<Policy>(totals[o], state);
        if (slab + 1 < slabs) {
          totals[o] = state;
        } else {
          const Band::Window& window = band.windows[o];
          policy.Write(state, index + o * out_pitch, lanes, origin + window.origin,
                       divisor * window.divisor);
        }
      };
      if (rolls) {
        // The rows of a 3x3 window stay in registers. Adding -0 changes no sum.
        const State padding = Policy::Lead(Broadcast<Floats>(Policy::kSums ? -0.0F : -INFINITY), 0);
        int r = -band.padded_rows;
        const auto next_row = [&]() PLO_LAMBDA {
          const State state = r >= 0 && r < input_rows ? reduce_row(top + r * pitch) : padding;
          ++r;
          return state;
        };
        State upper = next_row(), middle = kStride == 1 ? next_row() : padding;
        for (int o = 0; o < output_rows; ++o) {
          if constexpr (kStride == 2) middle = next_row();
          const State lower = next_row();
          State state = Policy::Shifted(upper, depth_tap);
          Policy::Append(state, Policy::Shifted(middle, depth_tap + row_tap));
          Policy::Append(state, Policy::Shifted(lower, depth_tap + 2 * row_tap));
          finish(o, state);
          upper = kStride == 1 ? middle : lower;
          middle = lower;
        }
        continue;
      }
      for (int r = 0; r < input_rows; ++r) rows[r] = reduce_row(top + r * pitch);
      for (int o = 0; o < output_rows; ++o) {
        const Band::Window& window = band.windows[o];
        const State* from = &rows[window.first];
        int tap = depth_tap + window.tap;
        State state = Policy::Shifted(from[0], tap);
        for (int i = 1; i < window.count; ++i)
          Policy::Append(state, Policy::Shifted(from[i * row_step], tap += row_tap));
        finish(o, state);
      }
    }
    return policy.Settle(lanes);
  };

  for (int column = 0; column < columns.size; column += kWidth) {
    const auto lanes = static_cast<int>(Min(kWidth, columns.size - column));
    if (pool_strip(column, lanes)) [[likely]]
      continue;
    Tile strip = band.tile;
    strip.w.begin += column;
    strip.w.end = strip.w.begin + lanes;
    PoolTile(job, args, strip, nullptr);
  }
}

template <typename Policy>
auto ChooseBandKernel(const PoolingProblem& p) {
  const auto with_stride = [&]<int kStride>() {
    return p.w.ksize == 2
               ? PoolBand<Policy, kStride, 2>
               : (p.w.ksize == 3 ? PoolBand<Policy, kStride, 3> : PoolBand<Policy, kStride, 0>);
  };
  return p.w.stride == 1 ? with_stride.template operator()<1>()
                         : with_stride.template operator()<2>();
}

template <typename Policy>
void PoolBands(const ForwardJob& job, const PoolingForwardArgs& args, const Tile& tile) {
  const PoolingProblem& p = job.problem;
  const auto pool_band = ChooseBandKernel<Policy>(p);
  const Columns<typename Policy::Element> columns(p, tile.w);
  const bool stacked = p.h.IsAbsent();
  const int64_t planes = stacked ? job.strip_rows : 1;
  const bool one_band = !stacked && tile.d.size() == 1 && tile.h.size() <= job.strip_rows;
  Band band;
  for (int64_t n = tile.outer.begin; n < tile.outer.end; n += planes) {
    for (int64_t od = tile.d.begin; od < tile.d.end; ++od) {
      for (int64_t oh = tile.h.begin; oh < tile.h.end; oh += job.strip_rows) {
        if (one_band && n > tile.outer.begin) {
          band.tile.outer = {n, n + 1};
          band.input += p.input_plane();
          band.output += p.output_plane();
        } else {
          band = MakeBand(p, {{n, Min(n + planes, tile.outer.end)},
                              {od, od + 1},
                              {oh, Min(oh + job.strip_rows, tile.h.end)},
                              tile.w,
                              tile.inner});
        }
        pool_band(job, args, band, columns);
      }
    }
  }
}

}  // namespace

void PoolStrips(const ForwardJob& job, const PoolingForwardArgs& args, const Tile& tile,
                void* /*scratch*/) {
  VisitQuickPolicy(job.problem, [&]<typename Policy>() { PoolBands<Policy>(job, args, tile); });
}

}  // namespace plo::detail::cpu
