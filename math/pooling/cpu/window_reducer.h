#pragma once

// Reduces the input under a row of windows. One class for each thing that lanes can hold.

#include <array>

#include "math/cpu/simd.h"
#include "math/pooling/cpu/jobs.h"

namespace plo::detail::cpu {

// A block of real taps: `depth` slabs of `height` rows, and in each row the taps [begin, end).
struct Box {
  int64_t at;  // The first row's first element, in the input.
  int tap;     // The number of the first row's tap 0.
  int depth, height;
  int begin = 0, end = 0;
};

// The W axis of one tile, worked out once for all of its rows. The last column repeats up to a
// whole vector.
template <typename T>
struct Columns {
  Columns(const PoolingProblem& p, Range range) : size(static_cast<int>(range.size())) {
    const Axis w = p.w;
    const auto set = [&](int i, int64_t at, Range taps, int64_t count) {
      start[i] = static_cast<int32_t>(at);
      begin[i] = static_cast<int32_t>(taps.begin);
      end[i] = static_cast<int32_t>(taps.end);
      divisor[i] = p.divisor_override != 0 ? 1 : static_cast<Lane<T>>(count);
    };
    const auto set_if_at_edge = [&](int i) {
      const int64_t o = range.begin + Min(i, size - 1), at = w.Start(o);
      if (i < size && !w.adaptive && at >= 0 && at <= w.input - w.span()) return false;
      set(i, at, w.Taps(o), p.type == PoolingType::kAvg ? w.Count(o, p.exclusive) : 1);
      return true;
    };
    // A tile of few long rows would spend most of its time on windows that are all alike.
    int first = 0, last = static_cast<int>(RoundUp(size, p.inner == 1 ? kLanes<T> : 1));
    while (first < last && set_if_at_edge(first)) ++first;
    while (first < last && set_if_at_edge(last - 1)) --last;
    for (int i = first; i < last; ++i)
      set(i, (range.begin + i) * w.stride - w.pad_begin, {0, w.ksize}, w.ksize);
  }

  int size;
  std::array<int32_t, kMaxTileColumns> start, begin, end;
  std::array<Lane<T>, kMaxTileColumns> divisor;
};

template <typename Reduction>
class ReducerBase {
 public:
  using T = typename Reduction::Element;
  using State = typename Reduction::State;
  using Ints = typename Reduction::Ints;
  static constexpr int kWidth = kLanes<T>;

  ReducerBase(const PoolingProblem& p, const PoolingForwardArgs& args, const Columns<T>& columns,
              Range channels)
      : reduction_(p, args),
        input_(args.x, p.input_size()),
        columns_(columns),
        channels_(channels),
        inner_(p.inner),
        tap_step_(p.w.dilation * p.inner),
        row_step_(p.h.dilation * p.w.input * p.inner),
        slab_step_(p.d.dilation * p.h.input * p.w.input * p.inner),
        row_taps_(static_cast<int>(p.w.ksize)),
        slab_taps_(static_cast<int>(p.h.ksize * p.w.ksize)),
        stride_(p.w.adaptive ? 0 : p.w.stride),
        long_windows_(p.type != PoolingType::kMax && p.taps() > kMaxTapsInARun) {}

  const Reduction& reduction() const { return reduction_; }

 protected:
  // Calls visit(the row's first element, its first tap number), last row first.
  template <typename F>
  PLO_INLINE void ForEachRow(const Box& box, const F& visit) const {
    for (int i = box.depth - 1; i >= 0; --i) {
      for (int j = box.height - 1; j >= 0; --j) {
        visit(box.at + i * slab_step_ + j * row_step_, box.tap + i * slab_taps_ + j * row_taps_);
      }
    }
  }

  // run(box) gives an array of states. Long windows are summed pairwise.
  template <typename F>
  PLO_INLINE auto Reduce(const Box& box, const F& run) const {
    if constexpr (std::is_class_v<State>) {
      return run(box);
    } else {
      return long_windows_ ? ReduceHalves(box, run) : run(box);
    }
  }

  Reduction reduction_;
  Reader<T> input_;
  const Columns<T>& columns_;
  Range channels_;
  int64_t inner_, tap_step_, row_step_, slab_step_;
  int row_taps_, slab_taps_;
  int64_t stride_;
  bool long_windows_;

