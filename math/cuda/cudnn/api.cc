#include "math/cuda/cudnn/api.h"

#include <map>

#include "math/error.h"

namespace plo::detail::cudnn {

const Api& GetApi() {
  static const auto* const kApi = new Api;
  return *kApi;
}

void Check(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  throw Error(ErrorKind::kRuntime, "cuDNN failed: {}", GetApi().cudnnGetErrorString(status));
}

cudnnHandle_t HandleOn(Stream stream) {
  thread_local std::map<int, std::shared_ptr<cudnnContext>> handles;
  int device = 0;
  cudaGetDevice(&device);
  std::shared_ptr<cudnnContext>& handle = handles[device];
  if (!handle) handle = Create(GetApi().cudnnCreate, GetApi().cudnnDestroy);
  Check(GetApi().cudnnSetStream(handle.get(), static_cast<cudaStream_t>(stream)));
  return handle.get();
}

}  // namespace plo::detail::cudnn
