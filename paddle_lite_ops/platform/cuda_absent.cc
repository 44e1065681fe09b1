// Stands in for the other cuda_*.cc in a build without CUDA.

#include "math/base/error.h"
#include "paddle_lite_ops/platform/cuda.h"

namespace plo::detail {
namespace {

[[noreturn]] void Absent() {
  throw Error(ErrorKind::kRuntime, "paddle_lite_ops was built without CUDA");
}

}  // namespace

// NOLINTBEGIN(performance-unnecessary-value-param): the real ones keep their arguments.
DeviceCalls& CudaCalls() { Absent(); }
std::string GpuName(int /*index*/) { Absent(); }
std::shared_ptr<void> AllocateOnGpu(size_t /*bytes*/, const RunContext& /*context*/) { Absent(); }
void ReleaseGpuCache() {}
void CopyOnStream(void* /*to*/, const void* /*from*/, size_t /*bytes*/, bool /*involves_host*/,
                  Stream /*stream*/) {
  Absent();
}
bool IsCapturing(Stream /*stream*/) { Absent(); }
Event RecordEvent(Stream /*stream*/) { Absent(); }
bool HasHappened(const Event& /*event*/) { Absent(); }
void WaitFor(const Event& /*event*/, Stream /*waiter*/) { Absent(); }
void OrderStreams(Stream /*producer*/, Stream /*waiter*/) { Absent(); }
void SynchronizeStream(Stream /*stream*/) { Absent(); }
void SynchronizeDevice() { Absent(); }
std::shared_ptr<GpuGraph> CaptureGraph(const std::function<void(Stream)>& /*work*/) { Absent(); }
void LaunchGraph(GpuGraph& /*graph*/, Stream /*stream*/) { Absent(); }
void KeepUntilDone(std::shared_ptr<void> /*object*/, Stream /*stream*/) { Absent(); }
void KeepWithGraph(std::shared_ptr<const void> /*object*/, Stream /*stream*/) { Absent(); }
void KeepUntilOrderedAfterAll(std::shared_ptr<void> /*memory*/, const RunContext& /*home*/) {
  Absent();
}
void ReleaseFinished() {}
// NOLINTEND(performance-unnecessary-value-param)

}  // namespace plo::detail
