// Pooling by lines; line_job.h has the words. Rows are reduced first, which needs no shuffle
// whatever the channels and the stride. A batch is then one flat run, so short rows fill their
// vectors too.

#include "math/pooling/cpu/cells.h"
#include "math/pooling/cpu/entry_points.h"
#include "math/pooling/cpu/fast_policies.h"

namespace plo::detail::cpu {
namespace {

enum class Outcome : uint8_t { kDone, kNan, kNegativeZero };

template <typename T, Work kWork>
class Liner {
  using Real = Compute<T>;
  using Cells = cpu::Cells<Real, kWork>;
  using Reals = typename Cells::Reals;
  using Label = typename Cells::Label;
  using Labels = typename Cells::Labels;
  static constexpr int kWidth = kLanes<T>;
  static constexpr bool kGradient = kWork == Work::kGradient;

 public:
  Liner(const LineJob& job, const void* source, const PoolingForwardArgs& results, void* scratch)
      : job_(job),
        p_(job.problem),
        source_(source, p_.outer * job.source_slabs * job.source_rows * job.w.input * p_.inner),
        out_(static_cast<T*>(results.out)),
        winners_(p_, results),
        labels_(p_),
        lines_(static_cast<Real*>(scratch)),
        reduced_(lines_ + 2 * job.cells),
        extras_(lines_ + 4 * job.cells),
        has_origins_(Cells::kLabelled && (p_.mask_bytes != 0 || p_.offset_bytes > 2)) {}

  [[gnu::noinline]] Outcome Run(const Tile& tile) {
    const int64_t depth = kGradient ? p_.d.input : p_.d.output;
    const int64_t height = kGradient ? p_.h.input : p_.h.output, row = job_.w.output * p_.inner;
    const bool is_whole = tile.w.size() == job_.w.output && job_.columns == job_.w.output;
    Pad(0, job_.cells - kWidth);
    Piece piece = PieceAt(tile.w.begin, tile.w.end);
    // Planes of one row are stacked, as if they were the rows of one plane.
    const bool stacks = p_.d.IsAbsent() && p_.h.IsAbsent();
    const Range planes = stacks ? Range{0, 1} : tile.outer, rows = stacks ? tile.outer : tile.h;
    int64_t first = 0;
    int lines = 0;
    for (int64_t n = planes.begin; n < planes.end; ++n) {
      for (int64_t d = tile.d.begin; d < tile.d.end; ++d) {
        for (int64_t h = rows.begin, column = tile.w.begin; h < rows.end;) {
          const int64_t index = ((n * depth + d) * height + h) * row + column * p_.inner;
          if (lines != 0 && (!is_whole || lines == job_.lines || index != first + lines * row)) {
            if (!Finish(piece, first, lines)) return Outcome::kNegativeZero;
            lines = 0;
          }
          if (lines == 0) first = index;
          if (!is_whole) {
            piece = PieceAt(column, tile.w.end);
            Pad(0, piece.before);
            Pad(piece.before + piece.length, piece.extent);
          }
          const Stack stack{lines,
                            is_whole ? static_cast<int>(Min(job_.lines - lines, rows.end - h)) : 1,
                            stacks ? h : n,
                            job_.slabs[d],
                            job_.rows + (stacks ? 0 : h),
                            stacks};
          AddLines(piece, stack);
          lines += stack.count;
          column += job_.columns;
          if (column < tile.w.end) continue;
          column = tile.w.begin;
          h += stack.count;
        }
      }
    }
    if (!Finish(piece, first, lines)) return Outcome::kNegativeZero;
    // NOLINTNEXTLINE(misc-redundant-expression)
    return AnyLane(witness_ != witness_) ? Outcome::kNan : Outcome::kDone;
  }

 private:
  // Some columns of results, and their line: so many cells of padding, and then real ones.
  struct Piece {
    int64_t column, start, first_source;
    int columns, sources, before, length, extent;
  };

  Piece PieceAt(int64_t column, int64_t end) const {
    const Axis& w = job_.w;
    const int64_t columns = Min(end - column, job_.columns), start = w.Start(column);
    const int64_t stop = w.Start(column + columns - 1) + w.span();
    const int64_t from = Min(Max(start, 0), stop), to = Max(Min(stop, w.input), from);
    const auto cells = [&](int64_t count) { return static_cast<int>(count * p_.inner); };
    return {column,
            start,
            from,
            static_cast<int>(columns),
            static_cast<int>(to - from),
            cells(from - start),
            cells(to - from),
            cells(stop - start)};
  }

  PLO_INLINE void Pad(int begin, int end) const {
    for (int i = begin; i < end; i += kWidth) Cells::Padding().Put(lines_ + i, job_.cells);
  }

