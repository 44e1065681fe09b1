#include "paddle_lite_ops/op.h"

namespace {

template <typename T>
__global__ void Multiply(const T* x, const T* weight, T* out, int64_t count) {
  for (int64_t i = threadIdx.x; i < count; i += blockDim.x) out[i] = x[i] * weight[i];
}

template <typename T>
void Launch(const plo::KernelContext& c, const char* from, const char* to) {
  if (!c.HasOutput(to)) return;
  Multiply<<<1, 128, 0, static_cast<cudaStream_t>(c.stream())>>>(
      c.Input(from).data<T>(), c.Input("Weight").data<T>(), c.Output(to).data<T>(),
      c.Input("Weight").numel());
}

template <typename T>
void Weigh(const plo::KernelContext& c) {
  Launch<T>(c, "X", "Out");
}

template <typename T>
void WeighGrad(const plo::KernelContext& c) {
  Launch<T>(c, "Out@GRAD", "X@GRAD");
}

}  // namespace

REGISTER_OP_CUDA_KERNEL(author__weigh, Weigh, double);
REGISTER_OP_CUDA_KERNEL(author__weigh_grad, WeighGrad, double);
REGISTER_OP_CUDA_KERNEL(author__undeclared, Weigh, double);
REGISTER_OP_CUDA_KERNEL(author__undeclared_grad, WeighGrad, double);
REGISTER_OP_CUDA_KERNEL(author__composed, Weigh, double);
