#include "math/copy/pad.h"

#include <algorithm>
#include <cstring>

#include "math/copy/kernels.h"
#include "math/cpu/threads.h"
#include "math/cpu/widest.h"
#include "math/loops/staging.h"

namespace plo::detail {
namespace {

constexpr int64_t kChunk = 512, kAhead = 2048;

// Calls visit(row, begin, end) on the parts of rows that make up the threads' even shares.
template <bool kVectorizes, typename F>
void ForEachPartOfRow(int64_t rows, int64_t width, int64_t work, const F& visit) {
  const int threads = cpu::ThreadsFor(static_cast<double>(work));
  cpu::ParallelFor(rows * width, threads, [&](int64_t begin, int64_t end, int) {
    cpu::WithWidestVectors<kVectorizes>([&] {
      for (int64_t row = begin / width; row * width < end; ++row)
        visit(row, Max(begin - row * width, 0), Min(end - row * width, width));
    });
  });
}

// For short rows, which cannot each work it out: what each element of the borders copies.
struct BorderTable {
  explicit BorderTable(const Padding& p)
      : before(p.along().first * p.cell()), count(p.padded_width() - p.width()) {
    exists = p.along().step == 1 && before >= 0 && before <= count && count <= kChunk &&
             p.width() <= kChunk;
    for (int64_t k = 0; exists && k < count; ++k) {
      columns[k] = static_cast<int>(k < before ? k : k + p.width());
      sources[k] = static_cast<int>(p.SourceInRow(columns[k]));
    }
  }

