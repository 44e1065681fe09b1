#pragma once

// Pooling one element at a time, in 64-bit arithmetic and for any case. This is the definition that
// the reference and generic kernels loop over.

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "math/loops/teams.h"
#include "math/pooling/problem.h"

namespace plo::detail::reference {

// What an empty window gives.
template <typename T>
inline constexpr T kLowest =
    std::numeric_limits<T>::has_infinity ? -std::numeric_limits<T>::infinity()
                                         : std::numeric_limits<T>::lowest();

// A sum whose error does not grow with its length: what each addition rounds away is kept apart.
class CompensatedSum {
 public:
  PLO_HOST_DEVICE void operator+=(double term) {
    const double next = sum_ + term;
    lost_ += fabs(sum_) >= fabs(term) ? sum_ - next + term : term - next + sum_;
    sum_ = next;
  }

  PLO_HOST_DEVICE double total() const { return std::isfinite(sum_) ? sum_ + lost_ : sum_; }

 private:
  double sum_ = 0, lost_ = 0;
};

// A flat index into [outer, D, H, W, inner], taken apart.
struct Coordinates {
  PLO_HOST_DEVICE Coordinates(int64_t index, int64_t depth, int64_t height, int64_t width,
                              int64_t inner)
      : c(index % inner),
        w(index / inner % width),
        h(index / inner / width % height),
        d(index / inner / width / height % depth),
        n(index / inner / width / height / depth) {}

  int64_t c, w, h, d, n;
};

// Wraps harmlessly for windows so large that offsets hold positions.
PLO_HOST_DEVICE inline uint64_t TapNumber(const PoolingProblem& p, uint64_t kd, uint64_t kh,
                                          uint64_t kw) {
  return (kd * p.h.ksize + kh) * p.w.ksize + kw;
}

// Calls visit(value, position, tap) for this member's share of the window's real taps, in row-major
// order.
template <typename T, typename Team, typename F>
PLO_HOST_DEVICE void ForEachTap(const PoolingProblem& p, const void* x, const Coordinates& o,
                                Team team, const F& visit) {
  const T* plane = static_cast<const T*>(x) + o.n * p.input_plane() * p.inner + o.c;
  const Range depth = p.d.Taps(o.d), height = p.h.Taps(o.h), width = p.w.Taps(o.w);
  const int64_t d0 = p.d.Start(o.d), h0 = p.h.Start(o.h), w0 = p.w.Start(o.w);
  const auto take = [&](int64_t kd, int64_t kh, int64_t kw) {
    const int64_t row = (d0 + kd * p.d.dilation) * p.h.input + h0 + kh * p.h.dilation;
    const int64_t position = row * p.w.input + w0 + kw * p.w.dilation;
    visit(static_cast<Compute<T>>(plane[position * p.inner]), position, TapNumber(p, kd, kh, kw));
  };
  if constexpr (Team::kSize > 1) {
    const int64_t count = depth.size() * height.size() * width.size();
    for (int64_t k = team.rank(); k < count; k += Team::kSize) {
      const int64_t row = k / width.size();
      take(depth.begin + row / height.size(), height.begin + row % height.size(),
           width.begin + k % width.size());
    }
  } else {
    for (int64_t kd = depth.begin; kd < depth.end; ++kd) {
      for (int64_t kh = height.begin; kh < height.end; ++kh) {
        for (int64_t kw = width.begin; kw < width.end; ++kw) take(kd, kh, kw);
      }
    }
  }
}

// Calls visit(output index, its coordinates, tap) for the windows that read an input element.
template <typename F>
PLO_HOST_DEVICE void ForEachWindow(const PoolingProblem& p, const Coordinates& i, const F& visit) {
  const Range depth = p.d.Windows(i.d), height = p.h.Windows(i.h), width = p.w.Windows(i.w);
  Coordinates o = i;
  for (o.d = depth.begin; o.d < depth.end; ++o.d) {
    const int64_t kd = p.d.TapAt(o.d, i.d);
    for (o.h = height.begin; kd >= 0 && o.h < height.end; ++o.h) {
      const int64_t kh = p.h.TapAt(o.h, i.h);
      const int64_t row = (i.n * p.d.output + o.d) * p.h.output + o.h;
      for (o.w = width.begin; kh >= 0 && o.w < width.end; ++o.w) {
        const int64_t kw = p.w.TapAt(o.w, i.w);
        if (kw >= 0) visit((row * p.w.output + o.w) * p.inner + i.c, o, TapNumber(p, kd, kh, kw));
      }
    }
  }
}

PLO_HOST_DEVICE inline void StoreWord(void* words, int bytes, int64_t index, uint64_t value) {
  if (bytes == 1) static_cast<uint8_t*>(words)[index] = static_cast<uint8_t>(value);
  if (bytes == 2) static_cast<uint16_t*>(words)[index] = static_cast<uint16_t>(value);
  if (bytes == 4) static_cast<uint32_t*>(words)[index] = static_cast<uint32_t>(value);
  if (bytes == 8) static_cast<uint64_t*>(words)[index] = value;
}

PLO_HOST_DEVICE inline uint64_t LoadWord(const void* words, int bytes, int64_t index) {
  if (bytes == 1) return static_cast<const uint8_t*>(words)[index];
  if (bytes == 2) return static_cast<const uint16_t*>(words)[index];
  if (bytes == 4) return static_cast<const uint32_t*>(words)[index];
  return static_cast<const uint64_t*>(words)[index];
}

PLO_HOST_DEVICE inline double Divisor(const PoolingProblem& p, const Coordinates& o) {
  if (p.divisor_override != 0) return static_cast<double>(p.divisor_override);
  const double count = static_cast<double>(p.d.Count(o.d, p.exclusive)) *
                       static_cast<double>(p.h.Count(o.h, p.exclusive)) *
                       static_cast<double>(p.w.Count(o.w, p.exclusive));
  return count == 0 ? 1 : count;
}

template <typename T>
struct Winner {
  T value;
  int64_t position;
  uint64_t tap;

