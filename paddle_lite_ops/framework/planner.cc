// From a program to the steps of a run: pruning, shape inference on real sizes, and kernel choice.

#include <algorithm>
#include <map>

#include "paddle_lite_ops/framework/execution_plan.h"
#include "paddle_lite_ops/framework/kernel_override.h"
#include "paddle_lite_ops/framework/registry.h"
#include "paddle_lite_ops/framework/replay.h"
#include "paddle_lite_ops/framework/scope.h"

namespace plo::detail {

class Planner {
 public:
  Planner(const Program& program, Place place, Flags flags)
      : program_(program),
        place_(place),
        flags_(flags),
        registry_(Registry::Current()),
        vars_(program.vars().size()) {}

  ExecutionPlan Plan(const std::vector<std::pair<Var, TensorInfo>>& feeds,
                     const std::vector<Var>& fetches) {
    for (size_t i = 0; i < feeds.size(); ++i) AddFeed(feeds[i].first, feeds[i].second, i);
    for (const Var fetch : fetches) {
      program_.var(fetch).info();
      Require(fetch, Need::kData);
      vars_[fetch.id].fetched = true;
    }
    plan_.is_startup = program_.role() == Program::Role::kStartup;
    if (program_.DrawsAtEachRun()) {
      plan_.random_step = AddValue({.info = {{1}, DType::kInt64},
                                    .home = Home::kScope,
                                    .name = kRandomStep,
                                    .updated = true,
                                    .zeros_if_absent = true});
    }
    const std::vector<Need> needs = Prune();
    for (size_t i = 0; i < needs.size(); ++i) {
      if (needs[i] == Need::kNothing) continue;
      const OpDesc& op = program_.ops()[i];
      try {
        AddOp(op, needs[i] == Need::kData);
      } catch (...) {
        RethrowFromOp(op.op->type, op.source);
      }
    }
    CheckTargetGradients();
    for (const Var fetch : fetches) plan_.fetches.push_back(Fetch(fetch));
    DropUnreadSteps(plan_);
    ShareViews(plan_);
    JoinInPlace(plan_);
    PutUpdatesLast(plan_);
    AssignMemory(plan_);
    PlanDrafts(plan_, place_);
    if (place_.is_cuda()) plan_.replays = Replays::Of(plan_);
    return std::move(plan_);
  }

 private:
  using Home = Value::Home;
  enum class Need : uint8_t { kNothing, kShape, kData };

  struct VarState {
    Need need = Need::kNothing;
    bool fed = false, fetched = false;
    std::optional<TensorInfo> info;
    int value = -1;
    std::optional<TensorInfo> promised;  // What it would be had no kernel chosen a memory order.
  };

  static bool Lists(const std::vector<std::string>& slots, const SlotInfo& slot) {
    return std::ranges::count(slots, slot.name) != 0;
  }

  int AddValue(Value value) {
    plan_.values.push_back(std::move(value));
    return static_cast<int>(plan_.values.size()) - 1;
  }

  int AddCopy(int from, const TensorInfo& info) {
    const int to = AddValue({info});
    plan_.steps.push_back({.reads = {from}, .writes = {to}, .can_fail = false});
    return to;
  }

  void AddFeed(Var var, const TensorInfo& info, size_t number) {
    const VarDesc& desc = program_.var(var);
    const VarInfo declared = desc.info();
    PLO_ENFORCE(!desc.persistent, "'{}' is persistent: set it in the scope, do not feed it",
                desc.name);
    PLO_ENFORCE(!vars_[var.id].fed, "'{}' is fed twice", desc.name);
    if (info.dtype() != declared.dtype()) {
      throw Error(ErrorKind::kType, "the feed '{}' must have the dtype {}, got {}", desc.name,
                  declared.dtype(), info.dtype());
    }
    PLO_ENFORCE(!SameShape(declared.shape(), info.ToVarInfo().shape()).is_false(),
                "the feed '{}' must have the shape {}, got {}", desc.name, declared.shape(),
                info.shape());
    vars_[var.id] = {.fed = true, .info = info, .value = AddValue({info, Home::kFeed, number})};
  }

  void Require(Var var, Need need) {
    vars_[var.id].need = std::max(vars_[var.id].need, need);
    for (const Var target : program_.var(var).gradient_of) {
      vars_[target.id].need = std::max(vars_[target.id].need, std::min(need, Need::kShape));
    }
  }

