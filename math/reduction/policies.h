#pragma once

// What each reduction computes. A policy has a State, which Start gives; Add takes a term and its
// number, the call operator merges the states of two sets of terms, and Finish writes a result.

#include <cmath>
#include <limits>

#include "math/loops/teams.h"
#include "math/reduction/reduce.h"

namespace plo::detail {

inline constexpr size_t kMaxStateBytes = 24;

template <typename T>
PLO_HOST_DEVICE constexpr T Lowest() {
  using Limits = std::numeric_limits<T>;
  return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
}

template <typename T>
struct Summing {
  static constexpr bool kCountsTerms = false;
  using State = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;

  PLO_HOST_DEVICE static State Start() { return 0; }
  PLO_HOST_DEVICE State Add(State sum, Compute<T> term, int64_t /*number*/) const {
    return sum + static_cast<State>(term);
  }
  PLO_HOST_DEVICE State operator()(State a, State b) const { return a + b; }
  PLO_HOST_DEVICE void Finish(int64_t i, State sum) const {
    if constexpr (std::is_integral_v<T>) {
      out[i] = static_cast<T>(sum);
    } else {
      out[i] = Narrow<T>(sum / divisor);
    }
  }

  double divisor;
  T* out;
};

// Terms of float64 have no wider type to add up in. So their sum keeps what it rounds away, and a
// second one of shrunk terms serves if it overflows on its way.
template <>
struct Summing<double> {
  static constexpr bool kCountsTerms = false;
  static constexpr double kShrink = 0x1p-64;

  struct State {
    double sum, lost, shrunk;
  };

  PLO_HOST_DEVICE static State Start() { return {0, 0, 0}; }
  PLO_HOST_DEVICE State Add(State state, double term, int64_t /*number*/) const {
    return (*this)(state, {term, -0.0, term * kShrink});
  }
  PLO_HOST_DEVICE State operator()(State a, State b) const {
    const double sum = a.sum + b.sum, of_b = sum - a.sum;
    return {sum, a.lost + b.lost + ((a.sum - (sum - of_b)) + (b.sum - of_b)), a.shrunk + b.shrunk};
  }
  PLO_HOST_DEVICE void Finish(int64_t i, State state) const {
    const double sum = state.sum + state.lost;
    out[i] = std::isfinite(sum) ? sum / divisor : state.shrunk / divisor / kShrink;
  }

  double divisor;
  double* out;
};

// A minimum is the maximum of the terms in reverse order.
template <typename T>
struct Extreme {
  static constexpr bool kCountsTerms = false;
  using State = Compute<T>;

  PLO_HOST_DEVICE static State Start() { return Lowest<State>(); }
  PLO_HOST_DEVICE State Add(State best, State term, int64_t /*number*/) const {
    return Larger()(best, Ordered(term));
  }
  PLO_HOST_DEVICE State operator()(State a, State b) const { return Larger()(a, b); }
  PLO_HOST_DEVICE void Finish(int64_t i, State best) const { out[i] = Narrow<T>(Ordered(best)); }

  PLO_HOST_DEVICE State Ordered(State value) const {
    if constexpr (std::is_integral_v<State>) {
      return sign < 0 ? ~value : value;
    } else {
      return value * sign;
    }
  }

  State sign;
  T* out;
};

template <typename T>
struct Locating {
  static constexpr bool kCountsTerms = true;

  struct State {
    Compute<T> value;
    int64_t number;
  };

  PLO_HOST_DEVICE static State Start() { return {Lowest<Compute<T>>(), INT64_MAX}; }
  // Terms come to one state in rising order.
  PLO_HOST_DEVICE State Add(State best, Compute<T> term, int64_t number) const {
    return best.number == INT64_MAX || Beats(term, best.value) ? State{term, number} : best;
  }
  PLO_HOST_DEVICE State operator()(State a, State b) const {
    const State first = a.number < b.number ? a : b, second = a.number < b.number ? b : a;
    return Beats(second.value, first.value) ? second : first;
  }
  PLO_HOST_DEVICE void Finish(int64_t i, State best) const {
    if (is_wide) {
      static_cast<int64_t*>(out)[i] = best.number;
    } else {
      static_cast<int32_t*>(out)[i] = static_cast<int32_t>(best.number);
    }
  }

  PLO_HOST_DEVICE static bool Beats(Compute<T> later, Compute<T> earlier) {
    return !(later <= earlier) && earlier == earlier;  // NOLINT(misc-redundant-expression)
  }

  bool is_wide;
  void* out;
};

// One call of Reduce or ArgMax.
struct ReduceCall {
  // Calls visitor(policy, x).
  template <typename F>
  void Visit(const F& visitor) const {
    if (position_bytes != 0) {
      return Numbers::Visit(dtype, [&]<typename T>() {
        visitor(Locating<T>{position_bytes == 8, out}, static_cast<const T*>(x));
      });
    }
    Reducible::Visit(dtype, [&]<typename T>() {
      if (fold == Fold::kSum || fold == Fold::kMean) {
        const double divisor = fold == Fold::kSum ? 1 : static_cast<double>(reduction.terms());
        return visitor(Summing<T>{divisor, static_cast<T*>(out)}, static_cast<const T*>(x));
      }
      const auto sign = static_cast<Compute<T>>(fold == Fold::kMax ? 1 : -1);
      visitor(Extreme<T>{sign, static_cast<T*>(out)}, static_cast<const T*>(x));
    });
  }

  const Reduction& reduction;
  Fold fold;
  size_t position_bytes;  // Not 0 for ArgMax.
  DType dtype;
  const void* x;
  void *out, *workspace;
};

namespace cpu {

int64_t SplitsOf(const Reduction& reduction);
void Reduce(const ReduceCall& call);

}  // namespace cpu

namespace cuda {

void Reduce(Stream stream, const ReduceCall& call);

}  // namespace cuda
}  // namespace plo::detail
