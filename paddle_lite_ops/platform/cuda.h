#pragma once

// The CUDA runtime, as far as the framework needs it. In a build without CUDA no CUDA place passes
// RequirePlace, so the rest is never reached.

#include <functional>
#include <memory>
#include <string>

#include "paddle_lite_ops/platform/context.h"
#include "paddle_lite_ops/platform/device_guard.h"

namespace plo::detail {

// Throws a RuntimeError that says why, unless the place can be used.
inline void RequirePlace(Place place) {
  if (place.is_cuda()) RequireCudaDevice(place.index);
}

std::string GpuName(int index);

// From a stream-ordered pool of our own.
std::shared_ptr<void> AllocateOnGpu(size_t bytes, const RunContext& context);
void ReleaseGpuCache();

// A stream that means the same on every thread, and whose later work follows this one's. The
// per-thread default stream has one handle for all threads, and the default stream follows them
// all.
inline Stream Lasting(Stream stream) {
  constexpr uintptr_t kPerThread = 2;
  return reinterpret_cast<uintptr_t>(stream) == kPerThread ? nullptr : stream;
}

// The rest act on the current device.

// Between any two memories. Host memory has been read, or written, when it returns.
void CopyOnStream(void* to, const void* from, size_t bytes, bool involves_host, Stream stream);

// Whether work on the stream goes into a graph instead of running.
bool IsCapturing(Stream stream);

// A point in a stream, outside any capture. It stays valid when the stream is destroyed.
struct GpuEvent;
using Event = std::shared_ptr<const GpuEvent>;
Event RecordEvent(Stream stream);
bool HasHappened(const Event& event);

// Later work on `waiter` waits for the event, or for what is now queued on `producer`. A graph
// cannot wait for work from before its capture, so there the host waits.
void WaitFor(const Event& event, Stream waiter);
void OrderStreams(Stream producer, Stream waiter);

void SynchronizeStream(Stream stream);
void SynchronizeDevice();

// What `work` queues on the stream that it is given, recorded and not run. Null while another
// thread of ours waits for the whole device, or is here.
struct GpuGraph;
std::shared_ptr<GpuGraph> CaptureGraph(const std::function<void(Stream)>& work);
void LaunchGraph(GpuGraph& graph, Stream stream);

// These hold an object for work that is not yet done. ReleaseFinished lets go of it.

// Until the work now queued on the stream has ended. During a capture none is.
void KeepUntilDone(std::shared_ptr<void> object, Stream stream);
// For as long as the graph that the stream is capturing, or one made from it, exists.
void KeepWithGraph(std::shared_ptr<const void> object, Stream stream);
// Until `home`'s stream can be made to wait for every other stream, for memory that is released in
// the order of that one. Waiting at once would spoil any capture that is under way.
void KeepUntilOrderedAfterAll(std::shared_ptr<void> memory, const RunContext& home);

// Call it outside a capture, and without a lock: an object's owner may run any code.
void ReleaseFinished();

}  // namespace plo::detail
