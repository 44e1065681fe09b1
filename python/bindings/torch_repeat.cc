#include "python/bindings/torch_repeat.h"

#include "paddle_lite_ops/platform/cuda.h"
#include "paddle_lite_ops/platform/poison.h"
#include "python/bindings/without_gil.h"

namespace plo::python {

RepeatedCall::RepeatedCall(const TorchLibrary& torch, detail::BareKernel kernel,
                           const detail::ExecutionPlan& plan, const std::vector<bool>& written,
                           bool prefer_channels_last, Place place)
    : torch_(torch), kernel_(std::move(kernel)) {
  size_t fetch = 0;
  for (const bool is_written : written) {
    is_new_.push_back(is_written && !kernel_.IsInPlace(fetch));
    if (is_new_.back())
      orders_.push_back(
          torch.OrderFor(plan.values[plan.fetches[fetch]].info, prefer_channels_last));
    fetch += is_written;
  }
  if (plan.arena_size != 0 && place.is_cuda()) orders_.push_back(torch.OrderFor(plan.arena_size));
}

py::object RepeatedCall::Run(std::vector<void*> memory, Place place) const {
  const std::shared_ptr<const detail::ExecutionPlan> plan = kernel_.plan();
  if (plan == nullptr || detail::HasTrace()) return {};
  std::vector<TorchLibrary::Made> made;
  try {
    const detail::DeviceGuard guard(place);
    made = torch_.Make(orders_, place);
  } catch (const py::error_already_set& error) {
    if (!IsOutOfMemory(error, place)) throw;
    return {};
  }
  const Stream stream = torch_.CurrentStream(place);
  for (size_t i = 0; i < made.size(); ++i) {
    memory.push_back(made[i].address);
    detail::PoisonIfAsked(made[i].address, orders_[i].bytes, place, stream);
  }
  {
    const WithoutGil without_gil;
    // PyTorch keeps no host memory for reuse, and fresh pages are slow.
    std::shared_ptr<void> arena;
    if (plan->arena_size != 0 && !place.is_cuda()) {
      arena = RunContext{place}.Allocate(plan->arena_size);
      memory.push_back(arena.get());
    }
    kernel_.Run(plan, memory, place, stream);
  }
  py::list results(is_new_.size());
  auto next = made.begin();
  for (size_t i = 0; i < is_new_.size(); ++i) {
    py::object result = is_new_[i] ? std::move(next++->tensor) : py::none();
    PyList_SET_ITEM(results.ptr(), i, result.release().ptr());
  }
  return results;
}

}  // namespace plo::python
