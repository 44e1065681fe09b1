#pragma once

// A row-major tensor placed within another: padding, cropping, and the gradient of a slice.

#include <array>
#include <cstdint>
#include <vector>

#include "math/base/divider.h"
#include "math/base/dtype.h"
#include "math/base/integer.h"
#include "math/loops/target.h"

namespace plo::detail {

// What the cells around the tensor hold.
enum class Border : uint8_t { kConstant, kEdge, kReflect, kWrap, kSymmetric };

class Padding {
 public:
  // Position i of `size` goes to first + i * step of `padded`. Only kConstant takes a step but 1,
  // or positions that fall outside.
  struct Axis {
    int64_t size, padded, first = 0, step = 1;
  };

  // Outermost first.
  Padding(const std::vector<Axis>& axes, Border border);

  // `constant` is an element in host memory.
  void Pad(Target target, size_t element_size, const void* constant, const void* x,
           void* padded) const;

  // Whether the device can pad channels-last images into a row-major result of so many channels.
  bool CanTurn(Device device, size_t element_size, int64_t channels) const;
  // If so, for a result of that many images. x is aligned to 16 bytes.
  void PadTurning(Target target, size_t element_size, int64_t images, const void* constant,
                  const void* x, void* padded) const;

  // The transpose of Pad, at steps of 1: each element of x is the sum of its copies.
  void SumCopies(Target target, DType dtype, const void* padded, void* x) const;

  // The rest is for the kernels. A row runs along the innermost axis that is not copied whole, and
  // a cell is the elements at one position of it.

  PLO_HOST_DEVICE const Axis& along() const { return axes_[0].axis; }
  int rank() const { return rank_; }
  const Axis& axis(int level) const { return axes_[level].axis; }
  Border border() const { return border_; }
  PLO_HOST_DEVICE int64_t cell() const { return cell_; }
  PLO_HOST_DEVICE int64_t width() const { return along().size * cell_; }
  PLO_HOST_DEVICE int64_t padded_width() const { return along().padded * cell_; }
  PLO_HOST_DEVICE int64_t rows() const { return rows_; }
  PLO_HOST_DEVICE int64_t padded_rows() const { return padded_rows_; }
  // The elements of a row of x that have one copy in a padded row.
  PLO_HOST_DEVICE int64_t lone_begin() const { return axes_[0].lone_begin * cell_; }
  PLO_HOST_DEVICE int64_t lone_end() const { return axes_[0].lone_end * cell_; }

  // The position that a padded position copies, or -1.
  PLO_HOST_DEVICE int64_t Source(const Axis& a, int64_t position) const {
    int64_t i = position - a.first;
    if (a.step != 1) {
      const int64_t sign = a.step < 0 ? -1 : 1,
                    count = i * sign < 0 ? -1 : Quotient(i * sign, a.step * sign);
      i = count * a.step == i ? count : -1;
    }
    if (i >= 0 && i < a.size) return i;
    if (border_ == Border::kConstant) return -1;
    if (border_ == Border::kEdge || a.size == 1) return i < 0 ? 0 : a.size - 1;
    i = Modulo(i, PeriodOf(a));
    return i < a.size ? i : PeriodOf(a) - i - (border_ == Border::kSymmetric);
  }

  // The element of a row of x that an element of a padded row copies, or -1.
  PLO_HOST_DEVICE int64_t SourceInRow(int64_t column) const {
    const int64_t position = cell_ == 1 ? column : Quotient(column, cell_);
    const int64_t source = Source(along(), position);
    return source < 0 ? -1 : column + (source - position) * cell_;
  }

  // Where the row of x starts that a padded row copies, or -1.
  PLO_HOST_DEVICE int64_t SourceOfRow(int64_t row) const {
    int64_t start = 0, pitch = width();
    for (int k = 1; k < rank_; ++k) {
      const Axis& a = axes_[k].axis;
      const int64_t source = Source(a, Take(row, k, a.padded, axes_[k].by_padded));
      if (source < 0) return -1;
      start += source * pitch;
      pitch *= a.size;
    }
    return start;
  }

