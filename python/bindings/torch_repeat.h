#pragma once

#include <span>

#include "paddle_lite_ops/framework/bare_kernel.h"
#include "python/bindings/torch_memory.h"

namespace plo::python {

// A call on tensors whose layouts are known, with all but the allocations and the kernel done.
class RepeatedCall {
 public:
  // `written` has an entry for each result, and is true for the plan's fetches.
  RepeatedCall(const TorchLibrary& torch, detail::BareKernel kernel,
               const detail::ExecutionPlan& plan, const std::vector<bool>& written,
               bool prefer_channels_last, Place place);

  bool expired() const { return kernel_.plan() == nullptr; }

  // The results, with None for what is not written or is written in place. No object if the
  // Executor is needed, as it can make do with less memory.
  py::object Run(std::vector<void*> memory, Place place) const;

 private:
  const TorchLibrary& torch_;
  detail::BareKernel kernel_;
  std::vector<TorchLibrary::Order> orders_;  // The new results, and then a GPU's arena.
  std::vector<bool> is_new_;                 // By result.
};

}  // namespace plo::python
