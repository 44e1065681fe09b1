#pragma once

#include <cstdint>
#include <cstring>

#include "math/base/host_device.h"

namespace plo {
namespace detail {

template <typename To, typename From>
PLO_HOST_DEVICE To BitCast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), static_cast<const void*>(&from), sizeof(To));
  return to;
}

}  // namespace detail

// The 16-bit types store and convert (to nearest, ties to even); arithmetic happens in float.
struct Float16 {
  Float16() = default;

  PLO_HOST_DEVICE explicit Float16(float value) {
#ifdef __CUDA_ARCH__
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
    const auto all = detail::BitCast<uint32_t>(value);
    const uint32_t magnitude = all & 0x7fffffffU;
    uint32_t result = 0;
    if (magnitude > 0x7f800000U) {
      result = 0x7e00;
    } else if (magnitude >= 0x47800000U) {  // 65536 and beyond
      result = 0x7c00;
    } else if (magnitude < 0x38800000U) {
      // Below 2^-14. Floats in [0.5, 1) are spaced like subnormal halves, so the sum rounds.
      result = detail::BitCast<uint32_t>(detail::BitCast<float>(magnitude) + 0.5F) & 0x7ffU;
    } else {
      result = (magnitude - (112U << 23) + 0xfffU + ((magnitude >> 13) & 1U)) >> 13;
    }
    bits = static_cast<uint16_t>(result | ((all >> 16) & 0x8000U));
#endif
  }

  PLO_HOST_DEVICE operator float() const {
#ifdef __CUDA_ARCH__
    float value = 0;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
#else
    const uint32_t magnitude = bits & 0x7fffU;
    uint32_t result = (magnitude << 13) + (112U << 23);
    if (magnitude >= 0x7c00U) result |= 0x7f800000U;
    if (magnitude < 0x400U) {
      result = detail::BitCast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    }
    return detail::BitCast<float>(result | ((bits & 0x8000U) << 16));
#endif
  }

  uint16_t bits;
};

struct BFloat16 {
  BFloat16() = default;

  PLO_HOST_DEVICE explicit BFloat16(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
    const auto all = detail::BitCast<uint32_t>(value);
    const bool nan = (all & 0x7fffffffU) > 0x7f800000U;
    bits = static_cast<uint16_t>(nan ? 0x7fc0U : (all + 0x7fffU + ((all >> 16) & 1U)) >> 16);
#endif
  }

  PLO_HOST_DEVICE operator float() const {
    return detail::BitCast<float>(static_cast<uint32_t>(bits) << 16);
  }

  uint16_t bits;
};

}  // namespace plo
