// Stands in for cuda.cc in a build without CUDA.

#include "math/error.h"
#include "paddle_lite_ops/platform/cuda.h"

namespace plo::detail {
namespace {

[[noreturn]] void Absent() {
  throw Error(ErrorKind::kRuntime, "paddle_lite_ops was built without CUDA");
}

}  // namespace

DeviceGuard::DeviceGuard(Place /*place*/) {}
DeviceGuard::~DeviceGuard() = default;
std::string GpuName(int /*index*/) { Absent(); }
std::shared_ptr<void> AllocateOnGpu(size_t /*bytes*/, const RunContext& /*context*/) { Absent(); }
void ReleaseGpuCache() {}
void CopyOnStream(void* /*to*/, const void* /*from*/, size_t /*bytes*/, bool /*involves_host*/,
                  Stream /*stream*/) {
  Absent();
}
void OrderStreams(Stream /*producer*/, Stream /*waiter*/) { Absent(); }
void SynchronizeStream(Stream /*stream*/) { Absent(); }
void SynchronizeDevice(Place /*place*/) noexcept {}
void OrderAfterDevice(Place /*place*/, Stream /*waiter*/) noexcept {}
std::function<bool()> WatchStream(Stream /*stream*/) { Absent(); }

}  // namespace plo::detail