  // A gradient op checks the gradient that it is given, but one that is only handed on meets none.
  void CheckTargetGradients() const {
    for (size_t id = 0; id < vars_.size(); ++id) {
      const std::optional<TensorInfo>& given = vars_[id].info;
      for (const Var target : program_.vars()[id].gradient_of) {
        const std::optional<TensorInfo>& expected = vars_[target.id].info;
        if (!given || !expected) continue;
        PLO_ENFORCE(given->shape() == expected->shape(),
                    "the gradient of '{}' must have the shape {}, got {}",
                    program_.var(target).name, expected->shape(), given->shape());
      }
    }
  }

  // What is needed of each op. Those that write persistent variables always run.
  std::vector<Need> Prune() {
    std::vector<Need> needs(program_.ops().size(), Need::kNothing);
    for (size_t i = needs.size(); i-- > 0;) {
      const OpDesc& op = program_.ops()[i];
      for (const auto& list : op.outputs) {
        for (const Var output : list) {
          if (program_.var(output).persistent) vars_[output.id].need = Need::kData;
          if (!vars_[output.id].fed) needs[i] = std::max(needs[i], vars_[output.id].need);
        }
      }
      for (size_t slot = 0; slot < op.inputs.size(); ++slot) {
        const Need need =
            std::min(needs[i], op.op->inputs[slot].shape_only ? Need::kShape : Need::kData);
        for (const Var input : op.inputs[slot]) Require(input, need);
      }
    }
    return needs;
  }

  const TensorInfo& InfoOf(Var var) {
    VarState& state = vars_[var.id];
    if (state.info) return *state.info;
    const VarDesc& desc = program_.var(var);
    const VarInfo declared = desc.info();
    PLO_ENFORCE(desc.persistent, "'{}' ({}{}) must be fed, and was not", desc.name,
                declared.dtype(), declared.shape());
    const TensorInfo& info = state.info.emplace(declared);
    state.value = AddValue({.info = info,
                            .home = Home::kScope,
                            .name = desc.name,
                            .zeros_if_absent = desc.zeros_if_absent});
    return info;
  }

  Inference Infer(const OpDesc& op, bool as_promised) {
    Slots<VarInfo> given(op.inputs.size());
    for (size_t slot = 0; slot < given.size(); ++slot) {
      for (const Var input : op.inputs[slot]) {
        const TensorInfo& info = InfoOf(input);
        const VarState& state = vars_[input.id];
        // The forward kernel may not have written it.
        if (op.op->inputs[slot].is_private && state.value < 0) continue;
        given[slot].push_back((as_promised ? state.promised.value_or(info) : info).ToVarInfo());
      }
    }
    return InferShapes(*op.op, op.attrs, std::move(given));
  }

  // Then its inputs are less to copy into the promised order than its result.
  bool EnlargesForFetch(const OpDesc& op, const Inference& inferred) const {
    if (op.outputs.size() != 1 || op.outputs[0].size() != 1 || inferred.outputs[0].size() != 1 ||
        !vars_[op.outputs[0][0].id].fetched) {
      return false;
    }
    double read = 0;
    for (size_t slot = 0; slot < op.inputs.size(); ++slot) {
      for (const VarInfo& info : inferred.inputs[slot])
        read += op.op->inputs[slot].shape_only ? 0 : static_cast<double>(TensorInfo(info).numel());
    }
    return 2 * read < static_cast<double>(TensorInfo(inferred.outputs[0][0]).numel());
  }

