#include "paddle_lite_ops/op.h"

namespace {

__global__ void Gather(const float* from, float* to, int64_t count, bool reversed) {
  for (int64_t i = threadIdx.x; i < count; i += blockDim.x)
    to[i] = from[reversed ? count - 1 - i : i];
}

struct ReversePlan : plo::KernelPlan {
  explicit ReversePlan(const plo::KernelRequest& request) {
    SetWorkspaceSize(request.Input("X").bytes());
  }

  void Run(const plo::KernelContext& c) const override {
    auto* stream = static_cast<cudaStream_t>(c.stream());
    auto* scratch = static_cast<float*>(c.workspace());
    const int64_t count = c.Input("X").numel();
    Gather<<<1, 128, 0, stream>>>(c.Input("X").data<float>(), scratch, count, true);
    Gather<<<1, 128, 0, stream>>>(scratch, c.Output("Out").data<float>(), count, false);
  }
};

plo::KernelChoice PlanReverse(const plo::KernelRequest& request) {
  return std::make_shared<ReversePlan>(request);
}

template <typename T>
void LaunchTooManyThreads(const plo::KernelContext& c) {
  Gather<<<1, 4096, 0, static_cast<cudaStream_t>(c.stream())>>>(nullptr, nullptr, 0, false);
}

}  // namespace

REGISTER_OP_KERNEL(sample__reverse, buffered, CUDA, 0, PlanReverse);
REGISTER_OP_CUDA_KERNEL(sample__fail, LaunchTooManyThreads, float);
