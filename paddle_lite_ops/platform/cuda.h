#pragma once

// The CUDA runtime, as far as the framework needs it. In a build without CUDA no CUDA place passes
// RequirePlace, so the rest is never reached.

#include <functional>
#include <memory>
#include <string>

#include "paddle_lite_ops/platform/context.h"

namespace plo::detail {

// Throws a RuntimeError that says why, unless the place can be used.
inline void RequirePlace(Place place) {
  if (place.is_cuda()) RequireCudaDevice(place.index);
}

// Makes a CUDA place the thread's current device for a while.
class DeviceGuard {
 public:
  explicit DeviceGuard(Place place);
  ~DeviceGuard();  // NOLINT(performance-trivially-destructible): only without CUDA.
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;

 private:
  int previous_ = -1;
};

std::string GpuName(int index);

// From a stream-ordered pool of our own.
std::shared_ptr<void> AllocateOnGpu(size_t bytes, const RunContext& context);
void ReleaseGpuCache();

// The rest act on the current device.

// Between any two memories. Host memory has been read, or written, when it returns.
void CopyOnStream(void* to, const void* from, size_t bytes, bool involves_host, Stream stream);

// Later work on `waiter` waits for what is now queued on `producer`.
void OrderStreams(Stream producer, Stream waiter);
void SynchronizeStream(Stream stream);
void SynchronizeDevice(Place place) noexcept;

// Later work on `waiter` waits for what is now queued on every stream of the place. Drivers before
// CUDA 12.5 cannot queue that, and there the host waits instead.
void OrderAfterDevice(Place place, Stream waiter) noexcept;

// Returns a function that tells whether the work now queued has ended. During graph capture
// nothing is queued, and it returns nothing.
std::function<bool()> WatchStream(Stream stream);

}  // namespace plo::detail
