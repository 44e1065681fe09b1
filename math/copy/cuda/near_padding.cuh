#pragma once

// The usual padding, in 32 bits and without a division by a period: few axes, steps of 1, and
// borders that copy each position at most once on each side, or repeat an edge a few times.

#include <optional>

#include "math/copy/pad.h"

namespace plo::detail::cuda {

struct NearAxis {
  NearAxis() = default;
  NearAxis(const Padding::Axis& a, Border border)
      : size(static_cast<int>(a.size)),
        padded(static_cast<int>(a.padded)),
        before(static_cast<int>(a.first)),
        by_size(a.size),
        by_padded(a.padded) {
    const int after = padded - size - before, last = size - 1;
    if (border == Border::kEdge) {
      sides = {{{0, 0, before != 0, before, 0}, {last, last, after != 0, after, before + size}}};
    } else if (border == Border::kReflect) {
      slope = -1;
      sides = {{{0, 1, before, 1, before}, {2 * last, last - after, after, 1, before + 2 * last}}};
    } else if (border == Border::kSymmetric) {
      const int mirror = size + last;
      slope = -1;
      sides = {{{-1, 0, before, 1, before - 1}, {mirror, size - after, after, 1, before + mirror}}};
    } else if (border == Border::kWrap) {
      slope = 1;
      sides = {
          {{size, size - before, before, 1, before - size}, {-size, 0, after, 1, before + size}}};
    }
  }

  // The position that a padded position copies, or -1.
  __device__ int Source(int position) const {
    const int i = position - before;
    return i < 0 ? sides[0].origin + slope * i : (i < size ? i : sides[1].origin + slope * i);
  }

  // How often a side copies position i, and where the first of those adjacent copies is.
  __device__ int CopiesOn(int side, int i) const {
    const Side& s = sides[side];
    return static_cast<uint32_t>(i - s.first) < static_cast<uint32_t>(s.reach) ? s.repeats : 0;
  }
  __device__ int FirstCopyOn(int side, int i) const { return sides[side].copy + slope * i; }

  struct Side {
    int origin = -1;
    int first = 0, reach = 0;  // The positions that it copies.
    int repeats = 0, copy = 0;
  };

  int size = 1, padded = 1, before = 0, slope = 0;
  std::array<Side, 2> sides;
  Divider by_size, by_padded;
};

struct NearPadding {
  static constexpr int kMaxRank = 4, kMaxRepeats = 16;

  static std::optional<NearPadding> Of(const Padding& p) {
    const int64_t count = p.padded_rows() * p.padded_width();
    if (p.rank() > kMaxRank || count > INT32_MAX / 2 || p.rows() * p.width() == 0)
      return std::nullopt;
    NearPadding near{
        .rank = p.rank(), .cell = static_cast<int>(p.cell()), .by_cell = Divider(p.cell())};
    for (int level = 0; level < p.rank(); ++level) {
      const Padding::Axis& a = p.axis(level);
      const int64_t after = a.padded - a.size - a.first;
      int64_t widest =
          p.border() == Border::kEdge ? kMaxRepeats : a.size - (p.border() == Border::kReflect);
      if (p.border() == Border::kConstant) widest = a.padded;
      if (a.step != 1 || Min(a.first, after) < 0 || Max(a.first, after) > widest)
        return std::nullopt;
      near.axes[level] = NearAxis(a, p.border());
    }
    return near;
  }

  // Where the row of x starts that a padded row copies; negative if none.
  __device__ int SourceOfRow(int row) const {
    int start = 0, pitch = axes[0].size * cell, signs = 0;
#pragma unroll
    for (int level = 1; level < kMaxRank; ++level) {
      if (level >= rank) break;
      const int source = axes[level].Source(axes[level].by_padded.Take(row));
      signs |= source;
      start += source * pitch;
      pitch *= axes[level].size;
    }
    return signs < 0 ? -1 : start;
  }

  // Where the copy with that number of a row of x starts. Sets how many copies there are.
  __device__ int CopyOfRow(int row, int number, int& copies) const {
    int start = 0, pitch = axes[0].padded * cell;
    copies = 1;
#pragma unroll
    for (int level = 1; level < kMaxRank; ++level) {
      if (level >= rank) break;
      const NearAxis& a = axes[level];
      const int i = a.by_size.Take(row), first = a.CopiesOn(0, i),
                count = 1 + first + a.CopiesOn(1, i);
      int position = a.before + i;
      if (count > 1 && number != 0) {
        const int rest = number < count ? 0 : number / count, n = number - rest * count;
        if (n != 0)
          position = n <= first ? a.FirstCopyOn(0, i) + n - 1 : a.FirstCopyOn(1, i) + n - 1 - first;
        number = rest;
      }
      copies *= count;
      start += position * pitch;
      pitch *= a.padded;
    }
    return start;
  }

  __device__ int PositionOf(int column) const {
    return cell == 1 ? column : by_cell.Divide(column);
  }

  int rank, cell;
  Divider by_cell;
  std::array<NearAxis, kMaxRank> axes;  // Innermost first.
};

}  // namespace plo::detail::cuda
