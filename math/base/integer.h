#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>
#include <vector>

#include "math/base/error.h"
#include "math/base/host_device.h"

namespace plo {

// Size arithmetic on integers. Dim overloads the same names, so that a size rule is written once.
PLO_HOST_DEVICE constexpr int64_t Min(int64_t a, int64_t b) { return b < a ? b : a; }
PLO_HOST_DEVICE constexpr int64_t Max(int64_t a, int64_t b) { return a < b ? b : a; }
PLO_HOST_DEVICE constexpr int64_t FloorDiv(int64_t a, int64_t b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

namespace detail {

// Numbers of which one at least has a fraction. The 16-bit types count, as they add up in float.
template <typename A, typename B = A>
concept Fractional = std::is_floating_point_v<decltype(std::declval<A>() + std::declval<B>())>;

}  // namespace detail

// With a floating-point operand the result is floating-point too. A NaN in `a` is kept.
template <typename A, typename B>
  requires detail::Fractional<A, B>
PLO_HOST_DEVICE constexpr auto Min(A a, B b) {
  using Result = decltype(a + b);
  return b < a ? static_cast<Result>(b) : static_cast<Result>(a);
}

template <typename A, typename B>
  requires detail::Fractional<A, B>
PLO_HOST_DEVICE constexpr auto Max(A a, B b) {
  using Result = decltype(a + b);
  return a < b ? static_cast<Result>(b) : static_cast<Result>(a);
}

// For integers only: write std::floor(a / b).
template <typename A, typename B>
  requires detail::Fractional<A, B>
void FloorDiv(A a, B b) = delete;

namespace detail {

// For b > 0.
PLO_HOST_DEVICE constexpr int64_t CeilDiv(int64_t a, int64_t b) { return -FloorDiv(-a, b); }
PLO_HOST_DEVICE constexpr int64_t RoundUp(int64_t a, int64_t b) { return CeilDiv(a, b) * b; }

// The largest piece of the most even split of `total` into pieces of at most `limit`.
constexpr int64_t EvenPiece(int64_t total, int64_t limit) {
  return CeilDiv(total, CeilDiv(total, Max(limit, 1)));
}

// Leaves room to multiply a count of elements by an element's size.
inline constexpr int64_t kMaxElements = int64_t{1} << 58;

// The product of the sizes. Zeros do not excuse an overflow, as partial products serve as strides.
inline int64_t CountElements(const std::vector<int64_t>& shape) {
  int64_t count = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    PLO_ENFORCE(size >= 0, "sizes must not be negative, got the shape {}", shape);
    PLO_ENFORCE(size <= kMaxElements / count, "the shape {} has over 2^58 elements", shape);
    empty = empty || size == 0;
    count *= Max(size, 1);
  }
  return empty ? 0 : count;
}

}  // namespace detail
}  // namespace plo
