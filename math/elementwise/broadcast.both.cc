#include "math/elementwise/broadcast.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "math/elementwise/elementwise.h"
#include "math/loops/loops.h"

namespace plo::detail {
namespace {

constexpr size_t kMaxRuns = 16;

// Turns a number whose digits are some of the runs into an offset.
struct Locator {
  std::array<int64_t, kMaxRuns> sizes{}, strides{};  // Innermost first.
  int count = 0;

  void Add(int64_t size, int64_t stride) {
    sizes[count] = size;
    strides[count++] = stride;
  }

  PLO_HOST_DEVICE int64_t operator()(int64_t number) const {
    int64_t at = 0;
    for (int i = 0; i < count; ++i) {
      const int64_t rest = i + 1 == count ? 0 : Quotient(number, sizes[i]);
      at += (number - rest * sizes[i]) * strides[i];
      number = rest;
    }
    return at;
  }
};

// From an element of the full tensor to the one that it copies.
Locator SourceOf(const Stretch& stretch) {
  Locator locator;
  int64_t stride = 1;
  for (auto run = stretch.runs().rbegin(); run != stretch.runs().rend(); ++run) {
    locator.Add(run->size, run->repeats ? 0 : stride);
    if (!run->repeats) stride *= run->size;
  }
  return locator;
}

// From a position in the runs of one kind to the full tensor.
Locator PlaceOf(const Stretch& stretch, bool repeats) {
  Locator locator;
  int64_t stride = 1;
  for (auto run = stretch.runs().rbegin(); run != stretch.runs().rend(); ++run) {
    if (run->repeats == repeats) locator.Add(run->size, stride);
    stride *= run->size;
  }
  return locator;
}

template <typename T, Arithmetic kArithmetic>
struct CombineBody {
  const T *x, *y;
  T* out;

  PLO_HOST_DEVICE void Apply(int64_t i, int64_t in_x, int64_t in_y) const {
    const auto a = static_cast<Wrapping<T>>(x[in_x]), b = static_cast<Wrapping<T>>(y[in_y]);
    if constexpr (kArithmetic == Arithmetic::kDivide) {
      out[i] = Narrow<T>(a / b);
    } else {
      out[i] = Narrow<T>(kArithmetic == Arithmetic::kMultiply ? a * b : a + b);
    }
  }
  PLO_HOST_DEVICE void operator()(int64_t i) const { Apply(i, i, i); }
  PLO_HOST_DEVICE void operator()(int64_t i, int64_t c) const { Apply(i, i, c); }
};

template <typename T>
struct DivisorBody {
  using Wide = Widened<T>;

  const T *upstream, *quotient, *y;
  T* out;

  // If dividing first leaves the range, multiplying first does so only when the result does.
  PLO_HOST_DEVICE void Apply(int64_t i, int64_t /*in_x*/, int64_t in_y) const {
    const Wide gradient = upstream[i], q = quotient[i], divisor = y[in_y],
               share = gradient / divisor;
    const bool fits = std::fabs(share) >= std::numeric_limits<Wide>::min() && std::isfinite(share);
    out[i] = Narrow<T>(-(fits ? share * q : gradient * q / divisor));
  }
  PLO_HOST_DEVICE void operator()(int64_t i) const { Apply(i, i, i); }
  PLO_HOST_DEVICE void operator()(int64_t i, int64_t c) const { Apply(i, i, c); }
};

template <typename Body>
struct Located {
  Body body;
  Locator x, y;

  PLO_HOST_DEVICE void operator()(int64_t i) const { body.Apply(i, x(i), y(i)); }
};

template <typename T>
struct AxisSumBody {
  static constexpr int kSums = 1;

  const T* full;
  T* out;

  PLO_HOST_DEVICE std::array<Widened<T>, 1> Terms(int64_t i, int64_t /*c*/) const {
    return {{full[i]}};
  }
  PLO_HOST_DEVICE void Finish(int64_t c, std::array<double, 1> sums) const {
    out[c] = Narrow<T>(sums[0]);
  }
};

template <typename T>
struct AnySumBody {
  const T* full;
  T* out;
  Locator element, copy;
  int64_t copies;

