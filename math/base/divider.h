#pragma once

#include <cstdint>

#include "math/base/host_device.h"

namespace plo::detail {

// Division of a number in [0, 2^31) by a run-time constant, as a multiplication.
class Divider {
 public:
  Divider() = default;

  explicit Divider(int64_t divisor) : divisor_(static_cast<int>(divisor)) {
    while ((int64_t{1} << shift_) < divisor) ++shift_;
    multiplier_ = static_cast<uint32_t>((((int64_t{1} << shift_) - divisor) << 32) / divisor + 1);
  }

  PLO_HOST_DEVICE int divisor() const { return divisor_; }

  PLO_HOST_DEVICE int Divide(int n) const {
#ifdef __CUDA_ARCH__
    const uint32_t high = __umulhi(n, multiplier_);
#else
    const auto high = static_cast<uint32_t>(static_cast<uint64_t>(n) * multiplier_ >> 32);
#endif
    return static_cast<int>((high + n) >> shift_);
  }

  // Takes the lowest digit off n.
  PLO_HOST_DEVICE int Take(int& n) const {
    const int quotient = Divide(n);
    const int remainder = n - quotient * divisor_;
    n = quotient;
    return remainder;
  }

 private:
  int divisor_ = 1;
  uint32_t multiplier_ = 1;
  uint32_t shift_ = 0;
};

// n / by, for n >= 0. On a GPU 32-bit division is several times cheaper.
PLO_HOST_DEVICE inline int64_t Quotient(int64_t n, int64_t by) {
  return (n | by) >> 32 == 0 ? static_cast<uint32_t>(n) / static_cast<uint32_t>(by) : n / by;
}

}  // namespace plo::detail
