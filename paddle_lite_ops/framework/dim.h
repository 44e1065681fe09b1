#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "math/base/integer.h"
#include "paddle_lite_ops/framework/checked_vector.h"

namespace plo {

// A size: an integer, or an expression in sizes that are unknown until a run. Arithmetic that
// overflows throws a ValueError, and division rounds down. For floats, see fraction.h.
class Dim {
 public:
  enum class Kind : uint8_t {
    kInteger,
    kUnknown,
    kAdd,
    kSubtract,
    kMultiply,
    kFloorDiv,
    kMin,
    kMax
  };

  Dim(int64_t value = 0) : value_(value) {}
  // Rounds down.
  template <std::floating_point Real>
  Dim(Real value) : value_(Floor(static_cast<double>(value))) {}
  static Dim Unknown(std::string name);
  static Dim Apply(Kind kind, const Dim& left, const Dim& right);

  bool known() const { return node_ == nullptr; }
  int64_t value() const;  // Throws if it is not known.

  // The expression, for whoever replays it on other symbols.
  Kind kind() const;
  const std::string& name() const;
  const Dim& left() const;
  const Dim& right() const;

  int64_t Evaluate(const std::function<int64_t(const std::string& name)>& unknown) const;

  // Whether both are known and equal, or the very same expression.
  bool IsSameAs(const Dim& other) const { return node_ == other.node_ && value_ == other.value_; }

  Dim& operator+=(const Dim& other) { return *this = Apply(Kind::kAdd, *this, other); }
  Dim& operator-=(const Dim& other) { return *this = Apply(Kind::kSubtract, *this, other); }
  Dim& operator*=(const Dim& other) { return *this = Apply(Kind::kMultiply, *this, other); }
  Dim& operator/=(const Dim& other) { return *this = Apply(Kind::kFloorDiv, *this, other); }

 private:
  struct Node;
  static int64_t Floor(double value);
  int depth() const;

  int64_t value_ = 0;
  std::shared_ptr<const Node> node_;
};

inline Dim operator+(Dim a, const Dim& b) { return a += b; }
inline Dim operator-(Dim a, const Dim& b) { return a -= b; }
inline Dim operator*(Dim a, const Dim& b) { return a *= b; }
inline Dim operator/(Dim a, const Dim& b) { return a /= b; }
inline Dim operator%(const Dim& a, const Dim& b) { return a - a / b * b; }
inline Dim FloorDiv(const Dim& a, const Dim& b) { return a / b; }
inline Dim Min(const Dim& a, const Dim& b) { return Dim::Apply(Dim::Kind::kMin, a, b); }
inline Dim Max(const Dim& a, const Dim& b) { return Dim::Apply(Dim::Kind::kMax, a, b); }

// An unknown size prints as "?".
std::ostream& operator<<(std::ostream& out, const Dim& dim);

// A comparison of sizes: true, false, or not decided until a run. It does not convert to bool, so
// that shape inference cannot branch on a size; ShapeContext::Require takes it.
class Condition {
 public:
  Condition(bool holds) : holds_(holds) {}
  static Condition Undecided() { return {}; }

  bool is_false() const { return holds_ == false; }
  bool is_true() const { return holds_ == true; }

  friend Condition operator!(Condition a) { return a.holds_ ? Condition(!*a.holds_) : a; }
  friend Condition operator&&(Condition a, Condition b) {
    return a.is_true() || b.is_false() ? b : a;
  }
  friend Condition operator||(Condition a, Condition b) { return !(!a && !b); }

 private:
  Condition() = default;
  std::optional<bool> holds_;
};

Condition operator==(const Dim& a, const Dim& b);
Condition operator<(const Dim& a, const Dim& b);
inline Condition operator!=(const Dim& a, const Dim& b) { return !(a == b); }
inline Condition operator>(const Dim& a, const Dim& b) { return b < a; }
inline Condition operator<=(const Dim& a, const Dim& b) { return !(b < a); }
inline Condition operator>=(const Dim& a, const Dim& b) { return !(a < b); }

using Shape = detail::CheckedVector<Dim>;

Condition SameShape(const Shape& a, const Shape& b);

}  // namespace plo
