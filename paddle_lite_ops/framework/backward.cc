// Reverse-mode differentiation of a Program, by each op's gradient maker.

#include <algorithm>

#include "paddle_lite_ops/framework/program.h"

namespace plo {
namespace {

using detail::OpDesc;
using detail::VarDesc;

// An update of a persistent variable, such as an optimizer's, is state: no gradient flows through
// it.
bool IsUpdate(const Program& program, const OpDesc& op, size_t slot) {
  return !op.op->outputs[slot].in_place_of.empty() &&
         program.var(op.outputs[slot].at(0)).persistent;
}

// The gradients found so far, for the variables that the program had at the start.
class Ledger {
 public:
  Ledger(Program& program, const std::vector<Var>& inputs, std::string source)
      : program_(program),
        source_(std::move(source)),
        flows_(program.vars().size()),
        terms_(flows_.size()) {
    for (const Var input : inputs) flows_[input.id] = !program.var(input).stop_gradient;
    for (const OpDesc& op : program.ops()) {
      if (!FlowsInto(op)) continue;
      for (size_t slot = 0; slot < op.outputs.size(); ++slot) {
        for (const Var output : op.outputs[slot]) {
          const VarDesc& desc = program.var(output);
          if (op.op->outputs[slot].intermediate || IsUpdate(program, op, slot) ||
              desc.stop_gradient)
            continue;
          flows_[output.id] = IsFloating(desc.info().dtype());
        }
      }
    }
  }

  Program& program() const { return program_; }

  bool FlowsInto(const OpDesc& op) const {
    for (size_t slot = 0; slot < op.inputs.size(); ++slot) {
      if (!op.op->inputs[slot].has_gradient()) continue;
      if (std::ranges::any_of(op.inputs[slot], [&](Var input) { return flows_[input.id]; }))
        return true;
    }
    return false;
  }

  bool HasGradientForOutputOf(const OpDesc& op) const {
    for (size_t slot = 0; slot < op.outputs.size(); ++slot) {
      for (const Var output : op.outputs[slot]) {
        if (!terms_[output.id].empty() && !IsUpdate(program_, op, slot)) return true;
      }
    }
    return false;
  }

  void Add(Var var, Var gradient) {
    const VarDesc& desc = program_.var(var);
    const VarInfo expected = desc.info(), given = program_.var(gradient).info();
    PLO_ENFORCE(!SameShape(expected.shape(), given.shape()).is_false(),
                "the gradient of '{}' must have the shape {}, got {}", desc.name, expected.shape(),
                given.shape());
    if (expected.dtype() != given.dtype()) {
      throw Error(ErrorKind::kType, "the gradient of '{}' must have the dtype {}, got {}",
                  desc.name, expected.dtype(), given.dtype());
    }
    if (flows_[var.id]) terms_[var.id].push_back(gradient);
  }

  void AddOnes(Var var) {
    if (flows_[var.id]) Add(var, Apply("fill_any_like", {var}, {{"value", 1.0}}));
  }

  std::optional<Var> Total(Var var) {
    std::vector<Var>& terms = terms_[var.id];
    if (terms.size() > 1) terms = {Apply("sum", terms)};
    return terms.empty() ? std::nullopt : std::optional(terms[0]);
  }

  Var Apply(std::string_view type, const std::vector<Var>& x, const AttributeMap& attrs = {}) {
    return program_.Append(type, {{"X", x}}, attrs, {.source = source_}).at("Out").at(0);
  }

 private:
  Program& program_;
  std::string source_;
  std::vector<bool> flows_;  // Whether the variable depends on an input, differentiably.
  std::vector<std::vector<Var>> terms_;
};

class OpGradient : public GradContext {
 public:
  OpGradient(Ledger& ledger, const OpDesc& forward)
      : GradContext(*forward.op, forward.attrs), ledger_(ledger), forward_(forward) {}

  const detail::CheckedVector<Var>& Inputs(std::string_view slot) const override {
    return forward_.inputs[op().InputIndex(slot)];
  }

  const detail::CheckedVector<Var>& Outputs(std::string_view slot) const override {
    return forward_.outputs[op().OutputIndex(slot)];
  }

