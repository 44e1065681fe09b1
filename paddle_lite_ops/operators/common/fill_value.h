#pragma once

// An attribute that becomes an element of any dtype.

#include <cmath>
#include <cstring>

#include "paddle_lite_ops/op.h"

namespace plo::detail {

inline void RequireValueFits(const ShapeContext& c, const char* name, DType dtype) {
  const auto value = c.Attr<double>(name);
  AllTypes::Visit(dtype, [&]<typename T>() {
    if constexpr (std::is_integral_v<T>) {
      using Limits = std::numeric_limits<T>;
      c.Require(value == std::trunc(value) && value >= static_cast<double>(Limits::min()) &&
                    value < std::ldexp(1.0, Limits::digits),
                name, "must be a whole number that {} holds", dtype);
    }
  });
}

// The element is in the first bytes.
inline uint64_t BitsOf(double value, DType dtype) {
  uint64_t bits = 0;
  AllTypes::Visit(dtype, [&]<typename T>() {
    const T element = Narrow<T>(value);
    memcpy(&bits, &element, sizeof(T));
  });
  return bits;
}

}  // namespace plo::detail