  // Adjacent lines of a batch. They are of one slab, or else each of a plane of its own.
  struct Stack {
    LineSources RowsOf(int i) const { return rows[of_planes ? 0 : i]; }

    int line, count;
    int64_t plane;
    LineSources slabs;
    const LineSources* rows;
    bool of_planes;
  };

  PLO_INLINE void AddLines(const Piece& piece, const Stack& stack) {
    const int64_t plane = job_.source_slabs * job_.source_rows * job_.w.input * p_.inner;
    const int64_t planes_after = p_.outer - stack.plane - (stack.of_planes ? stack.count : 1);
    const LineSources last = stack.RowsOf(stack.count - 1);
    const int64_t rows_after =
        job_.source_rows - last.first - last.count * p_.h.dilation - p_.h.dilation;
    const bool is_inside =
        Max(planes_after * plane, rows_after * job_.w.input * p_.inner) >= 4 * kWidth;
    const int vectors = (piece.length + kWidth - 1) / kWidth;
    if (!is_inside) {
      ReduceRows<1, true>(piece, stack);
    } else if (vectors % 3 == 0 && vectors % 4 != 0) {
      ReduceRows<3>(piece, stack);
    } else {
      vectors <= 2 ? (vectors == 1 ? ReduceRows<1>(piece, stack) : ReduceRows<2>(piece, stack))
                   : ReduceRows<4>(piece, stack);
    }
    if (Cells::kSums || has_origins_) SetExtras(piece, stack);
  }

  // So many vectors at a time, the last of which may overhang the line.
  template <int kCount, bool kGuarded = false>
  [[gnu::noinline]] void ReduceRows(const Piece& piece, const Stack stack) {
    const int64_t row = job_.w.input * p_.inner, slab = job_.source_rows * row;
    const int64_t plane = job_.source_slabs * slab, plane_step = stack.of_planes ? plane : 0;
    const int64_t row_step = row * p_.h.dilation, slab_step = slab * p_.d.dilation;
    const int apart = job_.cells, pitch = job_.pitch, length = piece.length,
              slabs = stack.slabs.count;
    const int row_label = labels_.row, slab_label = labels_.slab;
    // No earlier line has read a line's last rows.
    const auto fresh = static_cast<int>(kGradient ? 1 : p_.h.stride);
    const Reader<T> source = source_;
    Reals witness = witness_;
    Labels zeros = zeros_;
    int64_t origin = stack.plane * plane + stack.slabs.first * slab + piece.first_source * p_.inner;
    Real* to = lines_ + stack.line * pitch + piece.before;
    for (int line = 0; line < stack.count; ++line, origin += plane_step, to += pitch) {
      const LineSources rows = stack.RowsOf(line);
      const bool reads = !kGradient || (slabs != 0 && rows.count != 0);
      int at = 0;
      for (; reads && at < length; at += kCount * kWidth) {
        Cells cells[kCount];
        const auto take = [&]<bool kLeads>(int k, int j) PLO_LAMBDA {
          const int64_t from = origin + rows.first * row + at + k * slab_step + j * row_step;
          constexpr int kLine = 64 / sizeof(T);
          if (kCount == 1 || j + fresh >= rows.count) {
            Unrolled<(kCount * kWidth + kLine - 1) / kLine>(
                [&](int i) PLO_LAMBDA { source.Prefetch(from + kAhead + i * kLine); });
          }
          const auto label =
              Broadcast<Labels>((stack.slabs.tap + k) * slab_label + (rows.tap + j) * row_label);
          Reals sum;
          Unrolled<kCount>([&](int u) PLO_LAMBDA {
            Reals value =
                kGuarded ? source.Read(from + u * kWidth) : source.ReadInside(from + u * kWidth);
            if constexpr (kGradient)
              value *= static_cast<Real>(job_.slab_shares[stack.slabs.first + k] *
                                         job_.row_shares[rows.first + j]);
            if constexpr (kLeads) {
              cells[u] = {value, label};
            } else {
              cells[u].template Append<true>({value, label});
            }
            sum = u == 0 ? value : sum + value;
          });
          if constexpr (!Cells::kSums) witness += sum;
        };
        take.template operator()<true>(0, 0);
        for (int j = 1; j < rows.count; ++j) take.template operator()<false>(0, j);
        if (slabs > 1) [[unlikely]] {
          for (int k = 1; k < slabs; ++k) {
            for (int j = 0; j < rows.count; ++j) take.template operator()<false>(k, j);
          }
        }
        Unrolled<kCount>([&](int u) PLO_LAMBDA {
          cells[u].Put(to + at + u * kWidth, apart);
          if constexpr (kWork == Work::kMax)
            zeros |= BitCast<Labels>(cells[u].value) == std::numeric_limits<Label>::min();
        });
      }
      const int end = std::max(at, length);
      for (at = reads ? length : 0; at < end; at += kWidth) Cells::Padding().Put(to + at, apart);
    }
    witness_ = witness;
    zeros_ = zeros;
  }

