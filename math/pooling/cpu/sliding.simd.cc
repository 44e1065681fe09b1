// The quick path for large windows at stride 1, whose cost hardly grows with them. A row of the
// tile is padded into scratch memory as [column][channel]. Along it, a maximum's window grows
// fourfold in each pass. Down the rows, van Herk's method cuts the plane into blocks as tall as a
// window, so that each window is the end of one block and the start of the next.

#include "math/pooling/cpu/entry_points.h"
#include "math/pooling/cpu/fast_policies.h"

namespace plo::detail::cpu {
namespace {

template <typename Policy>
class Slider {
  using T = typename Policy::Element;
  using State = typename Policy::State;
  static constexpr bool kIndex = sizeof(State) > sizeof(FloatVector);

 public:
  Slider(const QuickJob& job, const PoolingForwardArgs& args, const Tile& tile, void* scratch)
      : p_(job.problem),
        args_(args),
        tile_(tile),
        shape_(p_, tile.w.size(), tile.inner.size(), kFloatLanes),
        values_(static_cast<float*>(scratch)),
        taps_(reinterpret_cast<int32_t*>(values_ + shape_.line)),
        divisors_(values_ + 2 * shape_.line),
        origins_(reinterpret_cast<int32_t*>(divisors_)),
        prefixes_(reinterpret_cast<State*>(divisors_ + shape_.vectors * kFloatLanes)),
        ring_(prefixes_ + shape_.vectors) {
    for (int64_t column = 0, i = 0; i < shape_.vectors * kFloatLanes; ++column) {
      const int64_t o = Min(tile.w.begin + column, tile.w.end - 1);
      for (const int64_t end = Min(i + shape_.unit, shape_.vectors * kFloatLanes); i < end; ++i) {
        if constexpr (Policy::kSums) {
          divisors_[i] =
              p_.divisor_override != 0 ? 1 : static_cast<float>(p_.w.Count(o, p_.exclusive));
        } else {
          origins_[i] = static_cast<int32_t>(p_.w.Start(o));
        }
      }
    }
  }

  [[gnu::noinline]] bool Run() const {
    Policy policy(p_, args_);
    const auto height = static_cast<int>(p_.h.ksize), row_label = TapLabels(p_).row;
    const int64_t vectors = shape_.vectors;
    for (int64_t n = tile_.outer.begin; n < tile_.outer.end; ++n) {
      // Rows are counted from the padding's top, and blocks from row 0 whatever the tile.
      for (int64_t row = tile_.h.begin; row < tile_.h.end + height - 1; ++row) {
        const int slot = static_cast<int>(row % height);
        const int64_t y = row - p_.h.pad_begin, oh = row - (height - 1);
        const bool real = y >= 0 && y < p_.h.input, starts = slot == 0 || row == tile_.h.begin;
        const bool ends = slot + 1 == height, writes = oh >= tile_.h.begin;
        if (real) policy.Witness(CopyRow(n, y));
        const Finish finish = real ? Widen() : Finish{};
        const int row_tap = static_cast<int>(row - tile_.h.begin) * row_label;
        const int window_tap = static_cast<int>(tile_.h.begin - oh) * row_label;
        const auto row_origin = static_cast<int32_t>(p_.h.Start(oh) * p_.w.input);
        const float row_divisor = writes ? RowDivisor(p_, 0, oh) : 1;
        State *const own = ring_ + slot * vectors, *const prefixes = prefixes_;
        const State* const suffixes = own + vectors;
        const int64_t first =
            ((n * p_.h.output + oh) * p_.w.output + tile_.w.begin) * p_.inner + tile_.inner.begin;
        const int64_t runs = shape_.runs, run_length = shape_.run_length, inner = p_.inner;
        int64_t v = 0;
        for (int64_t run = 0; run < runs; ++run) {
          for (int64_t i = 0; i < run_length; i += kFloatLanes, ++v) {
            State state = real ? Policy::Shifted(Along(finish, v * kFloatLanes), row_tap)
                               : Policy::Lead(Broadcast<FloatVector>(Policy::kPadding), 0);
            own[v] = state;
            if (!starts) state = Joined<Policy>(prefixes[v], state);
            prefixes[v] = state;
            if (!writes) continue;
            if (!ends) state = Joined<Policy>(suffixes[v], state);
            policy.Write(Policy::Shifted(state, window_tap), first + run * inner + i,
                         static_cast<int>(Min(run_length - i, kFloatLanes)),
                         Load(origins_ + v * kFloatLanes) + row_origin,
                         Load(divisors_ + v * kFloatLanes) * row_divisor);
          }
        }
        if (ends) MakeSuffixes(static_cast<int>(Max(tile_.h.begin - oh, 1)));
      }
    }
    return policy.Settle();
  }

