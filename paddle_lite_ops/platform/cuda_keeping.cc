// Objects that work on a GPU still needs, after their owners have let go.

#include <atomic>
#include <list>
#include <mutex>
#include <optional>
#include <utility>

#include "paddle_lite_ops/platform/cuda.h"
#include "paddle_lite_ops/platform/cuda_calls.h"
#include "paddle_lite_ops/platform/fork.h"

namespace plo::detail {
namespace {

struct Kept {
  std::shared_ptr<const void> object;
  Event until;                        // Null if it waits for none.
  std::optional<RunContext> ordered;  // The stream that must first wait for all the others.
};

struct Keeper {
  Keeper() { GuardAgainstFork(mutex); }

  void Add(Kept entry) {
    const std::scoped_lock lock(mutex);
    kept.push_back(std::move(entry));
    any = true;
  }

  std::list<Kept> TakeAll() {
    const std::scoped_lock lock(mutex);
    any = false;
    return std::exchange(kept, {});
  }

  void PutBack(std::list<Kept>& entries) {
    const std::scoped_lock lock(mutex);
    kept.splice(kept.begin(), entries);
    any = !kept.empty();
  }

  std::mutex mutex;
  std::list<Kept> kept;  // The oldest first.
  std::atomic<bool> any = false;
};

// Never destroyed: the objects' libraries may be gone by then.
Keeper& keeper = *new Keeper;

// Later work on `waiter` waits for what is now queued on every stream. Drivers before CUDA 12.5
// cannot queue that, and there the host waits instead.
void OrderAfterAll(Stream waiter) {
  static auto* const kRecordAll = DriverFunction<int(void*, void*)>("cuCtxRecordEvent");
  const Event event = RecordEvent(waiter);
  const auto record_all = [&] {
    const auto no_capture = HoldOffCaptures();
    return kRecordAll(CudaCalls().Context(), event->native) == 0;
  };
  if (kRecordAll != nullptr && record_all()) {
    WaitFor(event, waiter);
  } else {
    SynchronizeDevice();
  }
}

}  // namespace

void KeepUntilDone(std::shared_ptr<void> object, Stream stream) {
  if (IsCapturing(stream)) return;
  keeper.Add({std::move(object), RecordEvent(stream)});
}

void KeepWithGraph(std::shared_ptr<const void> object, Stream stream) {
  cudaStreamCaptureStatus capture{};
  cudaGraph_t graph = nullptr;
  CheckCuda(cudaStreamGetCaptureInfo(Native(stream), &capture, nullptr, &graph), "query a stream");
  if (capture != cudaStreamCaptureStatusActive) return;
  // CUDA calls this on a thread of its own, from which no destructor may call CUDA.
  const auto hand_back = [](void* held) {
    const std::unique_ptr<Kept> entry(static_cast<Kept*>(held));
    keeper.Add(std::move(*entry));
  };
  auto* entry = new Kept{std::move(object)};
  cudaUserObject_t owner = nullptr;
  const BesideCapture beside;
  CheckCuda(cudaUserObjectCreate(&owner, entry, hand_back, 1, cudaUserObjectNoDestructorSync),
            "attach an object to a graph");
  CheckCuda(cudaGraphRetainUserObject(graph, owner, 1, cudaGraphUserObjectMove),
            "attach an object to a graph");
}

void KeepUntilOrderedAfterAll(std::shared_ptr<void> memory, const RunContext& home) {
  keeper.Add({.object = std::move(memory), .ordered = home});
}

void ReleaseFinished() {
  if (!keeper.any) return;
  std::list<Kept> entries = keeper.TakeAll();
  // Events mostly happen in order, so those after an unfinished one are not asked.
  bool in_time = true;
  entries.remove_if([&](const Kept& entry) {
    if (entry.until) return in_time = in_time && HasHappened(entry.until);
    if (!entry.ordered) return true;
    const DeviceGuard guard(entry.ordered->place);
    if (IsCapturing(entry.ordered->stream)) return false;
    OrderAfterAll(entry.ordered->stream);
    return true;
  });
  keeper.PutBack(entries);
}

}  // namespace plo::detail
