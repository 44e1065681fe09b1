#include "paddle_lite_ops/framework/description.h"

#include <algorithm>
#include <array>

namespace plo::detail {
namespace {

constexpr std::array<std::string_view, 4> kKindNames = {"input", "parameter", "persistent",
                                                        "value"};
constexpr std::array<std::string_view, 3> kRoleNames = {"unstated", "main", "startup"};

template <typename Enum, size_t kCount>
Enum ChoiceNamed(const std::array<std::string_view, kCount>& names, std::string_view name,
                 const char* what) {
  const auto* found = std::ranges::find(names, name);
  PLO_ENFORCE(found != names.end(), "{} must be one of {}, got '{}'", what, Join(names), name);
  return static_cast<Enum>(found - names.begin());
}

Description::Names NamesOf(const Program& program, const std::vector<Var>& vars) {
  Description::Names names;
  names.reserve(vars.size());
  for (const Var var : vars) names.push_back(program.var(var).name);
  return names;
}

Description::Bindings BindingsOf(const Program& program, const std::deque<SlotInfo>& slots,
                                 const Slots<Var>& bound) {
  Description::Bindings bindings;
  for (size_t i = 0; i < slots.size(); ++i) {
    if (!bound[i].empty()) bindings.emplace_back(slots[i].name, NamesOf(program, bound[i]));
  }
  return bindings;
}

VarMap VarsOf(const Program& program, const Description::Bindings& bindings) {
  VarMap vars;
  for (const auto& [slot, names] : bindings) {
    std::vector<Var>& bound = vars[slot];
    for (const std::string& name : names) bound.push_back(program.Find(name));
  }
  return vars;
}

Var AddDescribed(const Description::Variable& variable, Program& program) {
  const auto& [name, kind, shape, dtype, stop_gradient, zeros_if_absent, gradient_of] = variable;
  if (kind == Description::Kind::kValue) return program.AddVar(name, shape, dtype);
  if (!shape || !dtype) throw Error(ErrorKind::kType, "'{}' must have a shape and a dtype", name);
  return variable.persists() ? program.AddPersistent(name, *shape, *dtype)
                             : program.AddData(name, *shape, *dtype);
}

}  // namespace

std::string_view NameOf(Description::Kind kind) { return kKindNames.at(static_cast<size_t>(kind)); }
std::string_view NameOf(Program::Role role) { return kRoleNames.at(static_cast<size_t>(role)); }

Description::Kind KindNamed(std::string_view name) {
  return ChoiceNamed<Description::Kind>(kKindNames, name, "a variable's kind");
}

Program::Role RoleNamed(std::string_view name) {
  return ChoiceNamed<Program::Role>(kRoleNames, name, "a role");
}

Description Describe(const Program& program, const std::set<std::string>& parameters) {
  using enum Description::Kind;
  const auto lock = program.Lock();
  Description description{.random_seed = program.random_seed(), .role = program.role()};
  for (const VarDesc& var : program.vars()) {
    const auto kept = parameters.contains(var.name) ? kParameter : kPersistent;
    Description::Variable variable{.name = var.name,
                                   .kind = var.is_data ? kInput : (var.persistent ? kept : kValue),
                                   .dtype = var.dtype,
                                   .stop_gradient = var.stop_gradient,
                                   .zeros_if_absent = var.zeros_if_absent,
                                   .gradient_of = NamesOf(program, var.gradient_of)};
    if (var.shape) {
      std::vector<int64_t>& sizes = variable.shape.emplace();
      for (const Dim& size : *var.shape) sizes.push_back(size.known() ? size.value() : -1);
    }
    description.variables.push_back(std::move(variable));
  }
  for (const OpDesc& op : program.ops()) {
    description.ops.push_back({op.op->type, BindingsOf(program, op.op->inputs, op.inputs),
                               BindingsOf(program, op.op->outputs, op.outputs),
                               AttrReader(*op.op, op.attrs).Attrs(), op.for_training, op.source});
    // Their sizes are the kernels' business, and may change from release to release.
    for (size_t slot = 0; slot < op.outputs.size(); ++slot) {
      if (!op.op->outputs[slot].is_private) continue;
      for (const Var var : op.outputs[slot]) {
        description.variables[var.id].shape.reset();
        description.variables[var.id].dtype.reset();
      }
    }
  }
  return description;
}

void Build(const Description& description, Program& program) {
  for (const Description::Variable& variable : description.variables) {
    const Var var = AddDescribed(variable, program);
    program.SetStopGradient(var, variable.stop_gradient);
    if (variable.zeros_if_absent) program.SetZerosIfAbsent(var);
  }
  for (const Description::Op& op : description.ops) {
    program.Append(op.type, VarsOf(program, op.inputs), op.attrs,
                   {VarsOf(program, op.outputs), "", op.source});
    if (op.for_training) program.MarkForTraining(program.ops().size() - 1);
  }
  for (const Description::Variable& variable : description.variables) {
    for (const std::string& target : variable.gradient_of)
      program.NoteTargetGradient(program.Find(target), program.Find(variable.name));
  }
  for (const std::string& name : description.outputs) program.Find(name);
  program.SetRandomSeed(description.random_seed);
  program.SetRole(description.role);
}

}  // namespace plo::detail
