#include "math/base/dtype.h"

#include <array>
#include <ostream>

namespace plo {
namespace {

constexpr std::array<std::string_view, detail::kDTypeCount> kNames = {
    "float32", "float64", "float16", "bfloat16", "int8", "uint8", "int32", "int64", "bool"};
constexpr std::array<size_t, detail::kDTypeCount> kSizes = {4, 8, 2, 2, 1, 1, 4, 8, 1};

}  // namespace

size_t SizeOf(DType dtype) { return kSizes.at(static_cast<size_t>(dtype)); }

std::ostream& operator<<(std::ostream& out, DType dtype) {
  return out << kNames.at(static_cast<size_t>(dtype));
}

std::optional<DType> detail::ParseDType(std::string_view name) {
  for (size_t i = 0; i < kNames.size(); ++i) {
    if (kNames[i] == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

std::string detail::ListDTypes() { return Join(kNames); }

}  // namespace plo
