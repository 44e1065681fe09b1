#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "math/base/device.h"
#include "math/base/divider.h"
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

}  // namespace plo::detail::cuda