  int64_t before, count;
  bool exists;
  int columns[kChunk], sources[kChunk];
};

template <typename Word>
void PadShortRow(const BorderTable& table, int64_t width, Word constant, const Word* from,
                 Word* to) {
  cpu::PrefetchBytes(from, kAhead, width * sizeof(Word));
  cpu::PrefetchBytes(to, kAhead, (width + table.count) * sizeof(Word));
  if (width != 0) memcpy(to + table.before, from, width * sizeof(Word));
  for (int64_t k = 0; k < table.count; ++k)
    to[table.columns[k]] = table.sources[k] < 0 ? constant : from[table.sources[k]];
}

template <typename T>
void SumShortRow(const Padding& p, const BorderTable& table, const T* padded, T* to, int64_t row) {
  const int64_t width = p.width();
  Padding::RowCopy copy = p.CopyOfRow(row, 0);
  cpu::PrefetchBytes(padded + copy.start, kAhead, p.padded_width() * sizeof(T));
  cpu::PrefetchBytes(to, kAhead, width * sizeof(T));
  if (copy.copies == 1 && p.lone_end() - p.lone_begin() == width) {
    memcpy(to, padded + copy.start + table.before, width * sizeof(T));
    return;
  }
  double sums[kChunk];
  for (int64_t number = 0; number < copy.copies; ++number) {
    const T* from = padded + (number == 0 ? copy : p.CopyOfRow(row, number)).start;
    if (number == 0) {
#pragma omp simd
      for (int64_t j = 0; j < width; ++j) sums[j] = from[table.before + j];
    } else {
#pragma omp simd
      for (int64_t j = 0; j < width; ++j) sums[j] += from[table.before + j];
    }
    for (int64_t k = 0; k < table.count; ++k) {
      if (table.sources[k] >= 0) sums[table.sources[k]] += from[table.columns[k]];
    }
  }
#pragma omp simd
  for (int64_t j = 0; j < width; ++j) to[j] = Narrow<T>(sums[j]);
}

template <typename Word>
[[gnu::noinline]] void PadRow(const Padding& p, Word constant, const Word* from, Word* to,
                              int64_t begin, int64_t end) {
  const Padding::Axis& a = p.along();
  const int64_t cell = p.cell(), shift = a.first * cell;
  const auto one_by_one = [&](int64_t column, int64_t stop) {
    if (column >= stop) return;
    for (int64_t position = cell == 1 ? column : Quotient(column, cell); column < stop;
         ++position) {
      const int64_t source = p.Source(a, position), moved = (source - position) * cell;
      for (const int64_t next = Min((position + 1) * cell, stop); column < next; ++column)
        to[column] = source < 0 ? constant : from[column + moved];
    }
  };
  if (a.step != 1 && cell == 1 && end - begin == a.padded) {
    std::fill(to, to + end, constant);
    for (int64_t i = 0; i < a.size; ++i) to[a.first + i * a.step] = from[i];
    return;
  }
  if (a.step != 1) return one_by_one(begin, end);
  const int64_t first = std::clamp(shift, begin, end);
  const int64_t last = std::clamp(shift + p.width(), first, end);
  one_by_one(begin, first);
  if (first < last) memcpy(to + first, from + (first - shift), (last - first) * sizeof(Word));
  one_by_one(last, end);
}

template <typename T>
void SumRow(const Padding& p, const T* padded, T* to, int64_t row, int64_t begin, int64_t end) {
  const int64_t cell = p.cell(), shift = p.along().first * cell;
  const auto [start, copies] = p.CopyOfRow(row, 0);
  while (begin < end) {
    // A stretch of elements whose copies all lie at the same distances.
    const bool is_lone = begin >= p.lone_begin() && begin < p.lone_end();
    const int64_t position = is_lone ? 0 : Quotient(begin, cell);
    int64_t count = Min(is_lone ? p.lone_end() : (position + 1) * cell, end) - begin;
    if (is_lone && copies == 1) {
      std::copy_n(padded + start + shift + begin, count, to + begin);
      begin += count;
      continue;
    }
    count = Min(count, kChunk);
    double sums[kChunk];
    std::fill_n(sums, count, 0);
    for (int64_t number = 0; number < copies; ++number) {
      const T* from = padded + (number == 0 ? start : p.CopyOfRow(row, number).start) + begin;
      const auto add = [&](int64_t distance) {
#pragma omp simd
        for (int64_t j = 0; j < count; ++j) sums[j] += from[distance + j];
      };
      if (is_lone) add(shift);
      if (!is_lone) p.ForEachCopyInRow(position, add);
    }
#pragma omp simd
    for (int64_t j = 0; j < count; ++j) to[begin + j] = Narrow<T>(sums[j]);
    begin += count;
  }
}

}  // namespace

Padding::Padding(const std::vector<Axis>& axes, Border border) : border_(border) {
  const auto is_whole = [](const Axis& a) {
    return a.size == a.padded && a.first == 0 && (a.step == 1 || a.size <= 1);
  };
  std::vector<Axis> merged;
  for (size_t i = axes.size(); i-- > 0;) {
    if (is_whole(axes[i]) && merged.empty()) {
      cell_ *= axes[i].size;
    } else if (is_whole(axes[i]) && is_whole(merged.back())) {
      merged.back().size = merged.back().padded *= axes[i].size;
    } else {
      merged.push_back(is_whole(axes[i]) ? Axis{axes[i].size, axes[i].size} : axes[i]);
    }
  }
  if (merged.empty()) merged.push_back({1, 1});
  PLO_ENFORCE(merged.size() <= axes_.size(), "at most {} axes can be told apart, got {}",
              axes_.size(), axes.size());
  for (size_t k = 1; k < merged.size(); ++k) {
    rows_ *= merged[k].size;
    padded_rows_ *= merged[k].padded;
  }
  is_small_ = Max(rows_, padded_rows_) <= INT32_MAX;
  for (const Axis& axis : merged) axes_[rank_++] = LevelOf(axis);
}

Padding::Level Padding::LevelOf(const Axis& axis) const {
  const int64_t before = axis.first, after = axis.padded - axis.size - axis.first;
  // How far in from an end the positions reach that a border there copies.
  const auto reach = [&](int64_t own, int64_t opposite) -> int64_t {
    if (border_ == Border::kWrap) return opposite;
    if (border_ == Border::kConstant || own == 0) return 0;
    return border_ == Border::kEdge ? 1 : own + (border_ == Border::kReflect);
  };
  const auto divider = [](int64_t size) {
    return Divider(std::clamp<int64_t>(size, 1, INT32_MAX));
  };
  return {axis, reach(before, after), axis.size - reach(after, before), divider(axis.size),
          divider(axis.padded)};
}

void Padding::Pad([[maybe_unused]] Target target, size_t element_size, const void* constant,
                  const void* x, void* padded) const {
  const int64_t count = padded_rows_ * padded_width();
  if (count == 0) return;
#if PLO_WITH_CUDA
  if (target.device == Device::kCUDA)
    return cuda::Pad(target.stream, *this, element_size, constant, x, padded);
#endif
  const BorderTable table(*this);
  VisitWord(element_size, [&]<typename Word>() {
    Word value = 0;
    memcpy(&value, constant, sizeof(Word));
    ForEachPartOfRow<false>(padded_rows_, padded_width(), count,
                            [&](int64_t row, int64_t begin, int64_t end) {
                              Word* to = static_cast<Word*>(padded) + row * padded_width();
                              const int64_t source = SourceOfRow(row);
                              if (source < 0) return std::fill(to + begin, to + end, value);
                              const Word* from = static_cast<const Word*>(x) + source;
                              if (table.exists && end - begin == padded_width())
                                return PadShortRow(table, width(), value, from, to);
                              PadRow(*this, value, from, to, begin, end);
                            });
  });
}

#if PLO_WITH_CUDA
bool Padding::CanTurn(Device device, size_t element_size, int64_t channels) const {
  return device == Device::kCUDA && cuda::CanPadTurning(*this, element_size, channels);
}

void Padding::PadTurning(Target target, size_t element_size, int64_t images, const void* constant,
                         const void* x, void* padded) const {
  cuda::PadTurning(target.stream, *this, element_size, images, constant, x, padded);
}
#else
bool Padding::CanTurn(Device, size_t, int64_t) const { return false; }
void Padding::PadTurning(Target, size_t, int64_t, const void*, const void*, void*) const {}
#endif

void Padding::SumCopies([[maybe_unused]] Target target, DType dtype, const void* padded,
                        void* x) const {
  if (rows_ * width() == 0) return;
#if PLO_WITH_CUDA
  if (target.device == Device::kCUDA)
    return cuda::SumPadded(target.stream, *this, dtype, padded, x);
#endif
  const BorderTable table(*this);
  Floats::Visit(dtype, [&]<typename T>() {
    ForEachPartOfRow<(sizeof(T) < 8)>(rows_, width(), padded_rows_ * padded_width(),
                                      [&](int64_t row, int64_t begin, int64_t end) {
                                        const auto* from = static_cast<const T*>(padded);
                                        T* to = static_cast<T*>(x) + row * width();
                                        if (table.exists && end - begin == width())
                                          return SumShortRow(*this, table, from, to, row);
                                        SumRow(*this, from, to, row, begin, end);
                                      });
  });
}

}  // namespace plo::detail