  Var OutputGrad(std::string_view slot, size_t index) override {
    const Var output = Outputs(slot).at(index);
    const std::optional<Var> total = ledger_.Total(output);
    return total ? *total : ledger_.Apply("fill_zeros_like", {output});
  }

  AppendedOutputs Append(std::string_view type, const VarMap& inputs,
                         const AttributeMap& attrs) override {
    VarMap outputs = ledger_.program().Append(type, inputs, attrs, {.source = forward_.source});
    return {*ledger_.program().ops().back().op, std::move(outputs)};
  }

  void SetInputGrad(std::string_view slot, Var gradient, size_t index) override {
    if (!op().inputs[op().InputIndex(slot)].has_gradient()) return;
    ledger_.Add(Inputs(slot).at(index), gradient);
  }

 private:
  Ledger& ledger_;
  const OpDesc& forward_;
};

// Gradient ops run last, so they would read a persistent variable's later value.
void CheckReadsAreCurrent(const Program& program, size_t first_new_op, size_t forward) {
  for (size_t i = first_new_op; i < program.ops().size(); ++i) {
    const OpDesc& op = program.ops()[i];
    for (size_t slot = 0; slot < op.inputs.size(); ++slot) {
      for (const Var input : op.inputs[slot]) {
        const VarDesc& desc = program.var(input);
        PLO_ENFORCE(op.op->inputs[slot].shape_only || desc.updates.empty() ||
                        desc.updates.back() < static_cast<int>(forward),
                    "its gradient needs '{}', which is changed in place before then", desc.name);
      }
    }
  }
}

void Differentiate(Ledger& ledger, size_t index) {
  const Program& program = ledger.program();
  const OpDesc& op = program.ops()[index];
  if (!ledger.HasGradientForOutputOf(op) || !ledger.FlowsInto(op)) return;
  try {
    if (!op.op->grad_maker) throw Error(ErrorKind::kNotImplemented, "the op has no gradient");
    const size_t first_new_op = program.ops().size();
    OpGradient context(ledger, op);
    op.op->grad_maker(context);
    CheckReadsAreCurrent(program, first_new_op, index);
  } catch (...) {
    detail::RethrowFromOp(op.op->type, op.source);
  }
}

void RequireFloating(const Program& program, const std::vector<Var>& vars, const char* role) {
  for (const Var var : vars) {
    const VarDesc& desc = program.var(var);
    if (IsFloating(desc.info().dtype())) continue;
    throw Error(ErrorKind::kType, "gradients: {} must be floating-point, got '{}' of {}", role,
                desc.name, desc.info().dtype());
  }
}

}  // namespace

std::vector<std::optional<Var>> AppendGradients(
    Program& program, const std::vector<Var>& targets, const std::vector<Var>& inputs,
    const std::vector<std::optional<Var>>& target_gradients, const std::string& source) {
  const auto lock = program.Lock();
  RequireFloating(program, targets, "targets");
  RequireFloating(program, inputs, "inputs");
  PLO_ENFORCE(target_gradients.empty() || target_gradients.size() == targets.size(),
              "gradients: target_gradients must have one entry for each of the {} targets, got {}",
              targets.size(), target_gradients.size());
  const size_t op_count = program.ops().size(), var_count = program.vars().size();
  try {
    Ledger ledger(program, inputs, source);
    for (size_t i = 0; i < targets.size(); ++i) {
      const std::optional<Var> given =
          target_gradients.empty() ? std::nullopt : target_gradients[i];
      if (given) {
        ledger.Add(targets[i], *given);
      } else {
        ledger.AddOnes(targets[i]);
      }
    }
    for (size_t index = op_count; index-- > 0;) Differentiate(ledger, index);
    std::vector<std::optional<Var>> gradients;
    gradients.reserve(inputs.size());
    for (const Var input : inputs) gradients.push_back(ledger.Total(input));
    for (size_t i = 0; i < target_gradients.size(); ++i) {
      if (const auto& given = target_gradients[i]) program.NoteTargetGradient(targets[i], *given);
    }
    program.MarkForTraining(op_count);
    return gradients;
  } catch (...) {
    program.Truncate(op_count, var_count);
    throw;
  }
}

}  // namespace plo
