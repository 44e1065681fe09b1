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

// The driver hands a pool's idle memory to any other allocator that runs short, but only once a
// synchronization has shown it to be idle. So after large frees one follows: if it costs nothing,
// or if the pool holds more than the GPU has left.
void OfferIdleMemory(size_t freed, int device, Stream stream) {
  constexpr size_t kWorthOffering = size_t{64} << 20;
  static std::atomic<size_t> unoffered = 0;
  if (unoffered.fetch_add(freed) + freed < kWorthOffering) return;
  unoffered = 0;
  if (cudaStreamQuery(Native(stream)) == cudaErrorNotReady) {
    uint64_t held = 0, used = 0;
    size_t left = 0, total = 0;
    const char* action = "measure a memory pool";
    cudaMemPool_t pool = PoolOf(device);
    CheckCuda(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemCurrent, &held), action);
    CheckCuda(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &used), action);
    CheckCuda(cudaMemGetInfo(&left, &total), action);
    if (held - used <= left) return;
  }
  SynchronizeStream(stream);
}

// The pool remembers the stream of each block, and a per-thread one ends with its thread.
Stream StreamForPool(Stream stream, bool capturing) { return capturing ? stream : Lasting(stream); }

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
    const bool capturing = IsCapturing(context.stream);
    // A graph can free only what it has allocated.
    if (capturing && !in_graph) {
      KeepUntilOrderedAfterAll(
          {block, *this}, {context.place, Lasting(context.stream), nullptr, context.stream_owner});
      return;
    }
    const Stream stream = StreamForPool(context.stream, capturing);
    CheckCuda(cudaFreeAsync(block, Native(stream)), "free memory");
    if (!capturing) OfferIdleMemory(bytes, context.place.index, stream);
  }

  RunContext context;
  size_t bytes;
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
  GpuDeleter deleter{context, bytes, IsCapturing(context.stream)};
  const Stream stream = StreamForPool(context.stream, deleter.in_graph);
  void* memory = nullptr;
  const cudaError_t status =
      cudaMallocFromPoolAsync(&memory, bytes, PoolOf(context.place.index), Native(stream));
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
