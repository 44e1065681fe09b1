#include "paddle_lite_ops/framework/fraction.h"

#include <cmath>
#include <numeric>
#include <ostream>

namespace plo {

Fraction::Fraction(Dim numerator, Dim denominator)
    : numerator_(std::move(numerator)), denominator_(std::move(denominator)) {
  if (!known()) return;
  // Lowest terms put off overflow. The remainder keeps the most negative integer from std::gcd.
  const int64_t common = std::gcd(numerator_.value() % denominator_.value(), denominator_.value());
  numerator_ /= common;
  denominator_ /= common;
}

Fraction Fraction::Near(double number, bool single_precision) {
  constexpr double kLimit = 0x1p62;
  // Each convergent of a continued fraction is made from the two before it.
  long double rest = std::abs(number), top = 1, bottom = 0, top_before = 0, bottom_before = 1;
  while (true) {
    const long double term = std::floor(rest);
    top = std::exchange(top_before, top) + term * top;
    bottom = std::exchange(bottom_before, bottom) + term * bottom;
    PLO_ENFORCE(top < kLimit && bottom < kLimit,
                "a number in size arithmetic must be a ratio of 62-bit integers, got {}", number);
    const auto ratio = static_cast<double>(top / bottom);
    if (rest == term ||
        (single_precision ? static_cast<float>(ratio) : ratio) == std::abs(number)) {
      return {static_cast<int64_t>(number < 0 ? -top : top), static_cast<int64_t>(bottom)};
    }
    rest = 1 / (rest - term);
  }
}

Fraction Fraction::Apply(Dim::Kind kind, const Fraction& a, const Fraction& b) {
  const Dim common = a.denominator_ * b.denominator_;
  if (kind == Dim::Kind::kMultiply) return {a.numerator_ * b.numerator_, common};
  return {Dim::Apply(kind, a.numerator_ * b.denominator_, b.numerator_ * a.denominator_), common};
}

Fraction Fraction::Divide(const Fraction& a, const Fraction& b) {
  PLO_ENFORCE(!(b.numerator_ == 0).is_true(), "a size of {} was divided by zero", a);
  const Dim sign = Max(Min(b.numerator_, 1), -1);
  return {a.numerator_ * b.denominator_ * sign, a.denominator_ * b.numerator_ * sign};
}

Dim Fraction::Compare(const Fraction& a, const Fraction& b) { return (a - b).numerator_; }

std::ostream& operator<<(std::ostream& out, const Fraction& fraction) {
  if (!fraction.known()) return out << '?';
  return out << static_cast<double>(fraction.numerator_.value()) /
                    static_cast<double>(fraction.denominator_.value());
}

}  // namespace plo
