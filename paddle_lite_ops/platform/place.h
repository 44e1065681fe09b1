#pragma once

#include <ostream>

#include "math/base/device.h"

namespace plo {

// A device that holds tensors and runs kernels.
struct Place {
  Device device = Device::kCPU;
  int index = 0;

  bool is_cuda() const { return device == Device::kCUDA; }
  bool operator==(const Place&) const = default;
};

inline Place CPUPlace() { return {}; }
inline Place CUDAPlace(int index = 0) { return {Device::kCUDA, index}; }

inline std::ostream& operator<<(std::ostream& out, Place place) {
  return place.is_cuda() ? out << "CUDAPlace(" << place.index << ")" : out << "CPUPlace()";
}

}  // namespace plo
