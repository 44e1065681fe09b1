#include "paddle_lite_ops/platform/cuda.h"
#include "paddle_lite_ops/platform/cuda_calls.h"

namespace plo::detail {

GpuEvent::GpuEvent() : device(CudaCalls().DeviceIndex()) {
  CheckCuda(cudaEventCreateWithFlags(&native, cudaEventDisableTiming), "create an event");
}

GpuEvent::~GpuEvent() {
  try {
    const DeviceGuard guard(CUDAPlace(device));
    CheckCuda(cudaEventDestroy(native), "destroy an event");
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // At exit the runtime may be gone already.
  }
}

bool IsCapturing(Stream stream) {
  cudaStreamCaptureStatus capture{};
  const cudaError_t status = cudaStreamIsCapturing(Native(stream), &capture);
  // The default stream must be left alone while a stream that blocks on it is capturing.
  if (status == cudaErrorStreamCaptureImplicit) {
    cudaGetLastError();
    return true;
  }
  CheckCuda(status, "query a stream");
  return capture != cudaStreamCaptureStatusNone;
}

Event RecordEvent(Stream stream) {
  auto event = std::make_shared<const GpuEvent>();
  CheckCuda(cudaEventRecord(event->native, Native(stream)), "record an event");
  return event;
}

bool HasHappened(const Event& event) {
  const DeviceGuard guard(CUDAPlace(event->device));
  const BesideCapture beside;
  return cudaEventQuery(event->native) != cudaErrorNotReady;
}

void WaitFor(const Event& event, Stream waiter) {
  const BesideCapture beside;
  CheckCuda(IsCapturing(waiter) ? cudaEventSynchronize(event->native)
                                : cudaStreamWaitEvent(Native(waiter), event->native),
            "order two streams");
}

void OrderStreams(Stream producer, Stream waiter) {
  if (producer == waiter) return;
  if (!IsCapturing(producer)) return WaitFor(RecordEvent(producer), waiter);
  // The capturing stream blocks on the default one, and so has waited for it.
  if (producer == nullptr) return;
  // The waiter joins the capture.
  CheckCuda(cudaStreamWaitEvent(Native(waiter), RecordEvent(producer)->native),
            "order two streams");
}

void SynchronizeStream(Stream stream) {
  const BesideCapture beside;
  CheckCuda(cudaStreamSynchronize(Native(stream)), "finish the queued work");
}

}  // namespace plo::detail
