#include "paddle_lite_ops/framework/staged_run.h"

#include <algorithm>

namespace plo::detail {

StagedRun::Need StagedRun::NeedOfInput(const OpDesc& op, Need need, size_t slot) {
  if (need != Need::kNothing && op.op->type == kMeasuringOp) return Need::kData;
  return std::min(need, op.op->inputs[slot].shape_only ? Need::kShape : Need::kData);
}

std::vector<StagedRun::Need> StagedRun::NeedsOfOps(const std::vector<bool>& fed) const {
  std::vector<Need> of_vars(fed.size()), of_ops(program_.ops().size());
  for (const Var fetch : fetches_) of_vars[fetch.id] = Need::kData;
  for (size_t i = of_ops.size(); i-- > 0;) {
    const OpDesc& op = program_.ops()[i];
    for (const auto& list : op.outputs) {
      for (const Var var : list) {
        if (program_.var(var).persistent) of_ops[i] = Need::kData;
        if (!fed[var.id]) of_ops[i] = std::max(of_ops[i], of_vars[var.id]);
      }
    }
    for (size_t slot = 0; slot < op.inputs.size(); ++slot) {
      for (const Var var : op.inputs[slot])
        of_vars[var.id] = std::max(of_vars[var.id], NeedOfInput(op, of_ops[i], slot));
    }
  }
  return of_ops;
}

StagedRun::Stage StagedRun::NextStage() const {
  const auto lock = program_.Lock();
  std::vector<bool> fed(program_.vars().size()), waits(fed.size()), listed(fed.size());
  for (const Var fetch : fetches_) program_.var(fetch);
  for (const auto& [var, tensor] : feeds_) {
    program_.var(var);
    fed[var.id] = true;
  }
  Stage stage;
  const auto keep = [&](Var var) {
    if (fed[var.id] || waits[var.id] || listed[var.id]) return;
    listed[var.id] = true;
    if (!program_.var(var).persistent) stage.results.push_back(var);
  };
  const std::vector<Need> needs = NeedsOfOps(fed);
  for (size_t i = 0; i < needs.size(); ++i) {
    const OpDesc& op = program_.ops()[i];
    const bool is_blocked = std::ranges::any_of(op.inputs, [&](const auto& list) {
      return std::ranges::any_of(list, [&](Var var) { return waits[var.id]; });
    });
    if (needs[i] == Need::kNothing || (!is_blocked && op.op->type != kMeasuringOp)) continue;
    if (!is_blocked) stage.measurements.push_back(&op);
    for (size_t slot = 0; slot < op.inputs.size(); ++slot) {
      // A private input cannot be fetched, so its op runs again.
      if (NeedOfInput(op, needs[i], slot) == Need::kData && !op.op->inputs[slot].is_private)
        std::ranges::for_each(op.inputs[slot], keep);
    }
    for (const auto& list : op.outputs) {
      for (const Var var : list) waits[var.id] = !fed[var.id];
    }
  }
  std::ranges::for_each(fetches_, keep);
  if (!stage.measurements.empty()) RequireNoState();
  return stage;
}

// Each stage would take a step of its own.
void StagedRun::RequireNoState() const {
  for (const VarDesc& var : program_.vars()) {
    PLO_ENFORCE(!var.persistent || (var.writer < 0 && var.updates.empty()),
                "{}: a program with sizes from its data must leave the scope alone, but it writes "
                "'{}'",
                kMeasuringOp, var.name);
  }
  PLO_ENFORCE(!program_.DrawsAtEachRun(),
              "{}: a program with sizes from its data must not draw random numbers", kMeasuringOp);
}

void StagedRun::Measure(const OpDesc& op, const Scope* scope) {
  const auto lock = program_.Lock();
  const Var input = op.inputs[0][0];
  const auto find = [&](Var var) {
    return std::ranges::find(feeds_, var, &Feeds::value_type::first);
  };
  std::optional<Tensor> given;
  if (find(input) != feeds_.end()) given = find(input)->second;
  if (!given && scope != nullptr) given = scope->Find(program_.var(input).name);
  PLO_ENFORCE(given && given->dtype() == DType::kInt64 &&
                  given->shape() == std::vector{std::ssize(op.outputs[0])},
              "{}: '{}' must hold a list of {} int64 values", kMeasuringOp,
              program_.var(input).name, op.outputs[0].size());
  const Tensor on_host = given->CopyTo({});
  for (size_t i = 0; i < op.outputs[0].size(); ++i) {
    const int64_t size =
        std::clamp(static_cast<const int64_t*>(on_host.address())[i], -kMaxElements, kMaxElements);
    if (find(op.outputs[0][i]) != feeds_.end()) continue;
    feeds_.emplace_back(op.outputs[0][i],
                        Tensor({{Max(size, 0), Max(-size, 0)}, DType::kUInt8}, {}));
  }
}

std::vector<Tensor> StagedRun::Finish(Scope* scope, const RunStage& run) {
  Stage stage = NextStage();
  // No other thread's step may come between the stages.
  std::optional<Turns::Turn> turn;
  if (scope != nullptr && !stage.measurements.empty()) turn.emplace(scope->turns_, false);
  for (; !stage.measurements.empty(); stage = NextStage()) {
    std::vector<Tensor> results = run(feeds_, stage.results);
    for (size_t i = 0; i < results.size(); ++i)
      feeds_.emplace_back(stage.results[i], std::move(results[i]));
    for (const OpDesc* op : stage.measurements) Measure(*op, scope);
  }
  return run(feeds_, fetches_);
}

}  // namespace plo::detail
