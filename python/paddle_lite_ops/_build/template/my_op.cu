// The CUDA kernels.

#include "my_op.h"

namespace {

// Computes the op or, given the gradient of its output, that of its input.
template <typename T>
__global__ void Apply(int64_t count, const T* x, const T* out_grad, T beta, T* result) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i >= count) return;
  result[i] = out_grad == nullptr ? Value(x[i], beta) : out_grad[i] * Slope(x[i], beta);
}

template <typename T>
void Launch(const plo::KernelContext& c, const T* out_grad, T* result) {
  const int64_t count = c.Input("X").numel();
  if (count == 0) return;  // A grid may not be empty.
  Apply<<<(count + 255) / 256, 256, 0, static_cast<cudaStream_t>(c.stream())>>>(
      count, c.Input("X").data<T>(), out_grad, c.Attr<T>("beta"), result);
}

template <typename T>
void Forward(const plo::KernelContext& c) {
  Launch<T>(c, nullptr, c.Output("Out").data<T>());
}

template <typename T>
void Backward(const plo::KernelContext& c) {
  Launch<T>(c, c.Input("Out@GRAD").data<T>(), c.Output("X@GRAD").data<T>());
}

}  // namespace

REGISTER_OP_CUDA_KERNEL(my_op, Forward, float, double);
REGISTER_OP_CUDA_KERNEL(my_op_grad, Backward, float, double);
