// A program's description crosses as dicts and lists, with the keys of the file format.

#include "paddle_lite_ops/framework/description.h"
#include "paddle_lite_ops/framework/registry.h"
#include "python/bindings/bindings.h"

namespace plo::python {
namespace {

using detail::Description;
using py::literals::operator""_a;

py::dict FromBindings(const Description::Bindings& bindings) {
  py::dict slots;
  for (const auto& [slot, names] : bindings) slots[py::str(slot)] = names;
  return slots;
}

py::dict FromOp(const Description::Op& op) {
  py::dict attrs;
  for (const detail::AttrInfo& declared : detail::Registry::Current()->Find(op.type).op->attrs) {
    if (const auto found = op.attrs.find(declared.name); found != op.attrs.end())
      attrs[py::str(declared.name)] = FromAttribute(found->second);
  }
  return py::dict("type"_a = op.type, "inputs"_a = FromBindings(op.inputs),
                  "outputs"_a = FromBindings(op.outputs), "attrs"_a = attrs,
                  "for_training"_a = op.for_training, "source"_a = op.source);
}

py::dict FromVariable(const Description::Variable& variable) {
  py::dict described("name"_a = variable.name, "kind"_a = detail::NameOf(variable.kind),
                     "shape"_a = variable.shape,
                     "dtype"_a = variable.dtype ? FromAttribute(*variable.dtype) : py::none(),
                     "stop_gradient"_a = variable.stop_gradient,
                     "gradient_of"_a = variable.gradient_of);
  if (variable.zeros_if_absent) described["zeros_if_absent"] = true;
  return described;
}

py::dict FromDescription(const Description& description) {
  py::list variables, ops;
  for (const auto& variable : description.variables) variables.append(FromVariable(variable));
  for (const auto& op : description.ops) ops.append(FromOp(op));
  return py::dict("random_seed"_a = description.random_seed,
                  "role"_a = detail::NameOf(description.role), "variables"_a = variables,
                  "ops"_a = ops, "outputs"_a = description.outputs);
}

Description::Bindings ToBindings(const py::dict& slots) {
  Description::Bindings bindings;
  for (const auto& [slot, names] : slots)
    bindings.emplace_back(slot.cast<std::string>(), names.cast<Description::Names>());
  return bindings;
}

Description::Op ToOp(const py::handle& op) {
  const auto type = op["type"].cast<std::string>();
  return {type,
          ToBindings(op["inputs"]),
          ToBindings(op["outputs"]),
          ToAttributesOfCall(*detail::Registry::Current()->Find(type).op, op["attrs"]),
          op["for_training"].cast<bool>(),
          op.attr("get")("source", "").cast<std::string>()};
}

Description::Variable ToVariable(const py::handle& variable) {
  const py::object dtype = variable["dtype"];
  return {variable["name"].cast<std::string>(),
          detail::KindNamed(variable["kind"].cast<std::string>()),
          variable["shape"].cast<std::optional<std::vector<int64_t>>>(),
          dtype.is_none() ? std::nullopt : std::optional(ToDType(dtype)),
          variable["stop_gradient"].cast<bool>(),
          variable.attr("get")("zeros_if_absent", false).cast<bool>(),
          variable["gradient_of"].cast<Description::Names>()};
}

Description ToDescription(const py::dict& given) {
  Description description{
      .random_seed = given["random_seed"].cast<int64_t>(),
      .role = detail::RoleNamed(given.attr("get")("role", "unstated").cast<std::string>()),
      .outputs = given["outputs"].cast<Description::Names>()};
  for (const py::handle variable : given["variables"])
    description.variables.push_back(ToVariable(variable));
  for (const py::handle op : given["ops"]) description.ops.push_back(ToOp(op));
  return description;
}

}  // namespace

void BindDescriptions(py::module_& module) {
  module.def("describe", [](const Program& program, const std::set<std::string>& parameters) {
    return FromDescription(detail::Describe(program, parameters));
  });
  module.def("build", [](const py::dict& description, Program& program) {
    detail::Build(ToDescription(description), program);
  });
  module.def("without_training", [](const py::dict& description) {
    return FromDescription(detail::WithoutTraining(ToDescription(description)));
  });
}

}  // namespace plo::python
