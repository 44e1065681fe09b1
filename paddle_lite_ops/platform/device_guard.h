#pragma once

#include "paddle_lite_ops/platform/place.h"

namespace plo::detail {

// What DeviceGuard asks of CUDA. Tests stand in for it, to have several GPUs.
class DeviceCalls {
 public:
  virtual ~DeviceCalls() = default;

  // The thread's context, or null if it has none.
  virtual void* Context() = 0;
  virtual void SetContext(void* context) noexcept = 0;
  // That of the thread's context.
  virtual int DeviceIndex() = 0;
  // Makes a context on that GPU if it has none. Throws if it cannot.
  virtual void SetDevice(int index) = 0;
};

// Throws a RuntimeError if there is no GPU.
DeviceCalls& CudaCalls();

// Makes a CUDA place the thread's current device for a while. It restores the thread's context and
// not its device: a thread without a context counts as being on GPU 0, and going back there would
// make one, at a cost of some hundred MiB of that GPU's memory.
class DeviceGuard {
 public:
  explicit DeviceGuard(Place place) {
    if (place.is_cuda()) Enter(place.index, CudaCalls());
  }
  DeviceGuard(int index, DeviceCalls& calls) { Enter(index, calls); }

  ~DeviceGuard() {
    if (calls_ != nullptr) calls_->SetContext(previous_);
  }
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;

 private:
  void Enter(int index, DeviceCalls& calls) {
    previous_ = calls.Context();
    if (previous_ == nullptr || calls.DeviceIndex() != index) calls.SetDevice(index);
    // A thread without a context was on GPU 0 all along, so it may keep that one.
    if (previous_ == nullptr && index == 0) previous_ = calls.Context();
    // Even if nothing was switched: an allocator that is called meanwhile may switch.
    calls_ = &calls;
  }

  DeviceCalls* calls_ = nullptr;
  void* previous_ = nullptr;
};

}  // namespace plo::detail
