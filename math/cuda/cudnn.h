#pragma once

#include <cudnn.h>

#include <memory>

#include "math/base/device.h"
#include "math/base/dtype.h"
#include "math/base/shared_library.h"

namespace plo::detail::cudnn {

struct Api {
  SharedLibrary library{"libcudnn.so." + std::to_string(CUDNN_MAJOR), "nvidia/cudnn/lib"};
  PLO_IMPORT(cudnnGetErrorString);
  PLO_IMPORT(cudnnCreate);
  PLO_IMPORT(cudnnSetStream);
  PLO_IMPORT(cudnnCreateTensorDescriptor);
  PLO_IMPORT(cudnnSetTensorNdDescriptor);
  PLO_IMPORT(cudnnDestroyTensorDescriptor);
  PLO_IMPORT(cudnnCreatePoolingDescriptor);
  PLO_IMPORT(cudnnSetPoolingNdDescriptor);
  PLO_IMPORT(cudnnDestroyPoolingDescriptor);
  PLO_IMPORT(cudnnPoolingForward);
  PLO_IMPORT(cudnnPoolingBackward);
  PLO_IMPORT(cudnnBackendCreateDescriptor);
  PLO_IMPORT(cudnnBackendDestroyDescriptor);
  PLO_IMPORT(cudnnBackendSetAttribute);
  PLO_IMPORT(cudnnBackendGetAttribute);
  PLO_IMPORT(cudnnBackendFinalize);
  PLO_IMPORT(cudnnBackendExecute);
};

const Api& GetApi();

// Throws a RuntimeError or a MemoryError.
void Check(cudnnStatus_t status);
bool IsOutOfMemory(cudnnStatus_t status);

// This thread's handle for the current device, set to the stream.
cudnnHandle_t HandleOn(Stream stream);

cudnnDataType_t TypeOf(DType dtype);

// alpha and beta are doubles for double tensors, else floats.
const void* Scalar(DType dtype, int zero_or_one);

// Makes an object that is destroyed with its last owner.
template <typename Object>
std::shared_ptr<Object> Create(cudnnStatus_t (*create)(Object**),
                               cudnnStatus_t (*destroy)(Object*)) {
  Object* object = nullptr;
  Check(create(&object));
  return {object, destroy};
}

}  // namespace plo::detail::cudnn
