// Rows go a few at a time through each step, so that their scalar arithmetic overlaps. It is that
// of norm.both.cc and norm_gradient.both.cc, for values in the ordinary range.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "math/cpu/simd.h"
#include "math/normalization/cpu/rows.h"

namespace plo::detail::cpu {
namespace {

using Values = Vector<float>;
using Pair = std::array<Values, 2>;

constexpr int kWidth = kLanes<float>;
constexpr int64_t kMostTogether = 8, kElementsTogether = 1024;

// A tensor of rows, or a single row that may be absent.
template <typename T>
class Rows {
 public:
  Rows(const void* data, int64_t rows, int64_t length) : reader_(data, rows * length) {}

  // The lanes past `count` hold anything.
  PLO_INLINE Values Read(int64_t at, int count) const {
    return count == kWidth ? reader_.ReadInside(at) : reader_.Read(at);
  }

  PLO_INLINE void Prefetch(int64_t at) const { reader_.Prefetch(at); }

 private:
  Reader<T> reader_;
};

// Calls visit(position, count) for each vector of a row.
template <typename F>
PLO_INLINE void ForEachVector(int64_t length, const F& visit) {
  int64_t at = 0;
  for (; at + kWidth <= length; at += kWidth) visit(at, kWidth);
  if (at < length) visit(at, static_cast<int>(length - at));
}

// Adds up the two values that terms(position, count) gives, in stretches that are short in float32.
template <typename F>
PLO_INLINE std::array<double, 2> SumAlong(int64_t length, const F& terms) {
  constexpr int64_t kStretch = 64 * kWidth;
  std::array<double, 2> totals = {};
  for (int64_t at = 0; at < length;) {
    const int64_t end = Min(at + kStretch, length);
    Pair even = {}, odd = {};
    const auto add = [&](Pair& sums, int count) PLO_LAMBDA {
      const Pair own = terms(at, count);
      Unrolled<2>([&](int k) PLO_LAMBDA {
        sums[k] += count == kWidth ? own[k] : (Iota<Vector<int32_t>>() < count ? own[k] : 0);
      });
      at += count;
    };
    while (at + 2 * kWidth <= end) {
      add(even, kWidth);
      add(odd, kWidth);
    }
    if (at + kWidth <= end) add(even, kWidth);
    if (at < end) add(odd, static_cast<int>(end - at));
    Unrolled<2>([&](int k) PLO_LAMBDA {
      totals[k] += FoldLanes(even[k] + odd[k], [](Values a, Values b) { return a + b; });
    });
  }
  return totals;
}

// A row's normalized values are (x * unit - origin) * gain + shift.
struct Frame {
  explicit Frame(const Statistic& s) {
    // Only a constant row's gain can overflow, and would make its framed 0 a NaN.
    const double inverse = std::min<double>(s.inverse, std::numeric_limits<float>::max());
    const auto all = [](double value) { return Broadcast<Values>(static_cast<float>(value)); };
    unit = all(s.unit);
    origin = all(s.origin);
    gain = all(inverse);
    shift = all(s.rest == 0 ? 0 : -s.rest * inverse);
  }

  PLO_INLINE Values Framed(Values x) const { return MultiplyAdd(x, unit, -origin); }
  PLO_INLINE Values Normalized(Values framed) const { return MultiplyAdd(framed, gain, shift); }

  Values unit, origin, gain, shift;
};

int64_t RowsTogether(int64_t length) {
  return std::clamp<int64_t>(kElementsTogether / length, 1, kMostTogether);
}

// From the sums of the distances from a pivot, and of their squares. False if they are extreme, or
// show that the pivot was far from the mean.
PLO_INLINE bool Conclude(double pivot, std::array<double, 2> sums, double count, double epsilon,
                         Statistic& s) {
  constexpr double kLimit = 0x1p100, kFarthest = 6 * 6;
  const double mean = sums[0] / count, variance = sums[1] / count - mean * mean;
  const double center = static_cast<float>(pivot + mean), padded = variance + epsilon;
  const double inverse = 1 / std::sqrt(padded);
  const auto unit = BitCast<double>(BitCast<uint64_t>(2 * inverse) >> 52 << 52);
  s = {unit, center * unit, ((pivot - center) + mean) * unit, inverse / unit};
  return padded > 1 / kLimit && padded < kLimit && center * center < kLimit &&
         mean * mean <= kFarthest * variance;
}

template <typename T>
void Normalize(const NormProblem& p, const NormInputs& inputs, Statistic* statistics, T* y,
               Range rows) {
  const int64_t length = p.view.inner, together = RowsTogether(length);
  const Rows<T> x(inputs.x, p.groups(), length);
  const Rows<float> scale(inputs.scale, 1, length), bias(inputs.bias, 1, length);
  const bool scales = inputs.scale != nullptr, shifts = inputs.bias != nullptr;
  for (int64_t first = rows.begin; first < rows.end; first += together) {
    const int64_t count = Min(together, rows.end - first);
    std::array<float, kMostTogether> pivots;
    std::array<std::array<double, 2>, kMostTogether> sums;
    for (int64_t i = 0, start = first * length; i < count; ++i, start += length) {
      const T* const row = static_cast<const T*>(inputs.x) + start;
      const float a = row[length / 4], b = row[length / 2], c = row[3 * length / 4];
      const float pivot = pivots[i] = std::max(std::min(a, b), std::min(std::max(a, b), c));
      sums[i] = SumAlong(length, [&](int64_t at, int lanes) PLO_LAMBDA {
        const Values distance = x.Read(start + at, lanes) - pivot;
        return Pair{distance, distance * distance};
      });
    }
    for (int64_t i = 0; i < count; ++i) {
      Statistic& s = statistics[first + i];
      if (!Conclude(pivots[i], sums[i], static_cast<double>(length), p.epsilon, s)) s.unit = 0;
    }
    for (int64_t row = first; y != nullptr && row < first + count; ++row) {
      if (statistics[row].unit == 0) continue;
      const Frame frame(statistics[row]);
      const int64_t start = row * length;
      ForEachVector(length, [&](int64_t at, int lanes) PLO_LAMBDA {
        x.Prefetch(start + at + together * length);
        Values value = frame.Normalized(frame.Framed(x.Read(start + at, lanes)));
        if (scales) value *= scale.Read(at, lanes);
        if (shifts) value += bias.Read(at, lanes);
        Store(y + start + at, value, lanes);
      });
    }
  }
}

// The gradients of the bias and the scale, in float32 for a few rows and then in float64.
class PositionSums {
 public:
  static constexpr int64_t kRowsOfStretch = 32;

