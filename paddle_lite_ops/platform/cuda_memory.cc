#include <atomic>
#include <map>
#include <mutex>
#include <vector>

#include "paddle_lite_ops/platform/cuda.h"
#include "paddle_lite_ops/platform/cuda_calls.h"

namespace plo::detail {
namespace {

struct Pools {
  std::mutex mutex;
  std::map<int, cudaMemPool_t> by_device;
};

Pools& GetPools() {
  static auto* const kPools = new Pools;
  return *kPools;
}

// Not the device's default pool, whose settings belong to the application.
cudaMemPool_t PoolOf(int device) {
  Pools& pools = GetPools();
  const std::scoped_lock lock(pools.mutex);
  if (const auto found = pools.by_device.find(device); found != pools.by_device.end()) {
    return found->second;
  }
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = device;
  cudaMemPool_t pool = nullptr;
  CheckCuda(cudaMemPoolCreate(&pool, &properties), "create a memory pool");
  uint64_t keep = UINT64_MAX;
  CheckCuda(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep), "set up a pool");
  return pools.by_device[device] = pool;
}

// Unlike a thread's id, it is never used again.
uint64_t ThreadNumber() {
  static std::atomic<uint64_t> next = 0;
  thread_local const uint64_t kNumber = next++;
  return kNumber;
}

// Gives a block back to the pool.
struct GpuDeleter {
  void operator()(void* block) const noexcept {
    try {
      Free(block);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      // At exit the runtime may be gone already, and the memory with it.
    }
  }

  void Free(void* block) const {
    const DeviceGuard guard(context.place);
    const BesideCapture beside;
    const Stream stream = thread == ThreadNumber() ? context.stream : Lasting(context.stream);
    // A graph can free only what it has allocated.
    if (!in_graph && IsCapturing(stream)) {
      KeepUntilOrderedAfterAll({block, *this},
                               {context.place, Lasting(stream), nullptr, context.stream_owner});
      return;
    }
    CheckCuda(cudaFreeAsync(block, Native(stream)), "free memory");
  }

  RunContext context;
  uint64_t thread;
  bool in_graph;
};

bool IsPageable(const void* memory) {
  cudaPointerAttributes attributes{};
  CheckCuda(cudaPointerGetAttributes(&attributes, memory), "look up a pointer");
  return attributes.type == cudaMemoryTypeUnregistered;
}

}  // namespace

std::shared_ptr<void> AllocateOnGpu(size_t bytes, const RunContext& context) {
  const DeviceGuard guard(context.place);
  const BesideCapture beside;
  GpuDeleter deleter{context, ThreadNumber(), IsCapturing(context.stream)};
  void* memory = nullptr;
  const cudaError_t status =
      cudaMallocFromPoolAsync(&memory, bytes, PoolOf(context.place.index), Native(context.stream));
  if (status != cudaSuccess) {
    CheckCuda(status, Format("allocate {} bytes on {}", bytes, context.place).c_str());
  }
  return {memory, std::move(deleter)};
}

void ReleaseGpuCache() {
  ReleaseFinished();
  Pools& pools = GetPools();
  const std::scoped_lock lock(pools.mutex);
  for (const auto& [device, pool] : pools.by_device) {
    const DeviceGuard guard(CUDAPlace(device));
    SynchronizeDevice();
    CheckCuda(cudaMemPoolTrimTo(pool, 0), "trim a memory pool");
  }
}

void CopyOnStream(void* to, const void* from, size_t bytes, bool involves_host, Stream stream) {
  const auto copy = [&](const void* source) {
    const BesideCapture beside;
    CheckCuda(cudaMemcpyAsync(to, source, bytes, cudaMemcpyDefault, Native(stream)),
              "copy a tensor");
  };
  if (!involves_host) return copy(from);
  if (bytes == 0) return;
  // CUDA may read the source at any time until the copy has ended. For a small one, a copy of our
  // own costs less than waiting for the stream.
  constexpr size_t kSmall = size_t{1} << 20;
  const bool capturing = IsCapturing(stream);
  if ((bytes > kSmall && !capturing) || !IsPageable(from)) {
    copy(from);
    return SynchronizeStream(stream);
  }
  const auto* first = static_cast<const std::byte*>(from);
  auto own = std::make_shared<std::vector<std::byte>>(first, first + bytes);
  copy(own->data());
  capturing ? KeepWithGraph(std::move(own), stream) : KeepUntilDone(std::move(own), stream);
}

}  // namespace plo::detail
