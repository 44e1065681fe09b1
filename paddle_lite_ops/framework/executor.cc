#include "paddle_lite_ops/framework/executor.h"

#include <algorithm>
#include <atomic>

#include "math/dispatch/workspace_limit.h"
#include "paddle_lite_ops/framework/bare_kernel.h"
#include "paddle_lite_ops/framework/checkpoint.h"
#include "paddle_lite_ops/framework/plan_cache.h"
#include "paddle_lite_ops/framework/registry.h"
#include "paddle_lite_ops/framework/staged_run.h"
#include "paddle_lite_ops/framework/tensor_allocator.h"
#include "paddle_lite_ops/framework/walk.h"

namespace plo {
namespace {

using detail::ExecutionPlan;

thread_local detail::Trace* current_trace = nullptr;
thread_local detail::Checkpoint current_checkpoint = nullptr;
std::atomic<detail::Flags> current_flags;

// Counts the random steps of the runs that have no scope. Never destroyed, as it may hold memory of
// a GPU.
Scope& unscoped_runs = *new Scope;

size_t LargestWorkspace(const ExecutionPlan& plan) {
  size_t largest = 0;
  for (const detail::Step& step : plan.steps) largest = std::max(largest, step.workspace_size);
  return largest;
}

// A walk through the cached plan, ready to run. If its memory cannot be had, plans follow whose
// kernels make do with less workspace, and the first that fits takes its place in the cache.
class PlannedWalk {
 public:
  template <typename Make>
  PlannedWalk(const detail::PlanKey& key, const Make& make)
      : key_(key), make_(std::cref(make)), plan_(detail::FindOrMakePlan(key, make_)) {}

  const ExecutionPlan& plan() const { return *plan_; }

  void Prepare(const RunContext& context, const std::vector<const Tensor*>& feeds, Scope* scope,
               Scope& counting) {
    const ExecutionPlan* const first = plan_.get();
    auto* const holder = dynamic_cast<detail::TensorAllocator*>(context.allocator);
    if (holder != nullptr) holder->BeginRun();
    while (!walk_) {
      try {
        walk_.emplace(*plan_, context, feeds, scope, counting);
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::kMemory || !context.place.is_cuda() || !PlanLeaner()) throw;
        if (holder != nullptr) holder->AbandonRun();
      }
    }
    if (plan_.get() != first) detail::ReplacePlan(key_, plan_);
    // A graph holds the plan's kernels and constants by their addresses alone.
    if (walk_->capturing()) detail::KeepWithGraph(plan_, context.stream);
  }

  std::vector<Tensor> Finish() {
    return walk_->Finish(current_trace);  // NOLINT(bugprone-unchecked-optional-access)
  }

 private:
  bool PlanLeaner() {
    constexpr size_t kNotWorthSaving = size_t{1} << 20;
    for (limit_ = std::min(limit_, LargestWorkspace(*plan_)); limit_ > kNotWorthSaving;) {
      const detail::WorkspaceLimit limit(limit_ /= 4);
      auto leaner = std::make_shared<const ExecutionPlan>(make_());
      if (leaner->arena_size >= plan_->arena_size) continue;
      plan_ = std::move(leaner);
      return true;
    }
    return false;
  }

  const detail::PlanKey& key_;
  const std::function<ExecutionPlan()> make_;
  std::shared_ptr<const ExecutionPlan> plan_;
  size_t limit_ = SIZE_MAX;
  std::optional<detail::Walk> walk_;
};

detail::PlanKey KeyOfRun(const Program& program, const Feeds& feeds,
                         const std::vector<Var>& fetches, Place place, detail::Flags flags) {
  detail::PlanKey key(place, flags);
  key.Add(program.version());
  key.Add(fetches);
  for (const auto& [var, tensor] : feeds) {
    key.Add(var);
    key.Add(tensor);
  }
  return key;
}

std::vector<Tensor> RunAsPlanned(const RunContext& context, const Program& program,
                                 const Feeds& feeds, const std::vector<Var>& fetches,
                                 Scope* scope) {
  auto lock = program.Lock();
  const detail::Flags flags = current_flags;
  const detail::PlanKey key = KeyOfRun(program, feeds, fetches, context.place, flags);
  std::vector<const Tensor*> tensors;
  tensors.reserve(feeds.size());
  for (const auto& [var, tensor] : feeds) tensors.push_back(&tensor);
  const auto make = [&] {
    const auto again = program.Lock();
    return detail::MakePlan(program, {feeds.begin(), feeds.end()}, fetches, context.place, flags);
  };
  PlannedWalk walk(key, make);
  lock.unlock();
  walk.Prepare(context, tensors, scope, scope == nullptr ? unscoped_runs : *scope);
  return walk.Finish();
}

// Plans a program of that one op. The fetches' slots are noted in the plan.
ExecutionPlan PlanOneOp(const detail::OpInfo& op, const std::vector<std::vector<Tensor>>& inputs,
                        const AttributeMap& attrs, Place place, detail::Flags flags) {
  Program program;
  program.SetCountsSteps(false);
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
  const auto run = [&](const Feeds& given, const std::vector<Var>& wanted) {
    return RunAsPlanned(context_, program, given, wanted, scope);
  };
  if (!program.may_measure()) return run(feeds, fetches);
  return detail::StagedRun(program, feeds, fetches).Finish(scope, run);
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
  const auto make = [&] { return PlanOneOp(op, inputs, attrs, context_.place, flags); };
  PlannedWalk walk(key, make);
  try {
    walk.Prepare(context_, tensors, nullptr, unscoped_runs);
  } catch (const Error&) {
    detail::RethrowFromOp(type);
  }
  std::vector<Tensor> results = walk.Finish();
  std::vector<std::vector<Tensor>> outputs(op.outputs.size());
  for (size_t i = 0; i < results.size(); ++i)
    outputs[walk.plan().fetch_slots[i]].push_back(std::move(results[i]));
  return outputs;
}

std::shared_ptr<const ExecutionPlan> detail::PlanOfRun(const Program& program, const Feeds& feeds,
                                                       const std::vector<Var>& fetches,
                                                       Place place) {
  const DeviceGuard guard(place);
  const auto lock = program.Lock();
  const Flags flags = current_flags;
  return FindOrMakePlan(KeyOfRun(program, feeds, fetches, place, flags), [&] {
    return MakePlan(program, {feeds.begin(), feeds.end()}, fetches, place, flags);
  });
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

detail::Checkpoint detail::GetCheckpoint() { return current_checkpoint; }

void detail::SetTrace(Trace* trace) { current_trace = trace; }
bool detail::HasTrace() { return current_trace != nullptr; }

}  // namespace plo
