#pragma once

// Arithmetic that mixes sizes with floating-point numbers.

#include <concepts>

#include "paddle_lite_ops/framework/dim.h"

namespace plo {

// What a size and a floating-point number give under any operator. It is exact, and is rounded down
// only when it becomes a Dim, so that `size * 0.5 + 0.5` rounds as it would in C++. Being a ratio
// of Dims, it serves unknown sizes too.
class Fraction {
 public:
  explicit Fraction(Dim whole) : numerator_(std::move(whole)) {}

  // The first of the number's convergents that its type cannot tell from it: 7/10 for 0.7f, so that
  // 10 * 0.7f is 7. Throws a ValueError if there is none in 64 bits.
  template <std::floating_point Real>
  explicit Fraction(Real number)
      : Fraction(Near(static_cast<double>(number), std::is_same_v<Real, float>)) {}

  operator Dim() const { return numerator_ / denominator_; }
  bool known() const { return numerator_.known() && denominator_.known(); }
  int64_t value() const { return (numerator_ / denominator_).value(); }  // Rounded down.

  static Fraction Apply(Dim::Kind kind, const Fraction& a, const Fraction& b);
  static Fraction Divide(const Fraction& a, const Fraction& b);

  // Has the sign of a - b.
  static Dim Compare(const Fraction& a, const Fraction& b);

  friend std::ostream& operator<<(std::ostream& out, const Fraction& fraction);

 private:
  Fraction(Dim numerator, Dim denominator);
  static Fraction Near(double number, bool single_precision);

  Dim numerator_;
  Dim denominator_ = 1;  // Positive.
};

namespace detail {

template <typename T>
concept SizeLike = std::same_as<T, Dim> || std::same_as<T, Fraction>;

template <typename T>
concept HasFraction = std::floating_point<T> || std::same_as<T, Fraction>;

template <typename A, typename B>
concept MakeFraction = (SizeLike<A> || SizeLike<B>) && (HasFraction<A> || HasFraction<B>) &&
                       std::convertible_to<A, Dim> && std::convertible_to<B, Dim>;

}  // namespace detail

#define PLO_ON_FRACTIONS(Result, name, ...)                   \
  template <typename A, typename B>                           \
    requires detail::MakeFraction<A, B>                       \
  Result name(const A& left, const B& right) {                \
    const Fraction &a = Fraction(left), &b = Fraction(right); \
    return __VA_ARGS__;                                       \
  }

PLO_ON_FRACTIONS(Fraction, operator+, Fraction::Apply(Dim::Kind::kAdd, a, b))
PLO_ON_FRACTIONS(Fraction, operator-, Fraction::Apply(Dim::Kind::kSubtract, a, b))
PLO_ON_FRACTIONS(Fraction, operator*, Fraction::Apply(Dim::Kind::kMultiply, a, b))
PLO_ON_FRACTIONS(Fraction, operator/, Fraction::Divide(a, b))
PLO_ON_FRACTIONS(Fraction, Min, Fraction::Apply(Dim::Kind::kMin, a, b))
PLO_ON_FRACTIONS(Fraction, Max, Fraction::Apply(Dim::Kind::kMax, a, b))
PLO_ON_FRACTIONS(Dim, FloorDiv, a / b)
PLO_ON_FRACTIONS(Fraction, operator%, a - FloorDiv(a, b) * b)
PLO_ON_FRACTIONS(Condition, operator==, Fraction::Compare(a, b) == 0)
PLO_ON_FRACTIONS(Condition, operator!=, Fraction::Compare(a, b) != 0)
PLO_ON_FRACTIONS(Condition, operator<, Fraction::Compare(a, b) < 0)
PLO_ON_FRACTIONS(Condition, operator>, Fraction::Compare(a, b) > 0)
PLO_ON_FRACTIONS(Condition, operator<=, Fraction::Compare(a, b) <= 0)
PLO_ON_FRACTIONS(Condition, operator>=, Fraction::Compare(a, b) >= 0)

#undef PLO_ON_FRACTIONS

#define PLO_ASSIGN_FRACTION(assignment, operation)             \
  template <typename A, typename B>                            \
    requires detail::SizeLike<A> && detail::MakeFraction<A, B> \
  A& operator assignment(A& left, const B& right) {            \
    return left = left operation right;                        \
  }

PLO_ASSIGN_FRACTION(+=, +)
PLO_ASSIGN_FRACTION(-=, -)
PLO_ASSIGN_FRACTION(*=, *)
PLO_ASSIGN_FRACTION(/=, /)

#undef PLO_ASSIGN_FRACTION

}  // namespace plo
