#include "paddle_lite_ops/platform/cuda.h"
#include "paddle_lite_ops/platform/cuda_calls.h"

namespace plo::detail {
namespace {

class RealDeviceCalls : public DeviceCalls {
 public:
  void* Context() override {
    void* context = nullptr;
    get_context_(&context);
    return context;
  }

  void SetContext(void* context) noexcept override {
    if (Context() != context) set_context_(context);
  }

  int DeviceIndex() override {
    int index = 0;
    CheckCuda(cudaGetDevice(&index), "tell the current GPU");
    return index;
  }

  void SetDevice(int index) override {
    const cudaError_t status = cudaSetDevice(index);
    if (status != cudaSuccess) CheckCuda(status, Format("switch to GPU {}", index).c_str());
  }

 private:
  int (*get_context_)(void**) = DriverFunction<int(void**)>("cuCtxGetCurrent");
  int (*set_context_)(void*) = DriverFunction<int(void*)>("cuCtxSetCurrent");
};

}  // namespace

DeviceCalls& CudaCalls() {
  RequireCudaDevice(0);
  static auto* const kCalls = new RealDeviceCalls;
  return *kCalls;
}

std::string GpuName(int index) {
  cudaDeviceProp properties{};
  CheckCuda(cudaGetDeviceProperties(&properties, index), "describe a GPU");
  return Format("{} (sm_{}{})", properties.name, properties.major, properties.minor);
}

}  // namespace plo::detail
