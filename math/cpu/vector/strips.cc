// The quick path for regular windows. A strip is one vector of outputs wide and a few rows tall:
// each of its input rows is reduced along W once, and those results along H. The maximum here only
// notices rare values (NaN, a window of -inf), and hands such a strip to PoolTile.

#include "math/cpu/vector/kernels.h"
#include "math/cpu/vector/reductions.h"
#include "math/cpu/vector/window_reducer.h"

namespace plo::detail::cpu {
namespace {

using Floats = Vector<float>;
using Ints = Vector<int32_t>;
constexpr int kWidth = kLanes<float>;

// A tap's code holds its number in the low byte and its distance from tap 0 above; codes add up.
constexpr int CodeOf(int64_t distance, int64_t tap) {
  return static_cast<int>(distance * 256 + tap);
}

template <typename T, bool kIndex>
class QuickMax {
 public:
  using Element = T;
  static constexpr float kPadding = -INFINITY;
  using State = typename MaxReduction<T, kIndex>::State;

  QuickMax(const PoolingProblem& p, const PoolingForwardArgs& args)
      : args_(args),
        mask_bytes_(p.mask_bytes),
        with_offsets_(p.offset_bytes != 0),
        propagate_nan_(p.propagate_nan) {}

  static PLO_INLINE State Lead(Floats value, int code) {
    State state{Larger(value, Broadcast<Floats>(kPadding)), {}};
    if constexpr (kIndex) state.tap = Broadcast<Ints>(code);
    return state;
  }

  static PLO_INLINE void Append(State& state, Floats value, int code) {
    if constexpr (kIndex) state.tap = value > state.value ? code : state.tap;
    state.value = Larger(value, state.value);
  }

  static PLO_INLINE State Shifted(State state, int code) {
    if constexpr (kIndex) state.tap += code;
    return state;
  }

  static PLO_INLINE void Append(State& state, const State& later) {
    if constexpr (kIndex) state.tap = later.value > state.value ? later.tap : state.tap;
    state.value = Larger(later.value, state.value);
  }

  // Given the sum of a row's taps, in which a NaN sticks.
  PLO_INLINE void Witness(Floats sum) { witness_ += sum; }

  PLO_INLINE void Write(const State& state, int64_t index, int count, Ints origin,
                        Floats /*divisor*/) {
    Store(static_cast<T*>(args_.out) + index, state.value, count);
    if constexpr (kIndex) {
      least_ = -Larger(-least_, -state.value);
      if (with_offsets_)
        StoreBits(static_cast<uint8_t*>(args_.offsets) + index, Convert<uint8_t>(state.tap), count);
      const Ints position = origin + (state.tap >> 8);
      if (mask_bytes_ == 4) StoreBits(static_cast<int32_t*>(args_.mask) + index, position, count);
      if (mask_bytes_ == 8)
        StoreWidened(static_cast<int64_t*>(args_.mask) + index, position, count);
    }
  }

  // Whether the lanes in use were all ordinary. Starts afresh.
  PLO_INLINE bool Settle(int count) {
    Ints odd = least_ == kPadding;
    if (propagate_nan_) odd |= witness_ != witness_;  // NOLINT(misc-redundant-expression)
    least_ = witness_ = Floats{};
    return !AnyLane(odd & (Iota<Ints>() < count));
  }

 private:
  PoolingForwardArgs args_;
  int mask_bytes_;
  bool with_offsets_, propagate_nan_;
  Floats witness_{}, least_{};
};

template <typename T>
class QuickAverage {
 public:
  using Element = T;
  static constexpr float kPadding = 0;
  using State = Floats;

  QuickAverage(const PoolingProblem& /*p*/, const PoolingForwardArgs& args)
      : out_(static_cast<T*>(args.out)) {}

  static PLO_INLINE State Lead(Floats value, int /*code*/) { return value; }
  static PLO_INLINE void Append(State& sum, Floats value, int /*code*/ = 0) { sum += value; }
  static PLO_INLINE State Shifted(State sum, int /*code*/) { return sum; }
  static PLO_INLINE void Witness(Floats /*sum*/) {}
  static PLO_INLINE bool Settle(int /*count*/) { return true; }

  PLO_INLINE void Write(State sum, int64_t index, int count, Ints /*origin*/,
                        Floats divisor) const {
    Store(out_ + index, sum / divisor, count);
  }

 private:
  T* out_;
};

// The rows of the strips that stand side by side, which share all of this.
struct Band {
  struct Window {
    int first, count;  // Its real rows, counted from the band's first.
    int code;          // Of the first.
    int origin;        // The position of its tap 0 at column 0.
    float divisor;
  };

