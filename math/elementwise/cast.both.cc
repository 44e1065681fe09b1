#include "math/elementwise/cast.h"

#include <limits>

#include "math/copy/strided.h"
#include "math/loops/on_target.h"

namespace plo::detail {
namespace {

template <typename To>
struct Converter {
  template <typename From>
  PLO_HOST_DEVICE To operator()(From value) const {
    if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                  !std::is_same_v<To, bool>) {
      constexpr To kLowest = std::numeric_limits<To>::min(),
                   kHighest = std::numeric_limits<To>::max();
      const bool low = value <= static_cast<From>(kLowest);
      return value < static_cast<From>(kHighest) ? (low ? kLowest : static_cast<To>(value))
                                                 : (value > 0 ? kHighest : 0);
    } else {
      return static_cast<To>(value);
    }
  }
};

}  // namespace

void Cast(Target target, DType from_dtype, const void* from, DType to_dtype, void* to,
          int64_t count) {
  if (from_dtype == to_dtype) {
    const auto size = static_cast<int64_t>(SizeOf(to_dtype));
    return CopyStrided(target, size, {count}, {size}, from, to);
  }
  AllTypes::Visit(from_dtype, [&]<typename From>() {
    AllTypes::Visit(to_dtype, [&]<typename To>() {
      if constexpr (!std::is_same_v<From, To>) {
        Map(target, count, Converter<Compute<To>>(), static_cast<To*>(to),
            static_cast<const From*>(from));
      }
    });
  });
}

}  // namespace plo::detail