 private:
  template <typename F>
  [[gnu::noinline]] auto ReduceHalves(const Box& box, const F& run) const -> decltype(run(box)) {
    if (int64_t{box.depth} * box.height * (box.end - box.begin) <= kMaxTapsInARun) return run(box);
    Box first = box, second = box;
    if (box.depth > 1) {
      first.depth /= 2;
      second.depth -= first.depth;
      second.at += first.depth * slab_step_;
    } else if (box.height > 1) {
      first.height /= 2;
      second.height -= first.height;
      second.at += first.height * row_step_;
    } else {
      first.end = second.begin =
          box.begin + static_cast<int>(RoundUp((box.end - box.begin) / 2, 64));
    }
    auto sums = ReduceHalves(first, run);
    const auto more = ReduceHalves(second, run);
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += more[i];
    return sums;
  }
};

// Each class has ForEachVector(visit), which calls visit(column, channel, lanes in use) for the
// vectors of one row of the tile, and ReduceRow(box, emit), which calls emit(state, column,
// channel, lanes in use) for the same vectors in the same order.

template <typename Reduction>
class ChannelReducer : public ReducerBase<Reduction> {
  using Base = ReducerBase<Reduction>;
  using Base::kWidth, Base::columns_, Base::channels_, Base::input_;

 public:
  using Base::Base;
  using typename Base::Ints, typename Base::State;
  static constexpr Lanes kHolds = Lanes::kChannels;

  template <typename F>
  PLO_INLINE void ForEachVector(const F& visit) const {
    for (int column = 0; column < columns_.size; ++column) {
      for (int64_t c = channels_.begin; c < channels_.end; c += kWidth) {
        visit(column, c, static_cast<int>(Min(kWidth, channels_.end - c)));
      }
    }
  }

  template <typename F>
  PLO_INLINE void ReduceRow(Box box, const F& emit) const {
    constexpr int kUnroll = 4;
    for (int column = 0; column < columns_.size; ++column) {
      box.begin = columns_.begin[column];
      box.end = columns_.end[column];
      const int64_t start = columns_.start[column] * this->inner_;
      int64_t c = channels_.begin;
      for (; c + kUnroll * kWidth <= channels_.end; c += kUnroll * kWidth) {
        const auto states = ReduceChannels<kUnroll>(box, start + c);
#pragma GCC unroll 4
        for (int u = 0; u < kUnroll; ++u) emit(states[u], column, c + u * kWidth, kWidth);
      }
      for (; c < channels_.end; c += kWidth) {
        emit(ReduceChannels<1>(box, start + c)[0], column, c,
             static_cast<int>(Min(kWidth, channels_.end - c)));
      }
    }
  }

 private:
  template <int kCount>
  PLO_INLINE std::array<State, kCount> ReduceChannels(const Box& whole, int64_t start) const {
    return this->Reduce(whole, [this, start](const Box& box) PLO_LAMBDA {
      std::array<State, kCount> states;
      states.fill(Reduction::Empty());
      this->ForEachRow(box, [&](int64_t row, int row_tap) PLO_LAMBDA {
        for (int j = box.end - 1; j >= box.begin; --j) {
          const int64_t at = row + start + j * this->tap_step_;
          const Ints tap = Broadcast<Ints>(row_tap + j);
#pragma GCC unroll 4
          for (int u = 0; u < kCount; ++u) {
            const auto value = kCount == 1 ? input_.Read(at) : input_.ReadInside(at + u * kWidth);
            this->reduction_.Prepend(states[u], value, tap);
          }
        }
      });
      return states;
    });
  }
};

template <typename Reduction>
class ColumnReducer : public ReducerBase<Reduction> {
  using Base = ReducerBase<Reduction>;
  using Base::kWidth, Base::columns_, Base::input_;

 public:
  using Base::Base;
  using typename Base::Ints, typename Base::State, typename Base::T;
  static constexpr Lanes kHolds = Lanes::kColumns;

  template <typename F>
  PLO_INLINE void ForEachVector(const F& visit) const {
    for (int column = 0; column < columns_.size; column += kWidth) {
      visit(column, 0, static_cast<int>(Min(kWidth, columns_.size - column)));
    }
  }

  template <typename F>
  PLO_INLINE void ReduceRow(const Box& box, const F& emit) const {
    ForEachVector([&](int column, int64_t c, int count) PLO_LAMBDA {
      const int64_t stride = this->stride_;
      emit(stride == 1   ? ReduceColumns<1>(box, column)
           : stride == 2 ? ReduceColumns<2>(box, column)
           : stride == 4 ? ReduceColumns<4>(box, column)
                         : ReduceColumns<0>(box, column),
           column, c, count);
    });
  }

