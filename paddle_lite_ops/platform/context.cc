#include "paddle_lite_ops/platform/context.h"

#include <atomic>

#include "math/elementwise/fill.h"
#include "paddle_lite_ops/platform/cpu_allocator.h"
#include "paddle_lite_ops/platform/cuda.h"
#include "paddle_lite_ops/platform/poison.h"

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
  detail::PoisonIfAsked(memory.get(), bytes, place, stream);
  return memory;
}

void detail::ReleaseCachedMemory() {
  ReleaseCpuCache();
  ReleaseGpuCache();
}

void detail::PoisonIfAsked(void* memory, size_t bytes, Place place, Stream stream) {
  if (!poison_allocations) return;
  const DeviceGuard guard(place);
  const unsigned char pattern = 0x7b;  // Large, in every dtype.
  Fill({place.device, stream}, 1, &pattern, memory, static_cast<int64_t>(bytes));
}

bool detail::SetPoisonAllocations(bool poison) { return poison_allocations.exchange(poison); }

}  // namespace plo