  void AddOp(const OpDesc& op, bool runs) {
    PLO_ENFORCE(op.op->type != kMeasuringOp, "it works only in a Program that an Executor runs");
    Inference inferred = Infer(op, false);
    const Inference as_promised = orders_chosen_ ? Infer(op, true) : inferred;
    const Slots<VarInfo>& promised = as_promised.outputs;
    if (orders_chosen_ && EnlargesForFetch(op, inferred)) inferred = as_promised;
    Step step{.bound = {op.op, program_.SeededAttrs(op), place_, Slots<Binding>(op.inputs.size()),
                        Slots<Binding>(op.outputs.size()), flags_},
              .source = op.source};
    for (size_t slot = 0; slot < op.inputs.size(); ++slot) {
      for (const VarInfo& info : inferred.inputs[slot])
        step.bound.inputs[slot].push_back({TensorInfo(info)});
    }
    for (size_t slot = 0; slot < op.outputs.size(); ++slot) {
      PLO_ENFORCE(inferred.outputs[slot].size() == op.outputs[slot].size(),
                  "shape inference must not let the number of outputs depend on sizes");
      for (size_t i = 0; i < op.outputs[slot].size(); ++i) {
        VarState& state = vars_[op.outputs[slot][i].id];
        const TensorInfo info(inferred.outputs[slot][i]);
        const VarDesc& desc = program_.var(op.outputs[slot][i]);
        const Shape declared = desc.info().shape();
        PLO_ENFORCE(!SameShape(declared, inferred.outputs[slot][i].shape()).is_false(),
                    "{} has the shape {}, but '{}' was declared with {}",
                    SpeakOf(op.op->outputs[slot].name), info.shape(), desc.name, declared);
        step.bound.outputs[slot].push_back({info, state.need == Need::kData && !state.fed});
        if (state.info) continue;
        state.info = info;
        if (!desc.persistent) state.promised.emplace(promised[slot][i]);
      }
    }
    if (!runs) return;
    HandOn(op, step);
    const KernelTable& kernels = registry_->Find(op.op->type).kernels;
    std::tie(step.kernel, step.kernel_name) =
        SelectKernel(op.op->type, kernels, place_.device, ForcedKernel(op.op->type, kernels),
                     KernelRequest(step.bound));
    step.workspace_size = step.kernel->workspace_size();
    TakeChosenOrders(op, step);
    step.can_fail = step.kernel->can_fail_;
    step.only_copies = step.kernel->only_copies_;
    step.row_bytes = step.kernel->row_bytes_;
    step.joined_widths = step.kernel->joined_widths_;
    BindInputs(op, step);
    BindRandomStep(op, step);
    BindOutputs(op, step);
    plan_.steps.push_back(std::move(step));
    KeepPersistentOutputs(op);
  }

  // An output that would be a copy of an input shares its value, unless either outlives the run.
  void HandOn(const OpDesc& op, Step& step) {
    for (size_t slot = 0; slot < op.outputs.size(); ++slot) {
      const std::string& same_as = op.op->outputs[slot].same_as;
      if (same_as.empty()) continue;
      const std::vector<Var>& sources = op.inputs[op.op->InputIndex(same_as)];
      for (size_t i = 0; sources.size() == 1 && i < op.outputs[slot].size(); ++i) {
        const Var output = op.outputs[slot][i];
        Binding& binding = step.bound.outputs[slot][i];
        if (!binding.wanted || vars_[output.id].fetched || program_.var(output).persistent)
          continue;
        const int value = ValueOf(sources[0]);
        if (!plan_.values[value].name.empty() || plan_.values[value].info != binding.info) continue;
        vars_[output.id].value = value;
        binding.wanted = false;
      }
    }
  }

  void TakeChosenOrders(const OpDesc& op, Step& step) {
    const auto turn = [&](const SlotInfo& slot, Binding& binding) {
      if (!Lists(step.kernel->channels_last_, slot)) return false;
      binding.info = {binding.info.shape(), binding.info.dtype(), MemoryOrder::kChannelsLast};
      return orders_chosen_ = true;
    };
    for (size_t slot = 0; slot < op.inputs.size(); ++slot) {
      for (Binding& binding : step.bound.inputs[slot]) turn(op.op->inputs[slot], binding);
    }
    for (size_t slot = 0; slot < op.outputs.size(); ++slot) {
      for (size_t i = 0; i < op.outputs[slot].size(); ++i) {
        Binding& binding = step.bound.outputs[slot][i];
        VarState& state = vars_[op.outputs[slot][i].id];
        if (turn(op.op->outputs[slot], binding) && !state.fed) state.info = binding.info;
      }
    }
  }

  void BindInputs(const OpDesc& op, Step& step) {
    for (size_t slot = 0; slot < op.inputs.size(); ++slot) {
      const SlotInfo& declared = op.op->inputs[slot];
      if (declared.shape_only || Lists(step.kernel->skipped_inputs_, declared)) continue;
      for (size_t i = 0; i < step.bound.inputs[slot].size(); ++i) {
        Binding& binding = step.bound.inputs[slot][i];
        binding.value = ValueOf(op.inputs[slot][i]);
        if (plan_.values[binding.value].info != binding.info) binding.value = Reordered(binding);
        if (step.kernel->aligns_inputs_) plan_.values[binding.value].aligned = true;
        for (const auto& [name, form] : step.kernel->forms_) {
          if (name == declared.name)
            binding.value = InForm(op.inputs[slot][i], binding.value, form);
        }
        step.reads.push_back(binding.value);
      }
    }
  }

  void BindRandomStep(const OpDesc& op, Step& step) const {
    if (plan_.random_step < 0 || !op.DrawsAtEachRun()) return;
    const auto slot = std::ranges::find(op.op->inputs, kStepSlot, &SlotInfo::name);
    step.needs_seeds_advanced = slot == op.op->inputs.end();
    if (step.needs_seeds_advanced) return;
    step.bound.inputs[slot - op.op->inputs.begin()] = {
        {.info = plan_.values[plan_.random_step].info, .value = plan_.random_step}};
    step.reads.push_back(plan_.random_step);
  }