  [[gnu::noinline]] void SetExtras(const Piece piece, const Stack stack) {
    for (int i = 0, line = stack.line; i < stack.count; ++i, ++line) {
      const LineSources rows = stack.RowsOf(i);
      if constexpr (kGradient) {
        RescaleEdges(piece, lines_ + line * job_.pitch + piece.before);
      } else if constexpr (Cells::kSums) {
        SetDivisors(piece, line, stack.slabs.divisor * rows.divisor);
      } else {
        SetOrigins(piece, line,
                   (stack.slabs.start * p_.h.input + rows.start) * p_.w.input + piece.start);
      }
    }
  }

  // Calls visit(window, its taps that count) for those at the ends of a row that have too few.
  template <typename F>
  PLO_INLINE void ForEachShortWindow(int64_t begin, int64_t end, const F& visit) const {
    const Range full = job_.full_windows;
    for (int64_t o = begin; o < Min(full.begin, end); ++o) visit(o - begin, job_.ShortCount(o));
    for (int64_t o = Max(full.end, begin); o < end; ++o) visit(o - begin, job_.ShortCount(o));
  }

  PLO_INLINE void RescaleEdges(const Piece& piece, Real* cells) const {
    const int64_t inner = p_.inner;
    ForEachShortWindow(piece.first_source, piece.first_source + piece.sources,
                       [&](int64_t o, int count) PLO_LAMBDA {
                         const Real factor =
                             static_cast<Real>(p_.w.ksize) / static_cast<Real>(count);
                         for (int64_t c = 0; c < inner; ++c) cells[o * inner + c] *= factor;
                       });
  }

  // Most lines find theirs in place, from the batch before.
  PLO_INLINE void SetDivisors(const Piece& piece, int line, int rows) {
    const std::pair<int64_t, int> key{piece.column, rows};
    if (line < lines_with_divisors_ && divisors_of_[line] == key) return;
    divisors_of_[line] = key;
    lines_with_divisors_ = std::max(lines_with_divisors_, line + 1);
    const int64_t inner = p_.inner;
    Real* to = extras_ + line * piece.columns * inner;
    const int64_t usual = p_.divisor_override != 0 ? p_.divisor_override : rows * p_.w.ksize;
    const auto divisor = Broadcast<Reals>(static_cast<Real>(usual));
    for (int i = 0, count = static_cast<int>(piece.columns * inner); i < count; i += kWidth)
      StoreBits(to + i, divisor, std::min(count - i, kWidth));
    ForEachShortWindow(piece.column, piece.column + piece.columns,
                       [&](int64_t o, int count) PLO_LAMBDA {
                         for (int64_t c = 0; c < inner; ++c)
                           to[o * inner + c] = static_cast<Real>(rows * count);
                       });
  }

  PLO_INLINE void SetOrigins(const Piece& piece, int line, int64_t origin) const {
    const auto count = static_cast<int>(piece.columns * p_.inner);
    Real* const to = extras_ + line * count;
    const int32_t* starts = job_.starts;
    for (int i = 0; i < count; i += kWidth)
      StoreBits(to + i, Cells::LabelsAt(starts + i) + static_cast<Label>(origin), kWidth);
  }

  // Of each window: `groups` stretches of `group` taps from `grouped`, then single taps from
  // `cells`.
  struct Taps {
    const Real *grouped, *cells;
    int groups, group, count, step, label, apart;

    template <int kCount>
    PLO_INLINE void Reduce(int at, Cells (&sums)[kCount]) const {
      const auto append = [&](const Real* from, int tap) PLO_LAMBDA {
        Unrolled<kCount>([&](int u) PLO_LAMBDA {
          sums[u].template Append<false>(
              Cells::At(from + at + tap * step + u * kWidth, apart, tap * label));
        });
      };
      Unrolled<kCount>([&](int u)
                           PLO_LAMBDA { sums[u] = Cells::At(grouped + at + u * kWidth, apart); });
      int tap = group;
      for (; tap < groups * group; tap += group) append(grouped, tap);
      for (; tap < count; ++tap) append(cells, tap);
    }
  };

