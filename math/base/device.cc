#include "math/base/device.h"

#include <ostream>
#include <string>

#include "math/base/error.h"

#if PLO_WITH_CUDA
#include <cuda_runtime_api.h>
#endif

namespace plo {

std::ostream& operator<<(std::ostream& out, Device device) {
  return out << (device == Device::kCPU ? "CPU" : "CUDA");
}

namespace detail {
namespace {

struct Census {
  int count = 0;
  std::string why_none;
};

const Census& TakeCensus() {
  static const Census kCensus = []() -> Census {
#if PLO_WITH_CUDA
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status == cudaSuccess && count > 0) return {count, ""};
    int driver = 0;
    cudaDriverGetVersion(&driver);
    cudaGetLastError();
    return {0, driver == 0 ? "no NVIDIA driver is installed" : cudaGetErrorString(status)};
#else
    return {0, "paddle_lite_ops was built without CUDA; install it again with nvcc on the PATH"};
#endif
  }();
  return kCensus;
}

}  // namespace

bool BuiltWithCuda() { return PLO_WITH_CUDA != 0; }

int CudaDeviceCount() { return TakeCensus().count; }

void RequireCudaDevice(int index) {
  const Census& census = TakeCensus();
  if (census.count == 0) {
    throw Error(ErrorKind::kRuntime, "no GPU can be used: {}", census.why_none);
  }
  if (index < 0 || index >= census.count) {
    throw Error(ErrorKind::kRuntime, "there is no GPU {}: this machine's are numbered 0 to {}",
                index, census.count - 1);
  }
}

}  // namespace detail
}  // namespace plo
