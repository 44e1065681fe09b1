#include "paddle_lite_ops/framework/bare_kernel.h"

#include "math/pooling.h"
#include "paddle_lite_ops/platform/cuda.h"

namespace plo::detail {

std::optional<BareKernel> BareKernel::Of(const std::shared_ptr<const ExecutionPlan>& plan,
                                         size_t feeds, Writes writes) {
  if (plan->uses_scope || plan->steps.empty() || !plan->steps.back().kernel) return std::nullopt;
  BareKernel made;
  made.plan_ = plan;
  made.addresses_.resize(plan->values.size());
  for (size_t i = 0; i < plan->values.size(); ++i) {
    if (plan->values[i].view_of >= 0) return std::nullopt;
    if (plan->values[i].home == Value::Home::kFeed)
      made.addresses_[i].memory = static_cast<int>(plan->values[i].at);
  }
  // What is updated is first copied.
  for (const Step& step : std::span(plan->steps).first(plan->steps.size() - 1)) {
    if (step.kernel || writes == Writes::kNewMemory) return std::nullopt;
    const Value &from = plan->values[step.reads[0]], &to = plan->values[step.writes[0]];
    if (from.home != Value::Home::kFeed || !to.updated || from.info != to.info) return std::nullopt;
    made.addresses_[step.writes[0]] = made.addresses_[step.reads[0]];
  }
  // The feeds are the first values.
  if (writes == Writes::kFirstFeed && plan->values[plan->fetches[0]].info == plan->values[0].info)
    made.addresses_[plan->fetches[0]] = made.addresses_[0];
  auto next = static_cast<int>(feeds);
  for (const int value : plan->fetches) {
    Address& address = made.addresses_[value];
    if (plan->values[value].info.numel() == 0) return std::nullopt;
    made.in_place_.push_back(address.memory >= 0);
    if (address.memory < 0) address.memory = next++;
  }
  for (size_t i = 0; plan->arena_size != 0 && i < plan->values.size(); ++i) {
    if (plan->values[i].home == Value::Home::kArena && made.addresses_[i].memory < 0)
      made.addresses_[i] = {next, plan->values[i].at};
  }
  return made;
}

void BareKernel::Run(const std::shared_ptr<const ExecutionPlan>& plan,
                     std::span<void* const> memory, Place place, Stream stream) const {
  const DeviceGuard guard(place);
  if (place.is_cuda()) {
    math::ThrowDeferredError();
    // A graph holds the plan's kernels and constants by their addresses alone.
    stream != nullptr&& IsCapturing(stream) ? KeepWithGraph(plan, stream) : ReleaseFinished();
  }
  const auto at = [](void* start, size_t offset) {
    return static_cast<std::byte*>(start) + offset;
  };
  std::vector<void*> values(addresses_.size());
  for (size_t i = 0; i < values.size(); ++i) {
    if (addresses_[i].memory >= 0)
      values[i] = at(memory[addresses_[i].memory], addresses_[i].offset);
  }
  const Step& step = plan->steps.back();
  void* workspace = step.workspace_size == 0 ? nullptr : at(memory.back(), step.workspace_at);
  try {
    step.kernel->Run({step.bound, values.data(), workspace, stream});
  } catch (...) {
    RethrowFromOp(step.bound.op->type, step.source);
  }
}

}  // namespace plo::detail
