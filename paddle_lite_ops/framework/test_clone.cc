// What is left of a program without its training.

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "paddle_lite_ops/framework/description.h"
#include "paddle_lite_ops/framework/registry.h"
#include "paddle_lite_ops/framework/shape_context.h"

namespace plo::detail {
namespace {

using VariablesByName = std::unordered_map<std::string, const Description::Variable*>;

Description::Names NamesIn(const Description::Bindings& bindings) {
  Description::Names all;
  for (const auto& [slot, names] : bindings) all.insert(all.end(), names.begin(), names.end());
  return all;
}

// Whether it is like an optimizer's step. `is_read` says that a forward op takes an output.
bool OnlyUpdates(const Description::Op& op, const OpInfo& info, const VariablesByName& variables,
                 bool is_read) {
  std::set<Description::Kind> kinds;
  for (const auto& [slot, names] : op.outputs) {
    const SlotInfo& declared = info.outputs[info.OutputIndex(slot)];
    if (declared.intermediate) continue;
    if (declared.in_place_of.empty()) return false;
    for (const std::string& name : names) kinds.insert(variables.at(name)->kind);
  }
  // An optimizer's other state may be fed, and its new value then is an ordinary one.
  return kinds.contains(Description::Kind::kParameter) ||
         (kinds == std::set{Description::Kind::kPersistent} && !is_read);
}

// With `is_test` set, and without the outputs that it then lacks, such as running statistics.
Description::Op InTestMode(Description::Op op, const OpInfo& info,
                           const VariablesByName& variables) {
  op.attrs["is_test"] = true;
  Slots<VarInfo> given(info.inputs.size());
  for (const auto& [slot, names] : op.inputs) {
    for (const std::string& name : names) {
      const Description::Variable& variable = *variables.at(name);
      if (!variable.shape || !variable.dtype) continue;  // A kernel's private output.
      Shape shape;
      for (const int64_t size : *variable.shape)
        shape.push_back(size < 0 ? Dim::Unknown(Format("{}[{}]", name, shape.size())) : Dim(size));
      given[info.InputIndex(slot)].emplace_back(shape, *variable.dtype);
    }
  }
  try {
    const Slots<VarInfo> made = InferShapes(info, info.CheckAttrs(op.attrs), given).outputs;
    std::erase_if(op.outputs,
                  [&](const auto& bound) { return made[info.OutputIndex(bound.first)].empty(); });
  } catch (...) {
    RethrowFromOp(op.type, op.source);
  }
  return op;
}

}  // namespace

Description WithoutTraining(const Description& description) {
  VariablesByName variables;
  for (const auto& variable : description.variables) variables[variable.name] = &variable;
  std::unordered_map<std::string, size_t> last_readers;
  for (size_t i = 0; i < description.ops.size(); ++i) {
    if (description.ops[i].for_training) continue;
    for (const std::string& name : NamesIn(description.ops[i].inputs)) last_readers[name] = i;
  }

  Description clone{.random_seed = description.random_seed, .role = description.role};
  // A variable is lost if nothing computes it any longer, and touched if a dropped op names it.
  std::unordered_set<std::string> lost, touched, used;
  const auto registry = Registry::Current();
  for (size_t i = 0; i < description.ops.size(); ++i) {
    const Description::Op& op = description.ops[i];
    const OpInfo& info = *registry->Find(op.type).op;
    const Description::Names reads = NamesIn(op.inputs), writes = NamesIn(op.outputs);
    const bool is_forward =
        !op.for_training && std::ranges::none_of(reads, [&](auto& n) { return lost.contains(n); });
    const bool has_test_mode = std::ranges::count(info.attrs, "is_test", &AttrInfo::name) != 0;
    const bool is_read = std::ranges::any_of(writes, [&](auto& n) { return last_readers[n] > i; });
    std::unordered_set<std::string> made;
    if (is_forward && (has_test_mode || !OnlyUpdates(op, info, variables, is_read))) {
      clone.ops.push_back(has_test_mode ? InTestMode(op, info, variables) : op);
      for (const std::string& name : NamesIn(clone.ops.back().outputs)) made.insert(name);
      used.insert(made.begin(), made.end());
      used.insert(reads.begin(), reads.end());
    } else {
      touched.insert(reads.begin(), reads.end());
      touched.insert(writes.begin(), writes.end());
    }
    for (const std::string& name : writes) {
      if (!made.contains(name) && !variables.at(name)->persists()) lost.insert(name);
    }
  }

  const auto stays = [&](const std::string& name) {
    return used.contains(name) || !(lost.contains(name) || touched.contains(name));
  };
  for (const auto& variable : description.variables) {
    if (stays(variable.name)) clone.variables.emplace_back(variable).gradient_of.clear();
  }
  std::ranges::copy_if(description.outputs, std::back_inserter(clone.outputs), stays);
  return clone;
}

}  // namespace plo::detail
