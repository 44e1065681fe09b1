#include "paddle_lite_ops/framework/executor.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <ctime>
#include <set>

#include "paddle_lite_ops/framework/checkpoint.h"
#include "paddle_lite_ops/framework/kernel_audit.h"
#include "paddle_lite_ops/framework/plan_cache.h"
#include "paddle_lite_ops/framework/registry.h"
#include "paddle_lite_ops/platform/cuda.h"

namespace plo {
namespace {

using detail::ExecutionPlan;
using detail::Step;
using detail::Value;
using Home = Value::Home;

thread_local detail::Trace* current_trace = nullptr;
thread_local detail::Checkpoint current_checkpoint = nullptr;
std::atomic<detail::Flags> current_flags;

// A few milliseconds off, but several times cheaper to read than the exact clock.
double CoarseSeconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * 1e-9;
}

// As an optimizer's is. Running statistics are intermediate outputs.
bool UpdatesState(const Step& step) {
  return step.kernel && std::ranges::any_of(step.bound.op->outputs, [](const auto& slot) {
           return !slot.in_place_of.empty() && !slot.intermediate;
         });
}

// One walk through a plan.
class Walk {
 public:
  Walk(const ExecutionPlan& plan, const RunContext& context,
       const std::vector<const Tensor*>& feeds, Scope* scope)
      : plan_(plan),
        context_(context),
        scope_(scope),
        tensors_(plan.values.size()),
        addresses_(plan.values.size()) {
    if (plan.arena_size != 0) arena_ = context.Allocate(plan.arena_size);
    for (size_t i = 0; i < plan.values.size(); ++i) {
      const Value& value = plan.values[i];
      std::optional<Tensor>& tensor = tensors_[i];
      if (value.home == Home::kFeed) tensor = Here(*feeds[value.at], value);
      if (value.home == Home::kScope) tensor = FromScope(value);
      if (value.home == Home::kKept)
        tensor = FromScope(plan.values[value.at]).InForm(*value.form, context);
      if (value.home == Home::kResult) {
        PLO_ENFORCE(value.name.empty() || scope != nullptr,
                    "'{}' is persistent, so the run needs a scope", value.name);
        tensor.emplace(value.info, context);
      }
      addresses_[i] = tensor ? tensor->data() : InArena(value.at);
    }
  }

  // Last, and after a failure too, so that no form of a half-updated value stays.
  ~Walk() {
    for (size_t i = 0; i < tensors_.size(); ++i) {
      if (const auto& tensor = tensors_[i]; tensor && plan_.values[i].updated)
        tensor->ForgetForms();
    }
  }
  Walk(const Walk&) = delete;
  Walk& operator=(const Walk&) = delete;

  std::vector<Tensor> Finish() {
    const detail::Checkpoint checkpoint = plan_.steps.size() > 1 ? current_checkpoint : nullptr;
    double checked = checkpoint == nullptr ? 0 : CoarseSeconds();
    for (const Step& step : plan_.steps) {
      if (checkpoint != nullptr && CoarseSeconds() > checked + 0.1) {
        if (!IsAmidUpdates(step)) checkpoint();
        checked = CoarseSeconds();
      }
      if (current_trace == nullptr) {
        Take(step);
      } else {
        TakeTraced(step, *current_trace);
      }
    }
    for (size_t i = 0; i < plan_.values.size(); ++i) {
      const Value& value = plan_.values[i];
      if (value.home == Home::kResult && !value.name.empty()) scope_->Set(value.name, Result(i));
    }
    std::vector<Tensor> results;
    results.reserve(plan_.fetches.size());
    for (const int value : plan_.fetches) results.push_back(Result(value));
    return results;
  }

 private:
  bool IsAmidUpdates(const Step& next) const {
    const Step* first = plan_.steps.data();
    return std::any_of(first, &next, UpdatesState) &&
           std::any_of(&next, first + plan_.steps.size(), UpdatesState);
  }

  const Tensor& Result(size_t value) const {
    return *tensors_[value];  // NOLINT(bugprone-unchecked-optional-access): every result has one.
  }