  // Kept between runs if it comes from the scope and this program leaves it alone.
  int InForm(Var var, int from, const std::shared_ptr<const InputForm>& form) {
    const TensorInfo bytes({static_cast<int64_t>(form->bytes)}, DType::kUInt8);
    const bool kept = plan_.values[from].home == Home::kScope && program_.var(var).updates.empty();
    const int to =
        kept ? AddValue({bytes, Home::kKept, static_cast<size_t>(from)}) : AddCopy(from, bytes);
    plan_.values[to].aligned = true;
    plan_.values[to].form = form;
    if (!kept) plan_.steps.back().can_fail = true;
    return to;
  }

  int ValueOf(Var var) const {
    PLO_ENFORCE(vars_[var.id].value >= 0,
                "'{}' is private to a gradient, and the kernel chosen does not write it",
                program_.var(var).name);
    return vars_[var.id].value;
  }

  // The binding's value in the other memory order, made once unless it may change.
  int Reordered(const Binding& binding) {
    if (!plan_.values[binding.value].name.empty()) return AddCopy(binding.value, binding.info);
    const auto [entry, added] = reordered_.try_emplace(binding.value);
    if (added) entry->second = AddCopy(binding.value, binding.info);
    return entry->second;
  }

  void BindOutputs(const OpDesc& op, Step& step) {
    const KernelPlan& kernel = *step.kernel;
    for (size_t slot = 0; slot < op.outputs.size(); ++slot) {
      const SlotInfo& declared = op.op->outputs[slot];
      if (declared.is_private && !Lists(kernel.provided_outputs_, declared)) continue;
      const bool optional = declared.dispensable || Lists(kernel.skipped_outputs_, declared);
      for (size_t i = 0; i < op.outputs[slot].size(); ++i) {
        Binding& binding = step.bound.outputs[slot][i];
        if (!binding.wanted && optional) continue;
        const Var output = op.outputs[slot][i];
        binding.value = declared.in_place_of.empty() ? AddValue({binding.info})
                                                     : BindInPlace(op, step, declared, output);
        step.writes.push_back(binding.value);
        if (!vars_[output.id].fed) vars_[output.id].value = binding.value;
      }
    }
  }

  // Anything but the variable's own update works on a copy.
  int BindInPlace(const OpDesc& op, Step& step, const SlotInfo& declared, Var output) {
    const size_t slot = op.op->InputIndex(declared.in_place_of);
    Binding& input = step.bound.inputs[slot][0];
    const int current = ValueOf(op.inputs[slot][0]);
    input.value = op.inputs[slot][0] == output ? current : AddCopy(current, input.info);
    plan_.values[input.value].updated = true;
    step.reads.push_back(input.value);
    return input.value;
  }

  // A persistent variable that an op makes enters the scope, row-major, when the run has succeeded.
  void KeepPersistentOutputs(const OpDesc& op) {
    for (const auto& list : op.outputs) {
      for (const Var output : list) {
        const VarDesc& desc = program_.var(output);
        VarState& state = vars_[output.id];
        if (!desc.persistent || !plan_.values[ValueOf(output)].name.empty()) continue;
        const TensorInfo info(desc.info()), made = plan_.values[state.value].info;
        if (made != info) state.value = AddCopy(state.value, info);
        state.info = info;
        plan_.values[state.value].home = Home::kResult;
        plan_.values[state.value].name = desc.name;
      }
    }
  }

  // A result never aliases a feed or the scope.
  int Fetch(Var var) {
    const TensorInfo made = InfoOf(var), info = vars_[var.id].promised.value_or(made);
    int value = ValueOf(var);
    if (plan_.values[value].home != Home::kArena || info != made) value = AddCopy(value, info);
    plan_.values[value].home = Home::kResult;
    return value;
  }

  const Program& program_;
  Place place_;
  Flags flags_;
  std::shared_ptr<const Registry> registry_;
  std::vector<VarState> vars_;
  std::map<int, int> reordered_;
  bool orders_chosen_ = false;
  ExecutionPlan plan_;
};

ExecutionPlan MakePlan(const Program& program, const std::vector<std::pair<Var, TensorInfo>>& feeds,
                       const std::vector<Var>& fetches, Place place, Flags flags) {
  return Planner(program, place, flags).Plan(feeds, fetches);
}

}  // namespace plo::detail
