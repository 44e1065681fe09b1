#include "paddle_lite_ops/platform/cuda.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <map>
#include <mutex>

#include "math/error.h"

namespace plo::detail {
namespace {

void Check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  throw Error(status == cudaErrorMemoryAllocation ? ErrorKind::kMemory : ErrorKind::kRuntime,
              "CUDA failed to {}: {}", action, cudaGetErrorString(status));
}

cudaStream_t Native(Stream stream) { return static_cast<cudaStream_t>(stream); }

std::shared_ptr<CUevent_st> RecordEvent(Stream stream) {
  cudaEvent_t raw = nullptr;
  Check(cudaEventCreateWithFlags(&raw, cudaEventDisableTiming), "create an event");
  std::shared_ptr<CUevent_st> event(raw, cudaEventDestroy);
  Check(cudaEventRecord(raw, Native(stream)), "record an event");
  return event;
}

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
  Check(cudaMemPoolCreate(&pool, &properties), "create a memory pool");
  uint64_t keep = UINT64_MAX;
  Check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep), "set up a pool");
  return pools.by_device[device] = pool;
}

}  // namespace

DeviceGuard::DeviceGuard(Place place) {
  if (!place.is_cuda()) return;
  int current = 0;
  if (cudaGetDevice(&current) != cudaSuccess || current == place.index) return;
  if (cudaSetDevice(place.index) == cudaSuccess) previous_ = current;
}

DeviceGuard::~DeviceGuard() {
  if (previous_ >= 0) cudaSetDevice(previous_);
}

std::string GpuName(int index) {
  cudaDeviceProp properties{};
  Check(cudaGetDeviceProperties(&properties, index), "describe a GPU");
  return Format("{} (sm_{}{})", properties.name, properties.major, properties.minor);
}

std::shared_ptr<void> AllocateOnGpu(size_t bytes, const RunContext& context) {
  const DeviceGuard guard(context.place);
  void* memory = nullptr;
  const cudaError_t status =
      cudaMallocFromPoolAsync(&memory, bytes, PoolOf(context.place.index), Native(context.stream));
  if (status != cudaSuccess) {
    Check(status, Format("allocate {} bytes on {}", bytes, context.place).c_str());
  }
  return {memory, [context](void* block) {
            const DeviceGuard owner(context.place);
            // At exit the runtime may be gone already, and the memory with it.
            if (cudaFreeAsync(block, Native(context.stream)) != cudaSuccess) cudaGetLastError();
          }};
}

void ReleaseGpuCache() {
  Pools& pools = GetPools();
  const std::scoped_lock lock(pools.mutex);
  for (const auto& [device, pool] : pools.by_device) {
    SynchronizeDevice(CUDAPlace(device));
    Check(cudaMemPoolTrimTo(pool, 0), "trim a memory pool");
  }
}

void CopyOnStream(void* to, const void* from, size_t bytes, bool involves_host, Stream stream) {
  Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, Native(stream)), "copy a tensor");
  if (!involves_host) return;
  // An upload has read pageable memory by now; pinned memory it reads later.
  cudaPointerAttributes source{};
  Check(cudaPointerGetAttributes(&source, from), "look up a pointer");
  if (source.type != cudaMemoryTypeUnregistered) SynchronizeStream(stream);
}

void OrderStreams(Stream producer, Stream waiter) {
  Check(cudaStreamWaitEvent(Native(waiter), RecordEvent(producer).get()), "order two streams");
}

void SynchronizeStream(Stream stream) {
  Check(cudaStreamSynchronize(Native(stream)), "finish the queued work");
}

void SynchronizeDevice(Place place) noexcept {
  const DeviceGuard guard(place);
  if (cudaDeviceSynchronize() != cudaSuccess) cudaGetLastError();
}

void OrderAfterDevice(Place place, Stream waiter) noexcept {
  // The runtime has no such call. The driver is loaded by now, since a GPU is in use.
  static void* const kDriver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  static auto* const kGetContext =
      reinterpret_cast<int (*)(void**)>(dlsym(kDriver, "cuCtxGetCurrent"));
  static auto* const kRecordAll =
      reinterpret_cast<int (*)(void*, cudaEvent_t)>(dlsym(kDriver, "cuCtxRecordEvent"));
  const DeviceGuard guard(place);
  cudaEvent_t event = nullptr;
  void* context = nullptr;
  const bool queued = kRecordAll != nullptr &&
                      cudaEventCreateWithFlags(&event, cudaEventDisableTiming) == cudaSuccess &&
                      kGetContext(&context) == 0 && kRecordAll(context, event) == 0 &&
                      cudaStreamWaitEvent(Native(waiter), event) == cudaSuccess;
  if (event != nullptr) cudaEventDestroy(event);
  if (!queued) SynchronizeDevice(place);
}

std::function<bool()> WatchStream(Stream stream) {
  cudaStreamCaptureStatus capture{};
  Check(cudaStreamIsCapturing(Native(stream), &capture), "query a stream");
  if (capture != cudaStreamCaptureStatusNone) return nullptr;
  return [event = RecordEvent(stream)] {
    // Relaxed, as the query would otherwise spoil a capture that is under way.
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    cudaThreadExchangeStreamCaptureMode(&mode);
    const bool done = cudaEventQuery(event.get()) != cudaErrorNotReady;
    cudaThreadExchangeStreamCaptureMode(&mode);
    return done;
  };
}

}  // namespace plo::detail
