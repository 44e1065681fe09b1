#include <mutex>
#include <shared_mutex>

#include "paddle_lite_ops/platform/cuda.h"
#include "paddle_lite_ops/platform/cuda_calls.h"

namespace plo::detail {
namespace {

std::shared_mutex& waiting_for_device = *new std::shared_mutex;

// A stream whose work is recorded, and never runs. No other stream waits for it.
class Recording {
 public:
  Recording() {
    CheckCuda(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "create a stream");
  }

  ~Recording() {
    if (is_open_) cudaStreamEndCapture(stream_, &graph_);
    if (graph_ != nullptr) cudaGraphDestroy(graph_);
    cudaStreamDestroy(stream_);
    cudaGetLastError();
  }

  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  cudaGraph_t Of(const std::function<void(Stream)>& work) {
    CheckCuda(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeRelaxed), "begin a graph");
    is_open_ = true;
    work(stream_);
    is_open_ = false;
    CheckCuda(cudaStreamEndCapture(stream_, &graph_), "end a graph");
    return graph_;
  }

 private:
  cudaStream_t stream_ = nullptr;
  cudaGraph_t graph_ = nullptr;
  bool is_open_ = false;
};

}  // namespace

struct GpuGraph {
  GpuGraph() = default;
  GpuGraph(const GpuGraph&) = delete;
  GpuGraph& operator=(const GpuGraph&) = delete;

  // CUDA lets the launches that are under way end first.
  ~GpuGraph() {
    if (native == nullptr) return;
    try {
      const DeviceGuard guard(CUDAPlace(device));
      const BesideCapture beside;
      CheckCuda(cudaGraphExecDestroy(native), "destroy a graph");
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      // At exit the runtime may be gone already.
    }
  }

  int device = CudaCalls().DeviceIndex();
  cudaGraphExec_t native = nullptr;
  std::mutex launching;
};

std::shared_ptr<GpuGraph> CaptureGraph(const std::function<void(Stream)>& work) {
  const std::unique_lock alone(waiting_for_device, std::try_to_lock);
  if (!alone) return nullptr;
  const BesideCapture beside;
  auto graph = std::make_shared<GpuGraph>();
  Recording recording;
  CheckCuda(cudaGraphInstantiate(&graph->native, recording.Of(work)), "prepare a graph");
  return graph;
}

void LaunchGraph(GpuGraph& graph, Stream stream) {
  const std::scoped_lock lock(graph.launching);
  const BesideCapture beside;
  CheckCuda(cudaGraphLaunch(graph.native, Native(stream)), "launch a graph");
}

std::shared_lock<std::shared_mutex> HoldOffCaptures() {
  return std::shared_lock(waiting_for_device);
}

void SynchronizeDevice() {
  const auto no_capture = HoldOffCaptures();
  CheckCuda(cudaDeviceSynchronize(), "finish the queued work");
}

}  // namespace plo::detail
