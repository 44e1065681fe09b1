// Variables cross as their numbers.

#include <random>

#include "paddle_lite_ops/framework/description.h"
#include "paddle_lite_ops/framework/registry.h"
#include "paddle_lite_ops/framework/scope.h"
#include "python/bindings/bindings.h"

namespace plo::python {
namespace {

using IdMap = std::map<std::string, std::vector<int>>;
using Sizes = std::vector<int64_t>;

VarMap ToSlots(const IdMap& slots) {
  VarMap vars;
  for (const auto& [slot, ids] : slots) vars[slot] = ToVars(ids);
  return vars;
}

IdMap Append(Program& program, const std::string& type, const IdMap& inputs, const IdMap& outputs,
             const py::dict& attrs, const std::string& name, const std::string& source) {
  const detail::OpInfo& op = *detail::Registry::Current()->Find(type).op;
  AttributeMap converted;
  try {
    converted = ToAttributes(op, attrs);
  } catch (const Error&) {
    detail::RethrowFromOp(type, source);
  }
  IdMap ids;
  for (const auto& [slot, vars] :
       program.Append(type, ToSlots(inputs), converted, {ToSlots(outputs), name, source})) {
    std::vector<int>& list = ids[slot];
    for (const Var var : vars) list.push_back(var.id);
  }
  return ids;
}

std::vector<std::optional<int>> Gradients(Program& program, const std::vector<int>& targets,
                                          const std::vector<int>& inputs,
                                          const std::vector<std::optional<int>>& weights,
                                          const std::string& source) {
  std::vector<std::optional<Var>> given;
  given.reserve(weights.size());
  for (const auto& id : weights) given.push_back(id ? std::optional(Var{*id}) : std::nullopt);
  std::vector<std::optional<int>> ids;
  for (const auto& var : AppendGradients(program, ToVars(targets), ToVars(inputs), given, source)) {
    ids.push_back(var ? std::optional(var->id) : std::nullopt);
  }
  return ids;
}

// With -1 for the sizes that stay unknown, unless their values are given by name.
std::optional<Sizes> ShapeOf(const Program& program, int id,
                             const std::optional<std::map<std::string, int64_t>>& unknowns) {
  const std::optional<Shape>& shape = program.var({id}).shape;
  if (!shape) return std::nullopt;
  Sizes sizes;
  for (const Dim& size : *shape) {
    const auto look_up = [&](const std::string& name) {
      if (!unknowns->contains(name)) throw py::key_error(name);
      return unknowns->at(name);
    };
    sizes.push_back(size.known() || unknowns ? size.Evaluate(look_up) : -1);
  }
  return sizes;
}

// Every variable's shape at these sizes, in one pass over the expressions that they share. Each
// other unknown gets a random size, up to a bound that goes with the seed. There is none for a
// variable whose arithmetic fails.
std::vector<std::optional<Sizes>> AllShapesAt(const Program& program,
                                              const std::map<std::string, int64_t>& unknowns,
                                              uint64_t seed) {
  // By the address of an expression's operand, which its copies share.
  std::unordered_map<const Dim*, std::optional<int64_t>> seen;
  std::unordered_map<const std::string*, int64_t> nameless;
  std::mt19937_64 random(seed);
  const auto evaluate = [&](const auto& self, const Dim& size) -> std::optional<int64_t> {
    if (size.known()) return size.value();
    if (size.kind() == Dim::Kind::kUnknown) {
      const auto found = unknowns.find(size.name());
      if (found != unknowns.end()) return found->second;
      const auto [entry, is_new] = nameless.try_emplace(&size.name());
      if (is_new) entry->second = 1 + static_cast<int64_t>(random() % (uint64_t{4} << seed % 12));
      return entry->second;
    }
    if (const auto found = seen.find(&size.left()); found != seen.end()) return found->second;
    const auto left = self(self, size.left()), right = self(self, size.right());
    try {
      if (left && right) return seen[&size.left()] = Dim::Apply(size.kind(), *left, *right).value();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    }
    return seen[&size.left()] = std::nullopt;
  };
  std::vector<std::optional<Sizes>> shapes;
  for (const detail::VarDesc& desc : program.vars()) {
    const Shape shape = desc.shape.value_or(Shape());
    Sizes sizes;
    for (const Dim& size : shape) {
      if (const auto value = evaluate(evaluate, size)) sizes.push_back(*value);
    }
    const bool is_whole = desc.shape.has_value() && shape.size() == sizes.size();
    shapes.push_back(is_whole ? std::optional(std::move(sizes)) : std::nullopt);
  }
  return shapes;
}

// The seeds that the kernels get at step 0, by op and attribute, for the ops that draw at each run.
std::map<size_t, std::map<std::string, int64_t>> Seeds(const Program& program) {
  std::map<size_t, std::map<std::string, int64_t>> seeds;
  if (!program.DrawsAtEachRun()) return seeds;
  for (size_t index = 0; index < program.ops().size(); ++index) {
    const detail::OpDesc& op = program.ops()[index];
    if (!op.DrawsAtEachRun()) continue;
    const detail::AttrValues attrs = program.SeededAttrs(op);
    for (size_t i = 0; i < attrs.size(); ++i) {
      if (const auto& seed = attrs[i]; seed && op.op->attrs[i].is_seed)
        seeds[index][op.op->attrs[i].name] = std::get<int64_t>(*seed);
    }
  }
  return seeds;
}

}  // namespace

std::vector<Var> ToVars(const std::vector<int>& ids) {
  std::vector<Var> vars;
  vars.reserve(ids.size());
  for (const int id : ids) vars.push_back({id});
  return vars;
}

void BindPrograms(py::module_& module) {
  module.def("seeds_of", [](const std::string& type) {
    std::vector<std::string> names;
    for (const detail::AttrInfo& attr : detail::Registry::Current()->Find(type).op->attrs) {
      if (attr.is_seed) names.push_back(attr.name);
    }
    return names;
  });
  // Everything that changes a program holds the GIL, so these read without its lock.
  py::class_<Program>(module, "Program")
      .def(py::init())
      .def("add_data",
           [](Program& self, const std::string& name, const Sizes& shape, const py::object& dtype) {
             return self.AddData(name, shape, ToDType(dtype)).id;
           })
      .def("add_persistent",
           [](Program& self, const std::string& name, const Sizes& shape, const py::object& dtype) {
             return self.AddPersistent(name, shape, ToDType(dtype)).id;
           })
      .def("add_var",
           [](Program& self, const std::string& name, const std::optional<Sizes>& shape,
              const py::object& dtype) {
             return self
                 .AddVar(name, shape,
                         dtype.is_none() ? std::nullopt : std::optional(ToDType(dtype)))
                 .id;
           })
      .def("append", &Append)
      .def("gradients", &Gradients)
      .def("find", [](const Program& self, const std::string& name) { return self.Find(name).id; })
      .def("name", [](const Program& self, int id) { return self.var({id}).name; })
      .def("shape", &ShapeOf)
      .def("all_shapes_at", &AllShapesAt)
      .def("dtype",
           [](const Program& self, int id) {
             const std::optional<DType> dtype = self.var({id}).dtype;
             return dtype ? NumpyDType(*dtype) : py::none();
           })
      .def("is_persistent", [](const Program& self, int id) { return self.var({id}).persistent; })
      .def("is_written", [](const Program& self, int id) { return self.var({id}).writer >= 0; })
      .def("stops_gradient",
           [](const Program& self, int id) { return self.var({id}).stop_gradient; })
      .def("set_stop_gradient",
           [](Program& self, int id, bool stop) { self.SetStopGradient({id}, stop); })
      .def("zeros_if_absent",
           [](const Program& self, int id) { return self.var({id}).zeros_if_absent; })
      .def("set_zeros_if_absent", [](Program& self, int id) { self.SetZerosIfAbsent({id}); })
      .def("seeds", &Seeds)
      .def("updated_names",
           [](const Program& self) {
             std::vector<std::string> names;
             for (const detail::VarDesc& desc : self.vars()) {
               if (!desc.updates.empty()) names.push_back(desc.name);
             }
             return names;
           })
      .def("data_ids",
           [](const Program& self) {
             std::vector<size_t> ids;
             for (size_t id = 0; id < self.vars().size(); ++id) {
               if (self.vars()[id].is_data) ids.push_back(id);
             }
             return ids;
           })
      .def("has", [](const Program& self, const std::string& name) { return self.Has(name); })
      .def("size",
           [](const Program& self) { return std::pair(self.ops().size(), self.vars().size()); })
      .def("truncate", &Program::Truncate)
      .def("mark_for_training", &Program::MarkForTraining)
      .def_property(
          "role", [](const Program& self) { return detail::NameOf(self.role()); },
          [](Program& self, std::string_view role) { self.SetRole(detail::RoleNamed(role)); })
      .def_property("random_seed", &Program::random_seed, &Program::SetRandomSeed)
      .def("__str__", &Program::ToString);
}

}  // namespace plo::python
