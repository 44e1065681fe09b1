#pragma once

// The one rule of resizing, on one axis: which cells an output reads, and what each weighs.

#include <cmath>
#include <cstdint>
#include <numbers>

#include "math/base/integer.h"

namespace plo::detail {

// kArea weighs a cell by the length that the output covers of it; kAdaptive weighs all alike.
enum class Filter : uint8_t { kNearest, kLinear, kCubic, kLanczos, kArea, kAdaptive };
enum class Rounding : uint8_t { kHalfUp, kHalfDown, kFloor, kCeil };

inline constexpr int64_t kLongestResizedAxis = 1 << 30;

// Adjacent cells of an axis.
struct alignas(8) Span {
  PLO_HOST_DEVICE int end() const { return first + count; }

  int first, count;
};

// Keys's kernel, for t from 0 to 2.
template <typename Real>
PLO_HOST_DEVICE Real CubicWeight(Real t, Real a) {
  return t <= 1 ? (t - 1) * (((a + 2) * t - 1) * t - 1) : a * (t - 1) * (t - 2) * (t - 2);
}

// Output o lies at x = ((o + centre) * numerator + shift) / denominator - centre, and cell j weighs
// filter((j - x) / width), over the sum of all weights. The default copies one cell.
struct AxisRule {
  // The cells that an output would read if the axis had no ends.
  struct Taps {
    double x, x_end;  // For kArea, the stretch that is covered.
    int64_t first, last;
  };

  // Nothing is left for a compiler to fuse, so a GPU finds the same cells as the host.
  PLO_HOST_DEVICE Taps TapsOf(int64_t o) const {
    const double at = static_cast<double>(o) + centre;
    double x = std::fma(at, numerator, shift) / denominator;
    if (in_float32)
      x = static_cast<float>(at) * static_cast<float>(numerator / denominator) +
          shift / denominator;
    if (filter == Filter::kArea || filter == Filter::kAdaptive) {
      const double end = (at + 1) * numerator / denominator;
      return {x, end, Floor(x), -Floor(-end) - 1};
    }
    x -= centre;
    if (phases != 0) x = std::rint(x * phases) / phases;
    if (filter != Filter::kNearest) return {x, x, Floor(x - reach) + 1, -Floor(-x - reach) - 1};
    const bool up = rounding == Rounding::kHalfDown || rounding == Rounding::kCeil;
    const double half = rounding < Rounding::kFloor ? 0.5 : 0;
    const int64_t cell = up ? -Floor(half - x) : Floor(x + half);
    return {x, x, cell, cell};
  }

  // Both ends move one way as o grows: back if the numerator is negative.
  PLO_HOST_DEVICE Span SpanOf(const Taps& taps) const {
    const auto last_cell = static_cast<double>(in - 1);
    constexpr double kSlack = 0x1p-20;  // For the rounding of a position on the very edge.
    if (crops && taps.x < -kSlack) return {0, 0};
    if (crops && taps.x > last_cell + kSlack) return {static_cast<int>(in), 0};
    const int64_t first = Min(Max(taps.first, 0), in - 1), last = Min(Max(taps.last, 0), in - 1);
    return {static_cast<int>(first), static_cast<int>(last - first + 1)};
  }

  // Of a cell of the span, before the division by the sum.
  PLO_HOST_DEVICE double WeightOf(const Taps& taps, int64_t cell) const {
    const bool clamps = !drops || filter == Filter::kNearest;
    const int64_t last = clamps && cell == in - 1 ? taps.last : Min(cell, taps.last);
    double weight = 0;
    for (int64_t j = clamps && cell == 0 ? taps.first : Max(cell, taps.first); j <= last; ++j)
      weight += FilterAt(taps, static_cast<double>(j));
    return weight;
  }

  int64_t in = 1, out = 1;
  Filter filter = Filter::kNearest;
  Rounding rounding = Rounding::kHalfUp;
  bool in_float32 = false;  // The step and its product are rounded so.
  bool drops = false;       // A tap beyond an end counts for nothing, and not as the last cell.
  bool crops = false;       // An output beyond an end reads nothing.
  double numerator = 1, denominator = 1, centre = 0, shift = 0;
  double phases = 0;            // If not 0, x is rounded to a multiple of 1 / phases.
  double width = 1, reach = 1;  // The filter is 0 from `reach` cells away.
  double parameter = 0;         // The cubic's a, or Lanczos's lobes.

 private:
  PLO_HOST_DEVICE static int64_t Floor(double x) { return static_cast<int64_t>(std::floor(x)); }

  PLO_HOST_DEVICE double FilterAt(const Taps& taps, double j) const {
    const double t = std::abs(j - taps.x) / width;
    if (filter == Filter::kLinear) return Max(1 - t, 0.0);
    if (filter == Filter::kCubic) return t < 2 ? CubicWeight(t, parameter) : 0;
    if (filter == Filter::kArea) return Min(j + 1, taps.x_end) - Max(j, taps.x);
    if (filter != Filter::kLanczos || t == 0) return 1;
    const double angle = std::numbers::pi * t;
    if (t >= parameter || t == std::floor(t)) return 0;
    return parameter * std::sin(angle) * std::sin(angle / parameter) / (angle * angle);
  }
};

}  // namespace plo::detail