  Tile tile;  // All columns and channels of it.
  int64_t input,
      output;  // Of column 0 in the first real row and slab, and in the first output row.
  int input_rows, output_rows, slabs, first_slab_code;
  std::array<Window, kMaxStripRows> windows;
};

// Planes of one row are stacked, so that they too make strips.
Band MakeBand(const PoolingProblem& p, const Tile& tile) {
  const bool stacked = p.h.IsAbsent();
  const int64_t n = tile.outer.begin, od = tile.d.begin, oh = tile.h.begin;
  const Range slabs = p.d.Taps(od);
  const int64_t z = p.d.Start(od), top = Max(p.h.Start(oh), 0);
  Band band;
  band.tile = tile;
  band.input = ((n * p.d.input + z + slabs.begin) * p.h.input + top) * p.w.input * p.inner;
  band.output = ((n * p.d.output + od) * p.h.output + oh) * p.w.output * p.inner;
  band.output_rows = static_cast<int>(stacked ? tile.outer.size() : tile.h.size());
  band.slabs = static_cast<int>(slabs.size());
  band.first_slab_code =
      CodeOf(slabs.begin * p.h.input * p.w.input, slabs.begin * p.h.ksize * p.w.ksize);
  const int64_t depth_divisor = p.d.Count(od, p.exclusive);
  for (int i = 0; i < band.output_rows; ++i) {
    const int64_t o = stacked ? 0 : oh + i, y = p.h.Start(o);
    const int64_t first = Max(y, 0), count = Min(y + p.h.ksize, p.h.input) - first;
    Band::Window& window = band.windows[i];
    window = {stacked ? i : static_cast<int>(first - top), static_cast<int>(count),
              CodeOf((first - y) * p.w.input, (first - y) * p.w.ksize),
              static_cast<int>((z * p.h.input + y) * p.w.input), 1};
    band.input_rows = window.first + window.count;
    if (p.type != PoolingType::kAvg) continue;
    window.divisor = static_cast<float>(
        p.divisor_override != 0 ? p.divisor_override : depth_divisor * p.h.Count(o, p.exclusive));
  }
  return band;
}

// kStride is the stride along W when lanes hold columns, and 0 when they hold channels. kTaps is
// the window's width, or 0 if it is known only at run time. kGuarded is for the tensor's first and
// last bands, whose vectors may overhang it; it sums in the same order, as bands move with the
// thread count.
template <typename Policy, int kStride, int kTaps, bool kGuarded = false>
[[gnu::noinline]] void PoolBand(const ForwardJob& job, const PoolingForwardArgs& args,
                                const Band& band,
                                const Columns<typename Policy::Element>& columns) {
  using T = typename Policy::Element;
  using State = typename Policy::State;
  constexpr bool kChannels = kStride == 0;
  constexpr int kStep = kChannels ? 1 : kStride;
  const PoolingProblem& p = job.problem;
  const int taps = kTaps != 0 ? kTaps : static_cast<int>(p.w.ksize);
  const int64_t inner = kChannels ? p.inner : 1, pitch = p.w.input * inner,
                out_pitch = p.w.output * inner;
  const int64_t slab_pitch = p.h.input * pitch, size = p.input_size(),
                ahead = job.prefetch_distance;
  const int row_code = CodeOf(p.w.input, taps),
            slab_code = CodeOf(p.h.input * p.w.input, p.h.ksize * taps);
  const int input_rows = band.input_rows, output_rows = band.output_rows, slabs = band.slabs;
  if constexpr (!kGuarded) {
    const int64_t last_row = band.input + (slabs - 1) * slab_pitch + (input_rows - 1) * pitch;
    if (band.input + columns.start[0] * inner < 0 ||
        last_row + (columns.start[columns.size - 1] + taps) * inner + int64_t{kStep} * kWidth >
            size) {
      PoolBand<Policy, kStride, 0, true>(job, args, band, columns);
      return;
    }
  }
  const Reader<T> input(args.x, size);
  Policy policy(p, args);
  std::array<State, kMaxStripInputRows> rows;
  std::array<State, kMaxStripRows> totals;
  // When lanes hold columns: for each tap, the lanes in which it is real.
  std::array<Ints, kChannels ? 0 : (kTaps != 0 ? kTaps : kMaxStripWidth)> real;

  const auto pool_strip = [&](int column, int64_t c, int lanes) __attribute__((always_inline)) {
    const int64_t first = band.input + columns.start[column] * inner + c;
    const int begin = columns.begin[column], end = columns.end[column];
    Ints origin = Broadcast<Ints>(columns.start[column]);
    Floats divisor = Broadcast<Floats>(columns.divisor[column]);
    if constexpr (!kChannels) {
      origin = Load(&columns.start[column]);
      divisor = Load(&columns.divisor[column]);
#pragma GCC unroll 4
      for (int j = 0; j < taps; ++j)
        real[j] = (j >= Load(&columns.begin[column])) & (j < Load(&columns.end[column]));
    }
    const auto read = [&](int64_t row, int j) __attribute__((always_inline)) {
      const int64_t at = row + j * inner;
      for (int line = 0; (kChannels || j == 0) && line < kStep * kWidth * int{sizeof(T)};
           line += 64) {
        input.Prefetch(at + ahead + line / int{sizeof(T)});
      }
      const Floats value =
          kGuarded ? input.template Read<kStep>(at) : input.template ReadInside<kStep>(at);
      if constexpr (kChannels) {
        return j >= begin && j < end ? value : Broadcast<Floats>(Policy::kPadding);
      } else {
        return BitCast<Floats>((BitCast<Ints>(value) & real[j]) |
                               (BitCast<int32_t>(+Policy::kPadding) & ~real[j]));
      }
    };

    for (int slab = 0; slab < slabs; ++slab) {
      int64_t row = first + slab * slab_pitch;
      for (int r = 0; r < input_rows; ++r, row += pitch) {
        Floats sum = read(row, 0);
        State state = Policy::Lead(sum, 0);
#pragma GCC unroll 4
        for (int j = 1; j < taps; ++j) {
          const Floats value = read(row, j);
          Policy::Append(state, value, CodeOf(j, j));
          sum += value;
        }
        policy.Witness(sum);
        rows[r] = state;
      }
      int64_t index = band.output + (band.tile.w.begin + column) * inner + c;
      const int depth_code = band.first_slab_code + slab * slab_code;
      for (int o = 0; o < output_rows; ++o, index += out_pitch) {
        const Band::Window& window = band.windows[o];
        const State* from = &rows[window.first];
        int code = depth_code + window.code;
        State state = Policy::Shifted(from[0], code);
        for (int i = 1; i < window.count; ++i)
          Policy::Append(state, Policy::Shifted(from[i], code += row_code));
        if (slab > 0) {
          const State later = std::exchange(state, totals[o]);
          Policy::Append(state, later);
        }
        if (slab + 1 < slabs) {
          totals[o] = state;
        } else {
          policy.Write(state, index, lanes, origin + window.origin, divisor * window.divisor);
        }
      }
    }
    return policy.Settle(lanes);
  };

  const Range channels = band.tile.inner;
  for (int column = 0; column < columns.size; column += kChannels ? 1 : kWidth) {
    for (int64_t c = channels.begin; c < channels.end; c += kWidth) {
      const auto lanes =
          static_cast<int>(Min(kWidth, kChannels ? channels.end - c : columns.size - column));
      if (pool_strip(column, c, lanes)) [[likely]]
        continue;
      Tile strip = band.tile;
      strip.w.begin += column;
      strip.w.end = strip.w.begin + (kChannels ? 1 : lanes);
      strip.inner = {c, kChannels ? c + lanes : 1};
      PoolTile(job, args, strip, nullptr);
    }
  }
}

template <typename Policy>
auto ChooseBandKernel(const PoolingProblem& p) {
  const auto with_stride = [&]<int kStride>() {
    return p.w.ksize == 2
               ? PoolBand<Policy, kStride, 2>
               : (p.w.ksize == 3 ? PoolBand<Policy, kStride, 3> : PoolBand<Policy, kStride, 0>);
  };
  if (p.inner > 1) return with_stride.template operator()<0>();
  if (p.w.stride == 4) return PoolBand<Policy, 4, 0>;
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
          band.input += p.input_plane() * p.inner;
          band.output += p.output_plane() * p.inner;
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
  Types<float, Float16, BFloat16>::TryVisit(job.problem.dtype, [&]<typename T>() {
    if (job.problem.type == PoolingType::kAvg) {
      PoolBands<QuickAverage<T>>(job, args, tile);
    } else {
      VisitBool(job.problem.wants_index(),
                [&]<bool kIndex>() { PoolBands<QuickMax<T, kIndex>>(job, args, tile); });
    }
  });
}

}  // namespace plo::detail::cpu
