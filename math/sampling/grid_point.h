#pragma once

// The cells that one point of a grid reads.

#include <cmath>

#include "math/base/unroll.h"
#include "math/sampling/grid_sample.h"

namespace plo::detail {

template <typename Real>
class GridCoordinate {
 public:
  struct Tap {
    int cell;  // -1 if it reads nothing.
    Real weight, slope;
  };

  GridCoordinate() = default;

  PLO_HOST_DEVICE GridCoordinate(const GridProblem& p, int axis, Real given)
      : size_(p.sizes[axis]), gain_(static_cast<Real>(size_ - p.corners) / 2) {
    // Fused by name, so that both devices round a tie alike.
    Real x = std::fma(given + 1, gain_, p.corners ? Real{0} : Real{-0.5});
    if (p.filter != Filter::kCubic) x = Padded(p, x, gain_);
    base_ = p.filter == Filter::kNearest ? std::rint(x) : std::floor(x);
    fraction_ = x - base_;
  }

  PLO_HOST_DEVICE bool is_finite() const { return !std::isnan(fraction_); }

  template <bool kCubic>
  PLO_HOST_DEVICE Tap At(const GridProblem& p, int k) const {
    if constexpr (kCubic) {
      constexpr Real kA = -0.75;
      const Real t = std::abs(static_cast<Real>(k - 1) - fraction_);
      const Real slope =
          t <= 1 ? (3 * (kA + 2) * t - 2 * (kA + 3)) * t : kA * (3 * t - 4) * (t - 2);
      Real unused = 0;
      return {CellAt(Padded(p, base_ + static_cast<Real>(k - 1), unused)), CubicWeight(t, kA),
              k < 2 ? slope * gain_ : -slope * gain_};
    } else {
      if (p.filter == Filter::kNearest) return {k == 0 ? CellAt(base_) : -1, 1, 0};
      return {CellAt(base_ + static_cast<Real>(k)), k == 0 ? 1 - fraction_ : fraction_,
              k == 0 ? -gain_ : gain_};
    }
  }

 private:
  PLO_HOST_DEVICE int CellAt(Real x) const {
    const int cell = x >= 0 && x < Real{0x1p31} ? static_cast<int>(x) : -1;
    return cell < size_ ? cell : -1;
  }

  // Multiplies `gain` by the map's slope.
  PLO_HOST_DEVICE Real Padded(const GridProblem& p, Real x, Real& gain) const {
    if (p.padding == GridPadding::kZeros) return x;
    const auto last = static_cast<Real>(size_ - 1);
    if (p.padding == GridPadding::kReflection && !(x >= 0 && x <= last)) {
      const Real low = p.corners ? 0 : -0.5, length = last - 2 * low;
      const Real along = std::fmod(std::abs(x - low), 2 * length);
      if ((x < low) != (along > length)) gain = -gain;
      x = low + (along > length ? 2 * length - along : along);
    }
    if (x > 0 && x < last) return x;
    gain = 0;
    return x > 0 ? last : 0;
  }

  int size_ = 1;
  Real gain_ = 0, base_ = 0, fraction_ = 0;
};

template <typename Real, bool kCubic>
class GridPoint {
 public:
  using Tap = typename GridCoordinate<Real>::Tap;

  // Its number counts through the images.
  template <typename T>
  PLO_HOST_DEVICE GridPoint(const GridProblem& p, const T* grid, int64_t number) : p_(p) {
    const T* given = grid + number * p.rank;
    const GridCoordinate<Real> x(p, 0, given[0]), y(p, 1, given[1]);
    if (p.rank == 3) depth_ = GridCoordinate<Real>(p, 2, given[2]);
    is_finite_ = x.is_finite() && y.is_finite() && depth_.is_finite();
    PLO_UNROLL
    for (int k = 0; k < kTaps; ++k) {
      columns_[k] = x.template At<kCubic>(p, k);
      rows_[k] = y.template At<kCubic>(p, k);
    }
  }

  PLO_HOST_DEVICE bool is_finite() const { return is_finite_; }

  // Calls visit(cell, column, row, slab) for each cell that is read, with its tap on each axis.
  template <typename F>
  PLO_HOST_DEVICE void ForEachCell(const F& visit) const {
    const int slabs = is_finite_ ? (p_.rank == 3 ? kTaps : 1) : 0;
    for (int d = 0; d < slabs; ++d) {
      const Tap slab = p_.rank == 3 ? depth_.template At<kCubic>(p_, d) : Tap{0, 1, 0};
      PLO_UNROLL
      for (int k = 0; k < kTaps * kTaps; ++k) {
        const Tap &row = rows_[k / kTaps], &column = columns_[k % kTaps];
        if ((slab.cell | row.cell | column.cell) < 0) continue;
        visit((slab.cell * p_.sizes[1] + row.cell) * p_.sizes[0] + column.cell, column, row, slab);
      }
    }
  }

 private:
  static constexpr int kTaps = kCubic ? 4 : 2;

  const GridProblem& p_;
  Tap columns_[kTaps], rows_[kTaps];
  GridCoordinate<Real> depth_;
  bool is_finite_;
};

// Calls visit<T, kCubic>().
template <typename F>
void VisitGridKind(const GridProblem& p, const F& visit) {
  Floats::Visit(p.dtype, [&]<typename T>() {
    VisitBool(p.filter == Filter::kCubic,
              [&]<bool kCubic>() { visit.template operator()<T, kCubic>(); });
  });
}

}  // namespace plo::detail
