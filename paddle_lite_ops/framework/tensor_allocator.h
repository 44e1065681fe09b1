#pragma once

#include "paddle_lite_ops/framework/tensor_info.h"
#include "paddle_lite_ops/platform/context.h"

namespace plo::detail {

// The allocator of a library that makes whole tensors, where others hand out bytes.
class TensorAllocator : public Allocator {
 public:
  // The next allocation is the memory of this tensor, which lives until then.
  virtual void Expect(const TensorInfo& info) = 0;

  // A run that is abandoned has no use for what it was given since it began.
  virtual void BeginRun() = 0;
  virtual void AbandonRun() = 0;
};

}  // namespace plo::detail
