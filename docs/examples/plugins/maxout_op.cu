#include "maxout.h"

template <typename T>
__global__ void MaxoutOnGpu(Maxout<T> maxout, const T* out_grad, T* result) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < maxout.count && out_grad == nullptr) maxout.Forward(i, result);
  if (i < maxout.count && out_grad != nullptr) maxout.Backward(i, out_grad, result);
}

template <typename T>
void LaunchMaxout(const plo::KernelContext& c, const T* out_grad, const char* result) {
  const Maxout<T> maxout(c);
  if (maxout.count == 0) return;  // A grid may not be empty.
  MaxoutOnGpu<<<(maxout.count + 255) / 256, 256, 0, static_cast<cudaStream_t>(c.stream())>>>(
      maxout, out_grad, c.Output(result).data<T>());
}

template <typename T>
void MaxoutCuda(const plo::KernelContext& c) {
  LaunchMaxout<T>(c, nullptr, "Out");
}

template <typename T>
void MaxoutGradCuda(const plo::KernelContext& c) {
  LaunchMaxout<T>(c, c.Input("Out@GRAD").data<T>(), "X@GRAD");
}

REGISTER_OP_CUDA_KERNEL(mylib__maxout, MaxoutCuda, float, double);
REGISTER_OP_CUDA_KERNEL(mylib__maxout_grad, MaxoutGradCuda, float, double);