  PLO_HOST_DEVICE bool is_nan() const {
    return value != value;  // NOLINT(misc-redundant-expression)
  }

  // The last NaN, or else the first of the largest. A position of -1 is no candidate.
  PLO_HOST_DEVICE static Winner Of(Winner a, Winner b) {
    if (a.position < 0 || b.position < 0) return a.position < 0 ? b : a;
    const Winner early = a.position < b.position ? a : b, late = a.position < b.position ? b : a;
    return late.is_nan() || late.value > early.value ? late : early;
  }
};

template <typename Team>
PLO_HOST_DEVICE double TotalOf(Team team, const CompensatedSum& sum) {
  return team.Combine(sum.total(), [](double a, double b) { return a + b; });
}

template <typename T, typename Team>
PLO_HOST_DEVICE void MaxElement(const PoolingProblem& p, const PoolingForwardArgs& args,
                                int64_t index, Team team) {
  using Best = Winner<Compute<T>>;
  const Coordinates o(index, p.d.output, p.h.output, p.w.output, p.inner);
  Best best{kLowest<Compute<T>>, -1, ~uint64_t{0}};
  ForEachTap<T>(p, args.x, o, team, [&](Compute<T> value, int64_t position, uint64_t tap) {
    const Best next{value, position, tap};
    if (next.is_nan() ? p.propagate_nan : value > best.value || best.position < 0) best = next;
  });
  best = team.Combine(best, [](Best a, Best b) { return Best::Of(a, b); });
  if (team.rank() != 0) return;
  static_cast<T*>(args.out)[index] = Narrow<T>(best.value);
  StoreWord(args.mask, p.mask_bytes, index, best.position);
  StoreWord(args.offsets, p.offset_bytes, index, p.offset_bytes > 2 ? best.position : best.tap);
}

template <typename T, typename Team>
PLO_HOST_DEVICE void AverageElement(const PoolingProblem& p, const PoolingForwardArgs& args,
                                    int64_t index, Team team) {
  const Coordinates o(index, p.d.output, p.h.output, p.w.output, p.inner);
  CompensatedSum sum;
  ForEachTap<T>(p, args.x, o, team, [&](double value, int64_t, uint64_t) { sum += value; });
  const double total = TotalOf(team, sum);
  if (team.rank() == 0) static_cast<T*>(args.out)[index] = Narrow<T>(total / Divisor(p, o));
}

// The norm of window `index`, times `scale`.
template <typename T, typename Team>
PLO_HOST_DEVICE double NormOf(const PoolingProblem& p, const void* x, int64_t index, Team team,
                              double scale = 1) {
  const Coordinates o(index, p.d.output, p.h.output, p.w.output, p.inner);
  // Dividing by the largest magnitude keeps the powers within range.
  const auto larger = [](double a, double b) { return std::isnan(b) || b > a ? b : a; };
  double largest = 0;
  ForEachTap<T>(p, x, o, team,
                [&](double value, int64_t, uint64_t) { largest = larger(largest, fabs(value)); });
  largest = team.Combine(largest, larger);
  if (largest == 0 || !std::isfinite(largest)) return largest;
  CompensatedSum sum;
  ForEachTap<T>(p, x, o, team, [&](double value, int64_t, uint64_t) {
    sum += pow(fabs(value) / largest, p.norm_type);
  });
  return largest * scale * pow(TotalOf(team, sum), 1 / p.norm_type);
}

template <typename T, typename Team>
PLO_HOST_DEVICE void NormElement(const PoolingProblem& p, const PoolingForwardArgs& args,
                                 int64_t index, Team team) {
  const double norm = NormOf<T>(p, args.x, index, team);
  if (team.rank() == 0) static_cast<T*>(args.out)[index] = Narrow<T>(norm);
}

// Writes output element `index`, with its mask and offset. A whole team calls it together.
template <typename T, typename Team = SingleThread>
PLO_HOST_DEVICE void ForwardElement(const PoolingProblem& p, const PoolingForwardArgs& args,
                                    int64_t index, Team team = {}) {
  if (p.type == PoolingType::kMax) MaxElement<T>(p, args, index, team);
  if constexpr (!std::is_integral_v<T>) {
    if (p.type == PoolingType::kAvg) AverageElement<T>(p, args, index, team);
    if (p.type == PoolingType::kLp) NormElement<T>(p, args, index, team);
  }
}

// Writes the gradient of input element `index`, for a maximum or an average. Lp's is in
// norm_gradient.h.
template <typename T>
PLO_HOST_DEVICE void BackwardElement(const PoolingProblem& p, const PoolingBackwardArgs& args,
                                     int64_t index) {
  const Coordinates i(index, p.d.input, p.h.input, p.w.input, p.inner);
  const uint64_t position = (i.d * p.h.input + i.h) * p.w.input + i.w;
  CompensatedSum sum;
  ForEachWindow(p, i, [&](int64_t window, const Coordinates& o, uint64_t tap) {
    const double gradient = static_cast<const T*>(args.out_grad)[window];
    if (p.type == PoolingType::kMax) {
      const uint64_t offset = LoadWord(args.offsets, p.offset_bytes, window);
      if (offset == (p.offset_bytes > 2 ? position : tap)) sum += gradient;
    } else {
      sum += gradient / Divisor(p, o);
    }
  });
  static_cast<T*>(args.x_grad)[index] = Narrow<T>(sum.total());
}

}  // namespace plo::detail::reference
