#include "paddle_lite_ops/platform/context.h"

#include <atomic>

#include "math/elementwise/fill.h"
#include "paddle_lite_ops/platform/cpu_allocator.h"
#include "paddle_lite_ops/platform/cuda.h"

namespace plo {
namespace {

std::atomic<bool> poison_allocations = false;

}  // namespace

std::shared_ptr<void> RunContext::Allocate(size_t bytes) const {
  // Even an empty tensor gets an address, which some consumers insist on.
  bytes = std::max<size_t>(bytes, 1);
  std::shared_ptr<void> memory;
  if (allocator != nullptr) {
    memory = allocator->Allocate(bytes, *this);
  } else {
    memory = place.is_cuda() ? detail::AllocateOnGpu(bytes, *this) : detail::AllocateOnCpu(bytes);
  }
  if (poison_allocations) {
    const detail::DeviceGuard guard(place);
    const unsigned char pattern = 0x7b;  // Large, in every dtype.
    detail::Fill({place.device, stream}, 1, &pattern, memory.get(), static_cast<int64_t>(bytes));
  }
  return memory;
}

void detail::ReleaseCachedMemory() {
  ReleaseCpuCache();
  ReleaseGpuCache();
}

bool detail::SetPoisonAllocations(bool poison) { return poison_allocations.exchange(poison); }

}  // namespace plo
