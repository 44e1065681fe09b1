#pragma once

// What cuBLAS and cuDNN have in common.

#include <map>
#include <mutex>
#include <vector>

#include "math/cuda/runtime.h"

namespace plo::detail::cuda {

// This thread's handle of a library, for the current device. A thread that ends leaves its handles
// to the next: cached plans refer to them, and destroying one waits for the device, which would
// spoil another thread's capture.
template <typename Handle>
Handle* HandleOfThisThread(Handle* (*make)()) {
  struct Spares {
    std::mutex mutex;
    std::multimap<int, Handle*> by_device;
  };
  static auto* const kSpares = new Spares;
  struct Own {
    ~Own() {
      const std::scoped_lock lock(kSpares->mutex);
      kSpares->by_device.merge(by_device);
    }

    std::map<int, Handle*> by_device;
  };
  thread_local Own own;

  int device = 0;
  Check(cudaGetDevice(&device), "the GPU cannot be asked");
  if (const auto found = own.by_device.find(device); found != own.by_device.end())
    return found->second;
  std::unique_lock lock(kSpares->mutex);
  if (auto spare = kSpares->by_device.extract(device))
    return own.by_device[device] = spare.mapped();
  lock.unlock();
  const OutsideCapture outside;
  Handle* made = make();
  return own.by_device[device] = made;
}

// A library that cannot create a handle or load a kernel for want of memory often blames itself, so
// a failure on a GPU that is all but full counts as that.
inline ErrorKind KindOfFailure(bool says_out_of_memory) {
  constexpr size_t kAllButFull = size_t{128} << 20;
  const OutsideCapture outside;
  size_t free = 0, total = 0;
  const cudaError_t status = cudaMemGetInfo(&free, &total);
  cudaGetLastError();
  const bool is_full =
      status == cudaSuccess ? free < kAllButFull : status == cudaErrorMemoryAllocation;
  return says_out_of_memory || is_full ? ErrorKind::kMemory : ErrorKind::kRuntime;
}

}  // namespace plo::detail::cuda
