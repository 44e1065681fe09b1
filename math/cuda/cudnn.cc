#include "math/cuda/cudnn.h"

#include <array>

#include "math/cuda/libraries.h"

namespace plo::detail::cudnn {

const Api& GetApi() {
  static const auto* const kApi = new Api;
  return *kApi;
}

void Check(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  throw Error(cuda::KindOfFailure(IsOutOfMemory(status)), "cuDNN failed: {}",
              GetApi().cudnnGetErrorString(status));
}

bool IsOutOfMemory(cudnnStatus_t status) {
#if CUDNN_MAJOR >= 9
  if (status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) return true;
  return status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED;
#else
  return status == CUDNN_STATUS_ALLOC_FAILED;
#endif
}

cudnnHandle_t HandleOn(Stream stream) {
  cudnnHandle_t handle = cuda::HandleOfThisThread<cudnnContext>([] {
    cudnnHandle_t made = nullptr;
    Check(GetApi().cudnnCreate(&made));
    return made;
  });
  Check(GetApi().cudnnSetStream(handle, static_cast<cudaStream_t>(stream)));
  return handle;
}

cudnnDataType_t TypeOf(DType dtype) {
  constexpr std::array kTypes = {CUDNN_DATA_FLOAT, CUDNN_DATA_DOUBLE, CUDNN_DATA_HALF,
                                 CUDNN_DATA_BFLOAT16};
  return kTypes.at(static_cast<size_t>(dtype));
}

const void* Scalar(DType dtype, int zero_or_one) {
  static constexpr std::array<double, 2> kDoubles = {0, 1};
  static constexpr std::array<float, 2> kFloats = {0, 1};
  if (dtype == DType::kFloat64) return &kDoubles.at(zero_or_one);
  return &kFloats.at(zero_or_one);
}

}  // namespace plo::detail::cudnn