  void* InArena(size_t at) const { return static_cast<std::byte*>(arena_.get()) + at; }

  bool MustMove(const Tensor& tensor, const Value& value) const {
    return tensor.place() != context_.place ||
           (value.aligned && reinterpret_cast<uintptr_t>(tensor.data()) % 16 != 0);
  }

  Tensor Here(const Tensor& tensor, const Value& value) const {
    if (MustMove(tensor, value)) return tensor.CopyTo(context_);
    tensor.ShareWith(context_);
    return tensor;
  }

  Tensor FromScope(const Value& value) const {
    std::optional<Tensor> tensor = scope_ == nullptr ? std::nullopt : scope_->Find(value.name);
    if (!tensor) {
      throw Error(ErrorKind::kValue,
                  "the scope has no value for the persistent variable '{}': set it, or run the "
                  "startup program",
                  value.name);
    }
    if (tensor->dtype() != value.info.dtype()) {
      throw Error(ErrorKind::kType, "the scope's '{}' must have the dtype {}, got {}", value.name,
                  value.info.dtype(), tensor->dtype());
    }
    PLO_ENFORCE(tensor->shape() == value.info.shape(),
                "the scope's '{}' must have the shape {}, got {}", value.name, value.info.shape(),
                tensor->shape());
    if (MustMove(*tensor, value) || tensor->order() != value.info.order()) {
      tensor = tensor->CopyTo(context_, value.info.order());
      scope_->Set(value.name, *tensor);
    }
    tensor->ShareWith(context_);
    if (value.updated) tensor->MarkWrittenBy(context_);
    return *tensor;
  }

  void Take(const Step& step) const {
    if (!step.kernel) {
      const int from = step.reads[0], to = step.writes[0];
      if (const auto& form = plan_.values[to].form) {
        form->convert(addresses_[from], addresses_[to], context_.stream);
        return;
      }
      detail::CopyDense(plan_.values[from].info, addresses_[from], plan_.values[to].info.order(),
                        addresses_[to], context_);
      return;
    }
    try {
      void* workspace = step.workspace_size == 0 ? nullptr : InArena(step.workspace_at);
      step.kernel->Run({step.bound, addresses_.data(), workspace, context_.stream});
    } catch (...) {
      detail::RethrowFromOp(step.bound.op->type, step.source);
    }
  }

  void TakeTraced(const Step& step, detail::Trace& trace) const {
    auto& entry = trace.entries.emplace_back(
        detail::Trace::Entry{step.kernel ? step.bound.op->type : "copy", step.kernel_name});
    for (const auto* values : {&step.reads, &step.writes}) {
      for (const int value : std::set(values->begin(), values->end()))
        entry.bytes += plan_.values[value].info.bytes();
    }
    try {
      if (trace.audit && step.kernel)
        entry.finding = detail::AuditKernel(plan_, step, addresses_, context_);
      if (entry.finding) throw Error(ErrorKind::kRuntime, "its kernel {}", *entry.finding);
    } catch (...) {
      detail::RethrowFromOp(entry.op, step.source);
    }
    const auto when_idle = [&] {
      if (context_.place.is_cuda()) detail::SynchronizeStream(context_.stream);
      return std::chrono::steady_clock::now();
    };
    const auto start = when_idle();
    for (int repeat = 0; repeat < trace.repeats; ++repeat) Take(step);
    entry.seconds = std::chrono::duration<double>(when_idle() - start).count() / trace.repeats;
  }