 private:
  // The last step along a row: `count` stretches a `span` apart, the last of which starts at
  // `last`.
  struct Finish {
    int span = 1, count = 0, last = 0;
  };

  // Returns the sum of what it read.
  PLO_INLINE FloatVector CopyRow(int64_t n, int64_t y) const {
    const Reader<T> input(args_.x, p_.input_size());
    const int64_t start = p_.w.Start(tile_.w.begin), unit = shape_.unit, inner = p_.inner;
    const int64_t begin = Max(start, 0),
                  end = Min(p_.w.Start(tile_.w.end - 1) + p_.w.ksize, p_.w.input);
    const int64_t row = ((n * p_.h.input + y) * p_.w.input + begin) * inner + tile_.inner.begin;
    const int64_t runs = shape_.packed ? 1 : end - begin, ahead = p_.w.input * inner;
    const int64_t length = shape_.packed ? (end - begin) * unit : tile_.inner.size();
    const auto padding = Broadcast<FloatVector>(Policy::kPadding);
    float* const values = values_;
    for (int64_t i = 0; i < (begin - start) * unit; i += kFloatLanes)
      Store(values + i, padding, kFloatLanes);
    FloatVector sum{};
    for (int64_t run = 0; run < runs; ++run) {
      float* to = values + (begin - start + run) * unit;
      for (int64_t i = 0, at = row + run * inner; i < length; i += kFloatLanes) {
        const FloatVector value = input.Read(at + i);
        input.Prefetch(at + i + ahead);
        sum += value;
        Store(to + i, Policy::kSums ? value : Larger(value, padding), kFloatLanes);
      }
    }
    for (int64_t i = (end - start) * unit, stop = shape_.line - kFloatLanes; i < stop;
         i += kFloatLanes) {
      Store(values + i, padding, kFloatLanes);
    }
    return sum;
  }

  // The stretch that starts `columns` after cell i. Those of one tap have no numbers stored.
  PLO_INLINE State Stretch(int64_t i, int columns, bool single) const {
    i += columns * shape_.unit;
    if constexpr (Policy::kSums) {
      return Load(values_ + i);
    } else if constexpr (kIndex) {
      return {Load(values_ + i),
              single ? Broadcast<IntVector>(columns) : Load(taps_ + i) + columns};
    } else {
      return {Load(values_ + i), {}};
    }
  }

  PLO_INLINE Finish Widen() const {
    const auto width = static_cast<int>(p_.w.ksize);
    int span = 1;
    if constexpr (!Policy::kSums) {
      for (; 4 * span < width; span *= 4) {
        const int64_t cells = (tile_.w.size() + width - 4 * span) * shape_.unit;
        for (int64_t i = 0; i < cells; i += kFloatLanes) {
          State state = Stretch(i, 0, span == 1);
          Unrolled<3>([&](int k) PLO_LAMBDA {
            Policy::Append(state, Stretch(i, (k + 1) * span, span == 1));
          });
          Store(values_ + i, state.value, kFloatLanes);
          if constexpr (kIndex) Store(taps_ + i, state.tap, kFloatLanes);
        }
      }
    }
    // Stretches may overlap, as the earlier of equals wins.
    return {span, (width + span - 1) / span, width - span};
  }

  PLO_INLINE State Along(Finish finish, int64_t i) const {
    const bool single = finish.span == 1;
    State state = Stretch(i, 0, single);
    for (int k = 1; k < finish.count; ++k) {
      Policy::Append(state, Stretch(i, std::min(k * finish.span, finish.last), single));
    }
    return state;
  }

  // Has each row of a block, from that slot on, stand for itself and all below it.
  PLO_INLINE void MakeSuffixes(int first_slot) const {
    const int64_t vectors = shape_.vectors;
    State* const ring = ring_;
    for (int64_t i = (p_.h.ksize - 1) * vectors - 1; i >= first_slot * vectors; --i) {
      Policy::Append(ring[i], ring[i + vectors]);
    }
  }

  const PoolingProblem p_;
  const PoolingForwardArgs args_;
  const Tile tile_;
  const SlidingShape shape_;
  float* const values_;
  int32_t* const taps_;
  float* const divisors_;  // For an average, per cell of an output row; for a maximum, origins_.
  int32_t* const origins_;
  State *const prefixes_, *const ring_;
};

}  // namespace

bool PoolSliding(const QuickJob& job, const PoolingForwardArgs& args, const Tile& tile,
                 Shifts /*shifts*/, void* scratch) {
  bool ordinary = true;
  VisitQuickPolicy(job.problem, [&]<typename Policy>() {
    const Slider<Policy> slider(job, args, tile, scratch);
    ordinary = slider.Run();
  });
  return ordinary;
}

}  // namespace plo::detail::cpu
