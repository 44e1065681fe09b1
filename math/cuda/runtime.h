#pragma once

#include <cuda_runtime_api.h>

#include "math/base/error.h"

namespace plo::detail::cuda {

inline void Check(cudaError_t status, const char* failure = "a CUDA kernel failed to launch") {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  throw Error(status == cudaErrorMemoryAllocation ? ErrorKind::kMemory : ErrorKind::kRuntime,
              "{}: {}", failure, cudaGetErrorString(status));
}

inline int CurrentDevice(cudaDeviceAttr attribute) {
  int device = 0, value = 0;
  cudaGetDevice(&device);
  Check(cudaDeviceGetAttribute(&value, attribute, device), "the GPU cannot be asked");
  return value;
}

// Lets this thread allocate, or wait for a stream of its own, without spoiling a graph capture that
// is under way.
class OutsideCapture {
 public:
  OutsideCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  ~OutsideCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  OutsideCapture(const OutsideCapture&) = delete;
  OutsideCapture& operator=(const OutsideCapture&) = delete;

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace plo::detail::cuda