  const ExecutionPlan& plan_;
  const RunContext& context_;
  Scope* scope_;
  std::shared_ptr<void> arena_;
  std::vector<std::optional<Tensor>> tensors_;
  std::vector<void*> addresses_;
};

// Plans a program of that one op. The fetches' slots are noted in the plan.
ExecutionPlan PlanOneOp(const detail::OpInfo& op, const std::vector<std::vector<Tensor>>& inputs,
                        const AttributeMap& attrs, Place place, detail::Flags flags) {
  Program program;
  VarMap slots;
  std::vector<std::pair<Var, TensorInfo>> feeds;
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    for (const Tensor& tensor : inputs[slot]) {
      feeds.emplace_back(program.AddVar("", tensor.shape(), tensor.dtype()), tensor);
      slots[op.inputs[slot].name].push_back(feeds.back().first);
    }
  }
  VarMap outputs = program.Append(op.type, slots, attrs);
  std::vector<Var> fetches;
  std::vector<size_t> fetch_slots;
  for (size_t slot = 0; slot < op.outputs.size(); ++slot) {
    if (op.outputs[slot].intermediate) continue;
    for (const Var output : outputs[op.outputs[slot].name]) {
      fetches.push_back(output);
      fetch_slots.push_back(slot);
    }
  }
  ExecutionPlan plan = detail::MakePlan(program, feeds, fetches, place, flags);
  plan.fetch_slots = std::move(fetch_slots);
  return plan;
}

}  // namespace

Executor::Executor(RunContext context) : context_(std::move(context)) {
  detail::RequirePlace(context_.place);
}

std::vector<Tensor> Executor::Run(const Program& program, const Feeds& feeds,
                                  const std::vector<Var>& fetches, Scope* scope) const {
  const detail::DeviceGuard guard(context_.place);
  auto lock = program.Lock();
  const detail::Flags flags = current_flags;
  detail::PlanKey key(context_.place, flags);
  key.Add(program.version());
  key.Add(fetches);
  std::vector<const Tensor*> tensors;
  tensors.reserve(feeds.size());
  for (const auto& [var, tensor] : feeds) {
    key.Add(var);
    key.Add(tensor);
    tensors.push_back(&tensor);
  }
  const auto plan = detail::FindOrMakePlan(key, [&] {
    return detail::MakePlan(program, {feeds.begin(), feeds.end()}, fetches, context_.place, flags);
  });
  lock.unlock();
  return Walk(*plan, context_, tensors, scope).Finish();
}

std::vector<std::vector<Tensor>> Executor::RunOp(std::string_view type,
                                                 const std::vector<std::vector<Tensor>>& inputs,
                                                 const AttributeMap& attrs) const {
  const detail::DeviceGuard guard(context_.place);
  const detail::OpInfo& op = *detail::Registry::Current()->Find(type).op;
  if (inputs.size() > op.inputs.size()) {
    throw Error(ErrorKind::kType, "{}: takes {} inputs, got {}", type, op.inputs.size(),
                inputs.size());
  }
  const detail::Flags flags = current_flags;
  detail::PlanKey key(context_.place, flags);
  key.Add(uint64_t{0});  // No program has this version.
  key.Add(op.type);
  key.Add(attrs);
  key.Add(inputs);
  std::vector<const Tensor*> tensors;
  for (const auto& list : inputs) {
    for (const Tensor& tensor : list) tensors.push_back(&tensor);
  }
  const auto plan = detail::FindOrMakePlan(
      key, [&] { return PlanOneOp(op, inputs, attrs, context_.place, flags); });
  std::optional<Walk> walk;
  try {
    walk.emplace(*plan, context_, tensors, nullptr);
  } catch (const Error&) {
    detail::RethrowFromOp(type);
  }
  std::vector<Tensor> results = walk->Finish();
  std::vector<std::vector<Tensor>> outputs(op.outputs.size());
  for (size_t i = 0; i < results.size(); ++i)
    outputs[plan->fetch_slots[i]].push_back(std::move(results[i]));
  return outputs;
}

void EmptyCache() {
  detail::ClearPlanCache();
  detail::ReleaseCachedMemory();
}

detail::Flags detail::GetFlags() { return current_flags; }
void detail::SetFlags(Flags flags) { current_flags = flags; }

detail::Checkpoint detail::SetCheckpoint(Checkpoint checkpoint) {
  return std::exchange(current_checkpoint, checkpoint);
}

void detail::SetTrace(Trace* trace) { current_trace = trace; }

}  // namespace plo