  // Where the copy with that number of a row of x starts, and how many copies there are.
  struct RowCopy {
    int64_t start, copies;
  };

  PLO_HOST_DEVICE RowCopy CopyOfRow(int64_t row, int64_t number) const {
    RowCopy copy{0, 1};
    int64_t pitch = padded_width();
    for (int k = 1; k < rank_; ++k) {
      const Level& level = axes_[k];
      const int64_t i = Take(row, k, level.axis.size, level.by_size);
      int64_t position = level.axis.first + i;
      if (i < level.lone_begin || i >= level.lone_end) {
        const Copies copies = CopiesOf(level.axis, i);
        const int64_t rest = number < copies.count ? 0 : Quotient(number, copies.count);
        position = copies.At(number - rest * copies.count);
        number = rest;
        copy.copies *= copies.count;
      }
      copy.start += position * pitch;
      pitch *= level.axis.padded;
    }
    return copy;
  }

  // Calls visit(distance) for each copy of a position within one padded row, in elements.
  template <typename F>
  PLO_HOST_DEVICE void ForEachCopyInRow(int64_t i, const F& visit) const {
    const Copies copies = CopiesOf(along(), i);
    for (int64_t n = 0; n < copies.count; ++n) visit((copies.At(n) - i) * cell_);
  }

 private:
  struct Level {
    Axis axis;
    int64_t lone_begin, lone_end;  // The positions that have one copy.
    Divider by_size, by_padded;
  };

  // Padded positions: `straight` of them from `first` on, then the mirror images.
  struct Copies {
    PLO_HOST_DEVICE int64_t At(int64_t n) const {
      return n < straight ? first + n * step : first_mirrored + (n - straight) * step;
    }

    int64_t count, straight, first, step = 1, first_mirrored = 0;
  };

  PLO_HOST_DEVICE int64_t PeriodOf(const Axis& a) const {
    return border_ == Border::kWrap ? a.size : 2 * (a.size - (border_ == Border::kReflect));
  }

  // Borders are seldom wider than a period, so these seldom divide.
  PLO_HOST_DEVICE static int64_t Periods(int64_t n, int64_t period) {
    return n < period ? 0 : (n < 2 * period ? 1 : Quotient(n, period));
  }
  PLO_HOST_DEVICE static int64_t Modulo(int64_t n, int64_t period) {
    const int64_t positive = n < 0 ? -1 - n : n;
    const int64_t rest = positive - Periods(positive, period) * period;
    return n < 0 ? period - 1 - rest : rest;
  }

  PLO_HOST_DEVICE Copies CopiesOf(const Axis& a, int64_t i) const {
    if (border_ == Border::kConstant) return {1, 1, a.first + i};
    if (border_ == Border::kEdge || a.size == 1) {
      const int64_t begin = i == 0 ? 0 : a.first + i;
      const int64_t count = (i == a.size - 1 ? a.padded : a.first + i + 1) - begin;
      return {count, count, begin};
    }
    const int64_t period = PeriodOf(a), first = Modulo(a.first + i, period);
    const int64_t straight = Periods(a.padded - first + period - 1, period);
    if (border_ == Border::kWrap || (border_ == Border::kReflect && (i == 0 || i == a.size - 1)))
      return {straight, straight, first, period};
    const int64_t mirrored = Modulo(a.first - i - (border_ == Border::kSymmetric), period);
    return {straight + Periods(a.padded - mirrored + period - 1, period), straight, first, period,
            mirrored};
  }

  // Takes the digit of that level off the number of a row.
  PLO_HOST_DEVICE int64_t Take(int64_t& row, int level, int64_t size,
                               const Divider& divider) const {
    const int64_t rest =
        level + 1 == rank_ ? 0 : (is_small_ ? divider.Divide(static_cast<int>(row)) : row / size);
    const int64_t digit = row - rest * size;
    row = rest;
    return digit;
  }

  Level LevelOf(const Axis& axis) const;

  std::array<Level, 12> axes_{};  // Innermost first.
  int rank_ = 0;
  Border border_;
  bool is_small_ = false;
  int64_t cell_ = 1, rows_ = 1, padded_rows_ = 1;
};

}  // namespace plo::detail