 private:
  static PLO_INLINE Ints Entries(const std::array<int32_t, kMaxTileColumns>& table, int column) {
    return Convert<LaneInt<T>>(LoadBits<Vector<int32_t, kWidth>>(&table[column]));
  }

  // A stride of 0 stands for any other spacing.
  template <int kStride>
  PLO_INLINE State ReduceColumns(Box whole, int column) const {
    // At a fixed stride, the range of real taps only moves down from one column to the next.
    const int last = column + kWidth - 1;
    const bool uneven = kStride == 0 && this->stride_ == 0;
    whole.begin = columns_.begin[last];
    whole.end = uneven ? this->row_taps_ : columns_.end[column];
    const int shared_begin = columns_.begin[column], shared_end = uneven ? 0 : columns_.end[last];
    const auto run = [=, this](const Box& box) PLO_LAMBDA {
      const Ints begin = Entries(columns_.begin, column), end = Entries(columns_.end, column);
      const int64_t start = columns_.start[column];
      State state = Reduction::Empty();
      this->ForEachRow(box, [&](int64_t row, int row_tap) PLO_LAMBDA {
        for (int j = box.end - 1; j >= box.begin; --j) {
          const int64_t at = row + j * this->tap_step_;
          const auto value = kStride == 0
                                 ? input_.Gather(at, Entries(columns_.start, column))
                                 : input_.template Read<kStride == 0 ? 1 : kStride>(at + start);
          const Ints tap = Broadcast<Ints>(row_tap + j);
          if (j >= shared_begin && j < shared_end) {
            this->reduction_.Prepend(state, value, tap);
          } else {
            this->reduction_.Prepend(state, value, tap, (j >= begin) & (j < end));
          }
        }
      });
      return std::array{state};
    };
    return this->Reduce(whole, run)[0];
  }
};

template <typename Reduction>
class TapReducer : public ReducerBase<Reduction> {
  using Base = ReducerBase<Reduction>;
  using Base::kWidth, Base::columns_, Base::input_, Base::reduction_;

 public:
  using Base::Base;
  using typename Base::Ints, typename Base::State;
  static constexpr Lanes kHolds = Lanes::kTaps;

  template <typename F>
  PLO_INLINE void ReduceRow(Box box, const F& emit) const {
    for (int column = 0; column < columns_.size; ++column) {
      box.begin = columns_.begin[column];
      box.end = columns_.end[column];
      const auto run = [this, column](const Box& part) PLO_LAMBDA {
        return std::array{ReduceTaps(part, columns_.start[column])};
      };
      emit(Fold(this->Reduce(box, run)[0]), column, 0, 1);
    }
  }

 private:
  PLO_INLINE State ReduceTaps(const Box& box, int64_t start) const {
    // Several chains hide the latency of compare and select.
    constexpr int kChains = 4;
    const int rounds = (box.end - box.begin) / (kChains * kWidth);
    const int rest = box.begin + rounds * kChains * kWidth;
    const Ints iota = Iota<Ints>();
    State total = Reduction::Empty();
    this->ForEachRow(box, [&](int64_t row, int row_tap) PLO_LAMBDA {
      for (int j = rest + (box.end - rest - 1) / kWidth * kWidth; j >= rest; j -= kWidth) {
        reduction_.Prepend(total, input_.Read(row + start + j), iota + (row_tap + j),
                           iota < box.end - j);
      }
      if (rounds == 0) return;
      std::array<State, kChains> states;
      states.fill(Reduction::Empty());
      for (int j = rest - kChains * kWidth; j >= box.begin; j -= kChains * kWidth) {
#pragma GCC unroll 4
        for (int u = 0; u < kChains; ++u) {
          reduction_.Prepend(states[u], input_.ReadInside(row + start + j + u * kWidth),
                             iota + (row_tap + j + u * kWidth));
        }
      }
#pragma GCC unroll 4
      for (const State& state : states) Reduction::Mix(total, state);
    });
    return total;
  }

  template <int kDistance = kWidth / 2>
  static PLO_INLINE State Fold(State state) {
    Reduction::Mix(state, Reduction::template Swapped<kDistance>(state));
    if constexpr (kDistance > 1) return Fold<kDistance / 2>(state);
    return state;
  }
};

}  // namespace plo::detail::cpu