  // For every cell below `count`, as if a window began there.
  [[gnu::noinline]] void ReduceEverywhere(const Taps taps, int count) const {
    Real* const to = reduced_;
    for (int at = 0; at < count; at += 4 * kWidth) {
      Cells cells[4];
      taps.Reduce(at, cells);
      Unrolled<4>([&](int u) PLO_LAMBDA { cells[u].Put(to + at + u * kWidth, taps.apart); });
    }
  }

  // False, with nothing written, if it takes labels to tell which zero wins.
  [[gnu::noinline]] bool Finish(const Piece& piece, int64_t first, int lines) const {
    if (AnyLane(zeros_)) return false;
    const auto inner = static_cast<int>(p_.inner), width = static_cast<int>(p_.w.ksize);
    const auto step = static_cast<int>(p_.w.dilation * inner),
               stride = static_cast<int>(p_.w.stride);
    const int used = (lines - 1) * job_.pitch + piece.extent,
              results = lines * piece.columns * inner;
    Taps taps{lines_, lines_, 1, 1, width, step, labels_.column, job_.cells};
    if (const int group = job_.group; group > 1) {
      taps.count = group;
      ReduceEverywhere(taps, used - (group - 1) * step);
      taps = {reduced_, lines_, width / group, group, width, step, labels_.column, job_.cells};
    }

    T* const out = out_ + first;
    const Real* const extras = extras_;
    const WinnerWriter winners = winners_;
    const bool numbered = labels_.numbered, writes_winners = p_.wants_index();
    // A vector may run into later results of the batch.
    const auto write = [&](const Cells& cells, int at) PLO_LAMBDA {
      const int count = std::min(results - at, kWidth);
      Prefetch(out, at + kAhead);
      Store(out + at,
            kWork == Work::kAverage ? cells.value / LoadBits<Reals>(extras + at) : cells.value,
            count);
      if (Cells::kLabelled && writes_winners)
        cells.WriteWinners(winners, numbered, LoadBits<Labels>(extras + at), first + at, count);
    };

    if (const int32_t* picks = job_.picks) {
      ReduceEverywhere(taps, used - (width - 1) * step);
      const Real* const reduced = reduced_;
      for (int at = 0; at < results; at += kWidth) {
        const int base = picks[at], last = picks[at + kWidth - 1] - base;
        const Labels lanes = Cells::LabelsAt(picks + at) - base;
        Cells cells = Cells::At(reduced + base, taps.apart).Permuted(lanes);
        for (int next = kWidth; next <= last; next += kWidth)
          cells.Take(lanes >= next, Cells::At(reduced + base + next, taps.apart).Permuted(lanes));
        write(cells, at);
      }
      return true;
    }
    const int runs = stride == 1 ? 1 : piece.columns, run = piece.columns * inner / runs;
    const int pitch = job_.pitch;
    for (int line = 0, at = 0; line < lines; ++line) {
      for (int number = 0; number < runs; ++number, at += run) {
        const int from = line * pitch + number * stride * inner;
        const auto finish = [&]<int kCount>(int i) PLO_LAMBDA {
          Cells cells[kCount];
          taps.Reduce(from + i, cells);
          Unrolled<kCount>([&](int u) PLO_LAMBDA { write(cells[u], at + i + u * kWidth); });
        };
        int i = 0;
        for (; i + 3 * kWidth < run; i += 4 * kWidth) finish.template operator()<4>(i);
        for (; i < run; i += kWidth) finish.template operator()<1>(i);
      }
    }
    return true;
  }

  const LineJob job_;
  const PoolingProblem& p_;
  const Reader<T> source_;
  T* const out_;
  const WinnerWriter winners_;
  const TapLabels labels_;
  // The last has each result's divisor, or the position of its tap 0.
  Real *const lines_, *const reduced_, *const extras_;
  const bool has_origins_;
  Reals witness_{};  // A sum of all taps, in which a NaN sticks.
  Labels zeros_{};
  std::array<std::pair<int64_t, int>, kMaxLines> divisors_of_;
  int lines_with_divisors_ = 0;
};

}  // namespace

bool PoolLines(const LineJob& job, const void* source, const PoolingForwardArgs& results,
               const Tile& tile, void* scratch) {
  Outcome outcome = Outcome::kDone;
  Floats::TryVisit(job.problem.dtype, [&]<typename T>() {
    const auto run = [&]<Work kWork>() {
      outcome = Liner<T, kWork>(job, source, results, scratch).Run(tile);
    };
    VisitWork(job.problem, job.backward, run);
    // Which zero wins depends on which is the first.
    if (outcome == Outcome::kNegativeZero) run.template operator()<Work::kLabelledMax>();
  });
  return outcome == Outcome::kDone;
}

}  // namespace plo::detail::cpu
