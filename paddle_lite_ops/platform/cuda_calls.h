#pragma once

// For the files that call CUDA. They cannot use math's helpers: each library has its own copy of
// the runtime, with its own last error.

#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <shared_mutex>

#include "math/base/device.h"
#include "math/base/error.h"

namespace plo::detail {

inline void CheckCuda(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  throw Error(status == cudaErrorMemoryAllocation ? ErrorKind::kMemory : ErrorKind::kRuntime,
              "CUDA failed to {}: {}", action, cudaGetErrorString(status));
}

inline cudaStream_t Native(Stream stream) { return static_cast<cudaStream_t>(stream); }

struct GpuEvent {
  GpuEvent();
  ~GpuEvent();
  GpuEvent(const GpuEvent&) = delete;
  GpuEvent& operator=(const GpuEvent&) = delete;

  int device = 0;
  cudaEvent_t native = nullptr;
};

// CUDA refuses to wait for a whole device while any of its streams is capturing.
std::shared_lock<std::shared_mutex> HoldOffCaptures();

// A call that the runtime lacks, or null if the driver does too. A GPU must be in use.
template <typename Function>
Function* DriverFunction(const char* name) {
  static void* const kDriver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  return reinterpret_cast<Function*>(dlsym(kDriver, name));
}

// Lets this thread allocate, free and wait on streams that are not capturing, without spoiling a
// capture that is under way on another.
class BesideCapture {
 public:
  BesideCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  ~BesideCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  BesideCapture(const BesideCapture&) = delete;
  BesideCapture& operator=(const BesideCapture&) = delete;

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace plo::detail
