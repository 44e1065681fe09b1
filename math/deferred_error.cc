#include "math/deferred_error.h"

#include <array>
#include <atomic>
#include <mutex>

#include "math/pooling.h"

#if PLO_WITH_CUDA
#include "math/cuda/runtime.h"
#endif

namespace plo {
namespace {

constexpr std::array kRules = {
    "unpool: Indices must be -1 or a position in the output's plane",
    "softmax_with_cross_entropy: Label must be one of the classes, or ignore_index"};

std::atomic<int64_t*> records = nullptr;

}  // namespace

volatile int64_t* detail::DeferredRecord(Deferred kind) {
#if PLO_WITH_CUDA
  static std::once_flag once;
  std::call_once(once, [] {
    const cuda::OutsideCapture outside;
    void* memory = nullptr;
    cuda::Check(cudaHostAlloc(&memory, kRules.size() * sizeof(int64_t),
                              cudaHostAllocPortable | cudaHostAllocMapped),
                "host memory cannot be shared with the GPU");
    records = static_cast<int64_t*>(memset(memory, 0, kRules.size() * sizeof(int64_t)));
  });
#endif
  return records + static_cast<int>(kind);
}

void math::ThrowDeferredError() {
  int64_t* const record = records;
  for (size_t kind = 0; record != nullptr && kind < kRules.size(); ++kind) {
    const int64_t value = __atomic_exchange_n(record + kind, 0, __ATOMIC_RELAXED);
    PLO_ENFORCE(value == 0, "{}, got {} in an earlier call on the GPU", kRules[kind], value);
  }
}

}  // namespace plo
