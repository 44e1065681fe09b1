#pragma once

#include <cstdint>
#include <iosfwd>

namespace plo {

enum class Device : uint8_t { kCPU, kCUDA };

std::ostream& operator<<(std::ostream& out, Device device);

// A cudaStream_t, without CUDA's headers. Null is the default stream; the CPU ignores it.
using Stream = void*;

namespace detail {

bool BuiltWithCuda();

// Zero without a driver, a GPU or a CUDA build.
int CudaDeviceCount();

// Throws a RuntimeError that says why, unless that GPU can be used.
void RequireCudaDevice(int index);

}  // namespace detail
}  // namespace plo