  PositionSums(double* totals, int64_t length) : totals_(totals), length_(length) {
    if (totals == nullptr) return;
    std::fill_n(totals, 2 * length, 0.0);
    for (auto& sums : sums_) std::fill_n(sums.begin(), RoundUp(length, kWidth), 0.0F);
  }

  PLO_INLINE void Add(int64_t at, Values for_bias, Values for_scale) {
    Store(&sums_[0][at], Load(&sums_[0][at]) + for_bias, kWidth);
    Store(&sums_[1][at], Load(&sums_[1][at]) + for_scale, kWidth);
  }

  void Flush() {
    for (int k = 0; totals_ != nullptr && k < 2; ++k) {
      for (int64_t i = 0; i < length_; ++i) totals_[k * length_ + i] += sums_[k][i];
      std::fill_n(sums_[k].begin(), RoundUp(length_, kWidth), 0.0F);
    }
  }

 private:
  alignas(kVectorBytes) std::array<std::array<float, kLongestNormRow + 16>, 2> sums_;
  double* totals_;
  int64_t length_;
};

template <typename T>
void Differentiate(const NormProblem& p, const NormInputs& inputs, const Statistic* statistics,
                   const void* y_grad, T* x_grad, double* totals, Range rows) {
  const int64_t length = p.view.inner, together = RowsTogether(length);
  const Rows<T> x(inputs.x, p.groups(), length), upstream(y_grad, p.groups(), length);
  const Rows<float> scale(inputs.scale, 1, length);
  const bool scales = inputs.scale != nullptr;
  const auto scaled = [&](Values g, int64_t at, int lanes)
                          PLO_LAMBDA { return scales ? g * scale.Read(at, lanes) : g; };
  PositionSums positions(totals, length);
  for (int64_t first = rows.begin, held = 0; first < rows.end; first += together) {
    const int64_t count = Min(together, rows.end - first);
    std::array<std::array<double, 2>, kMostTogether> sums;
    for (int64_t i = 0, start = first * length; i < count; ++i, start += length) {
      const Frame frame(statistics[first + i]);
      sums[i] = SumAlong(length, [&](int64_t at, int lanes) PLO_LAMBDA {
        const Values framed = frame.Framed(x.Read(start + at, lanes));
        const Values given = upstream.Read(start + at, lanes), g = scaled(given, at, lanes);
        if (totals != nullptr) positions.Add(at, given, given * frame.Normalized(framed));
        return Pair{g, g * framed};
      });
    }
    if (held += count; held >= PositionSums::kRowsOfStretch || first + count == rows.end) {
      positions.Flush();
      held = 0;
    }
    for (int64_t i = 0, start = first * length; x_grad != nullptr && i < count;
         ++i, start += length) {
      const Statistic& s = statistics[first + i];
      const Frame frame(s);
      const double mean = sums[i][0] / static_cast<double>(length);
      const double exact_slope = (sums[i][1] / static_cast<double>(length) - s.rest * mean) *
                                 s.inverse * s.inverse * s.inverse;
      const auto slope = static_cast<float>(exact_slope),
                 offset = static_cast<float>(mean * s.inverse - s.rest * exact_slope);
      ForEachVector(length, [&](int64_t at, int lanes) PLO_LAMBDA {
        x.Prefetch(start + at + together * length);
        upstream.Prefetch(start + at + together * length);
        const Values shared = offset + frame.Framed(x.Read(start + at, lanes)) * slope;
        const Values g = scaled(upstream.Read(start + at, lanes), at, lanes);
        Store(x_grad + start + at, (g * frame.gain - shared) * frame.unit, lanes);
      });
    }
  }
}

using Narrows = Types<float, Float16, BFloat16>;

void NormalizeAny(const NormProblem& p, const NormInputs& inputs, Statistic* statistics, void* y,
                  Range rows) {
  Narrows::TryVisit(
      p.dtype, [&]<typename T>() { Normalize(p, inputs, statistics, static_cast<T*>(y), rows); });
}

void DifferentiateAny(const NormProblem& p, const NormInputs& inputs, const Statistic* statistics,
                      const void* y_grad, void* x_grad, double* sums, Range rows) {
  Narrows::TryVisit(p.dtype, [&]<typename T>() {
    Differentiate(p, inputs, statistics, y_grad, static_cast<T*>(x_grad), sums, rows);
  });
}

}  // namespace

PLO_SIMD_TABLE(NormRowKernels) = {.normalize = NormalizeAny, .differentiate = DifferentiateAny};

}  // namespace plo::detail::cpu
