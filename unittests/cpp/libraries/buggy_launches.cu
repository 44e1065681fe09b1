#include <cstdint>
#include <string>

static __global__ void Multiply(const double* x, double* out, int64_t count, double factor) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) out[i] = factor * x[i];
}

void DoubleOnGpu(const double* x, double* out, int64_t count, const std::string& bug,
                 void* stream) {
  if (count == 0 && bug != "gpu_empty_grid") return;
  if (bug == "gpu_faults") out = nullptr;
  const int64_t blocks = (count + 31) / 32;
  Multiply<<<blocks, 32, 0, static_cast<cudaStream_t>(stream)>>>(
      x, out, bug == "gpu_overruns" ? blocks * 32 : count, bug == "gpu_disagrees" ? 3 : 2);
}