  PLO_HOST_DEVICE void operator()(int64_t i) const {
    const T* first = full + element(i);
    double sum = 0;
    for (int64_t j = 0; j < copies; ++j) sum += first[copy(j)];
    out[i] = Narrow<T>(sum);
  }
};

}  // namespace

Stretch::Stretch(const std::vector<int64_t>& shape, const std::vector<int64_t>& full_shape)
    : size_(CountElements(shape)), full_size_(CountElements(full_shape)) {
  for (size_t i = 0; i < shape.size(); ++i) {
    if (full_shape[i] == 1) continue;
    const bool repeats = shape[i] == 1;
    if (runs_.empty() || runs_.back().repeats != repeats) runs_.push_back({1, repeats});
    runs_.back().size *= full_shape[i];
  }
  PLO_ENFORCE(runs_.size() <= kMaxRuns,
              "broadcast and other axes may take turns at most {} times, got {} against {}",
              kMaxRuns, shape, full_shape);
}

bool Stretch::IsAxis() const { return std::ranges::count(runs_, false, &Run::repeats) <= 1; }

AxisView Stretch::AsAxis() const {
  AxisView view{.length = size_};
  for (const Run& run : runs_) {
    if (run.repeats) (&run == &runs_.back() ? view.inner : view.outer) = run.size;
  }
  return view;
}

void Combine(Target target, Arithmetic arithmetic, DType dtype, const void* x,
             const Stretch& x_stretch, const void* y, const Stretch& y_stretch, void* out) {
  if (y_stretch.IsIdentity() && !x_stretch.IsIdentity() && arithmetic != Arithmetic::kDivide) {
    Combine(target, arithmetic, dtype, y, y_stretch, x, x_stretch, out);
    return;
  }
  const auto combine = [&]<typename T, Arithmetic kArithmetic>() {
    using Body = CombineBody<T, kArithmetic>;
    const Body body{static_cast<const T*>(x), static_cast<const T*>(y), static_cast<T*>(out)};
    if (x_stretch.IsIdentity() && y_stretch.IsIdentity()) {
      ForEach(target, y_stretch.size(), body);
    } else if (x_stretch.IsIdentity() && y_stretch.IsAxis()) {
      ForEachAlong(target, y_stretch.AsAxis(), body);
    } else {
      ForEach(target, x_stretch.full_size(),
              Located<Body>{body, SourceOf(x_stretch), SourceOf(y_stretch)});
    }
  };
  if (arithmetic == Arithmetic::kDivide) {
    Floats::Visit(dtype,
                  [&]<typename T>() { combine.template operator()<T, Arithmetic::kDivide>(); });
    return;
  }
  Numbers::Visit(dtype, [&]<typename T>() {
    if (arithmetic == Arithmetic::kMultiply) {
      combine.template operator()<T, Arithmetic::kMultiply>();
    } else {
      combine.template operator()<T, Arithmetic::kAdd>();
    }
  });
}

void DivisorTerms(Target target, DType dtype, const void* upstream, const void* quotient,
                  const void* y, const Stretch& y_stretch, void* out) {
  Floats::Visit(dtype, [&]<typename T>() {
    const DivisorBody<T> body{static_cast<const T*>(upstream), static_cast<const T*>(quotient),
                              static_cast<const T*>(y), static_cast<T*>(out)};
    if (y_stretch.IsIdentity()) {
      ForEach(target, y_stretch.size(), body);
    } else if (y_stretch.IsAxis()) {
      ForEachAlong(target, y_stretch.AsAxis(), body);
    } else {
      ForEach(target, y_stretch.full_size(),
              Located<DivisorBody<T>>{body, {}, SourceOf(y_stretch)});
    }
  });
}

void SumCopies(Target target, DType dtype, const void* full, const Stretch& stretch, void* out,
               void* workspace) {
  if (stretch.full_size() == 0) {
    FillZeros(target, dtype, out, stretch.size());
    return;
  }
  if (stretch.IsIdentity()) {
    Cast(target, dtype, full, dtype, out, stretch.size());
    return;
  }
  Floats::Visit(dtype, [&]<typename T>() {
    const auto* from = static_cast<const T*>(full);
    auto* to = static_cast<T*>(out);
    if (stretch.IsAxis()) {
      SumAcross(target, stretch.AsAxis(), AxisSumBody<T>{from, to}, workspace);
      return;
    }
    const int64_t copies = stretch.full_size() / stretch.size();
    ForEach(target, stretch.size(),
            AnySumBody<T>{from, to, PlaceOf(stretch, false), PlaceOf(stretch, true), copies},
            copies);
  });
}

}  // namespace plo::detail
