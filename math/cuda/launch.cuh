#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "math/base/device.h"
#include "math/base/integer.h"
#include "math/cuda/runtime.h"

namespace plo::detail::cuda {

inline constexpr int kWarp = 32;
// What every GPU since sm_75 offers a block.
inline constexpr int kMaxSharedBytes = 64 << 10;

struct Grid {
  int64_t blocks;
  int threads;
  size_t shared_bytes = 0;
};

template <typename... Parameters, typename... Arguments>
void Launch(void (*kernel)(Parameters...), Grid grid, Stream stream,
            const Arguments&... arguments) {
  if (grid.shared_bytes > 48 << 10) {
    // A constant, so that threads cannot undo each other.
    Check(
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kMaxSharedBytes));
  }
  const cudaLaunchConfig_t config{dim3(grid.blocks), dim3(grid.threads), grid.shared_bytes,
                                  static_cast<cudaStream_t>(stream)};
  Check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

template <typename F>
__global__ void ForEachIndexKernel(int64_t count, const __grid_constant__ F body) {
  const int64_t step = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += step) body(i);
}

// Calls body(i) on the GPU for every i below count.
template <typename F>
void ForEachIndex(int64_t count, Stream stream, const F& body) {
  constexpr int kThreads = 256;
  if (count == 0) return;
  Launch(ForEachIndexKernel<F>, {Min(CeilDiv(count, kThreads), 1 << 14), kThreads}, stream, count,
         body);
}

// Division of a number in [0, 2^31) by a run-time constant, as a multiplication.
class Divider {
 public:
  Divider() = default;

  explicit Divider(int64_t divisor) : divisor_(static_cast<int>(divisor)) {
    while ((int64_t{1} << shift_) < divisor) ++shift_;
    multiplier_ = static_cast<uint32_t>((((int64_t{1} << shift_) - divisor) << 32) / divisor + 1);
  }

  __host__ __device__ int divisor() const { return divisor_; }

  __device__ int Divide(int n) const {
    return static_cast<int>((__umulhi(n, multiplier_) + n) >> shift_);
  }

  // Takes the lowest digit off n.
  __device__ int Take(int& n) const {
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

}  // namespace plo::detail::cuda
