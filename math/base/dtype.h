#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string_view>
#include <type_traits>

#include "math/base/error.h"
#include "math/base/float16.h"

namespace plo {

enum class DType : uint8_t {
  kFloat32,
  kFloat64,
  kFloat16,
  kBFloat16,
  kInt8,
  kUInt8,
  kInt32,
  kInt64,
  kBool,
};

size_t SizeOf(DType dtype);
constexpr bool IsFloating(DType dtype) { return dtype <= DType::kBFloat16; }

// Prints NumPy's name for the dtype.
std::ostream& operator<<(std::ostream& out, DType dtype);

template <typename T>
constexpr DType DTypeOf() {
  using std::is_same_v;
  if constexpr (is_same_v<T, float>)
    return DType::kFloat32;
  else if constexpr (is_same_v<T, double>)
    return DType::kFloat64;
  else if constexpr (is_same_v<T, Float16>)
    return DType::kFloat16;
  else if constexpr (is_same_v<T, BFloat16>)
    return DType::kBFloat16;
  else if constexpr (is_same_v<T, int8_t>)
    return DType::kInt8;
  else if constexpr (is_same_v<T, uint8_t>)
    return DType::kUInt8;
  else if constexpr (is_same_v<T, int32_t>)
    return DType::kInt32;
  else if constexpr (is_same_v<T, int64_t>)
    return DType::kInt64;
  else {
    static_assert(is_same_v<T, bool>, "tensors cannot hold this type");
    return DType::kBool;
  }
}

// The type that arithmetic on T happens in: float for the 16-bit types, else T.
template <typename T>
using Compute = std::conditional_t<std::is_class_v<T>, float, T>;

namespace detail {

inline constexpr int kDTypeCount = static_cast<int>(DType::kBool) + 1;

std::optional<DType> ParseDType(std::string_view name);
std::string ListDTypes();

constexpr DType WidenedDType(DType dtype) {
  return dtype == DType::kFloat16 || dtype == DType::kBFloat16 ? DType::kFloat32 : dtype;
}

// As Compute, but unsigned for integers, whose overflow then wraps.
template <typename T>
using Wrapping = typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>,
                                             std::type_identity<Compute<T>>>::type;

template <typename T, typename From>
PLO_HOST_DEVICE T Narrow(From value) {
  return static_cast<T>(static_cast<Compute<T>>(value));
}

// Turns a run-time dtype into a template argument: Floats::Visit(dtype, []<typename T>() {...}).
template <typename... Ts>
struct Types {
  static constexpr bool Contains(DType dtype) { return ((dtype == DTypeOf<Ts>()) || ...); }

  static std::vector<DType> List() { return {DTypeOf<Ts>()...}; }

  template <typename F>
  static bool TryVisit(DType dtype, const F& visitor) {
    return ((dtype == DTypeOf<Ts>() && (visitor.template operator()<Ts>(), true)) || ...);
  }

  template <typename F>
  static void Visit(DType dtype, const F& visitor) {
    if (!TryVisit(dtype, visitor)) {
      throw Error(ErrorKind::kType, "the dtype must be one of {}, got {}", List(), dtype);
    }
  }
};

using Floats = Types<float, double, Float16, BFloat16>;
using Numbers = Types<float, double, Float16, BFloat16, int8_t, uint8_t, int32_t, int64_t>;
using AllTypes = Types<float, double, Float16, BFloat16, int8_t, uint8_t, int32_t, int64_t, bool>;

// Likewise for a flag: VisitBool(flag, []<bool kFlag>() {...}).
template <typename F>
void VisitBool(bool flag, const F& visitor) {
  if (flag) {
    visitor.template operator()<true>();
  } else {
    visitor.template operator()<false>();
  }
}

// The unsigned integer of `size` bytes, for code that only moves elements.
template <typename F>
void VisitWord(size_t size, const F& visitor) {
  if (size == 1) visitor.template operator()<uint8_t>();
  if (size == 2) visitor.template operator()<uint16_t>();
  if (size == 4) visitor.template operator()<uint32_t>();
  if (size == 8) visitor.template operator()<uint64_t>();
}

}  // namespace detail
}  // namespace plo
