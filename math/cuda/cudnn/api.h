#pragma once

#include <cudnn.h>

#include <memory>

#include "math/device.h"
#include "math/shared_library.h"

namespace plo::detail::cudnn {

struct Api {
  SharedLibrary library{"libcudnn.so." + std::to_string(CUDNN_MAJOR), "nvidia/cudnn/lib"};
  PLO_IMPORT(cudnnGetErrorString);
  PLO_IMPORT(cudnnCreate);
  PLO_IMPORT(cudnnDestroy);
  PLO_IMPORT(cudnnSetStream);
  PLO_IMPORT(cudnnCreateTensorDescriptor);
  PLO_IMPORT(cudnnSetTensorNdDescriptor);
  PLO_IMPORT(cudnnDestroyTensorDescriptor);
  PLO_IMPORT(cudnnCreatePoolingDescriptor);
  PLO_IMPORT(cudnnSetPoolingNdDescriptor);
  PLO_IMPORT(cudnnDestroyPoolingDescriptor);
  PLO_IMPORT(cudnnPoolingForward);
  PLO_IMPORT(cudnnPoolingBackward);
};

const Api& GetApi();

// Throws a RuntimeError.
void Check(cudnnStatus_t status);

// This thread's handle for the current device, set to the stream.
cudnnHandle_t HandleOn(Stream stream);

// Makes an object that is destroyed with its last owner.
template <typename Object>
std::shared_ptr<Object> Create(cudnnStatus_t (*create)(Object**),
                               cudnnStatus_t (*destroy)(Object*)) {
  Object* object = nullptr;
  Check(create(&object));
  return {object, destroy};
}

}  // namespace plo::detail::cudnn
