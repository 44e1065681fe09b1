// An op's checks and shape inference without a program, for callers with symbols of their own.

#include <array>
#include <variant>

#include "math/window/axis.h"
#include "paddle_lite_ops/framework/registry.h"
#include "paddle_lite_ops/framework/shape_context.h"
#include "python/bindings/bindings.h"

namespace plo::python {
namespace {

// A slot, sizes that are integers or the names of unknowns, a dtype, and whether channels are last.
using Operand =
    std::tuple<std::string, std::vector<std::variant<int64_t, std::string>>, py::object, bool>;

// An integer, an unknown's name, or a tuple of an operation's name and two such expressions.
py::object ToExpression(const Dim& size) {
  if (size.known()) return py::int_(size.value());
  if (size.kind() == Dim::Kind::kUnknown) return py::str(size.name());
  constexpr std::array kOperations = {"+", "-", "*", "//", "min", "max"};
  const auto operation = static_cast<size_t>(size.kind()) - static_cast<size_t>(Dim::Kind::kAdd);
  return py::make_tuple(kOperations.at(operation), ToExpression(size.left()),
                        ToExpression(size.right()));
}

py::list InferOp(const std::string& type, const py::dict& attrs,
                 const std::vector<Operand>& operands) {
  const detail::OpInfo& op = *detail::Registry::Current()->Find(type).op;
  detail::Inference inferred;
  try {
    std::map<std::string, Dim> unknowns;
    detail::Slots<VarInfo> inputs(op.inputs.size());
    for (const auto& [slot, sizes, dtype, last] : operands) {
      Shape shape;
      for (const auto& size : sizes) {
        const auto* name = std::get_if<std::string>(&size);
        shape.push_back(name == nullptr
                            ? Dim(std::get<int64_t>(size))
                            : unknowns.try_emplace(*name, Dim::Unknown(*name)).first->second);
      }
      inputs[op.InputIndex(slot)].emplace_back(
          shape, ToDType(dtype), last ? MemoryOrder::kChannelsLast : MemoryOrder::kRowMajor);
    }
    inferred = detail::InferShapes(op, op.CheckAttrs(ToAttributes(op, attrs)), std::move(inputs));
  } catch (...) {
    detail::RethrowFromOp(type);
  }
  py::list results;
  for (size_t slot = 0; slot < op.outputs.size(); ++slot) {
    for (const VarInfo& info : inferred.outputs[slot]) {
      py::list sizes;
      for (const Dim& size : info.shape()) sizes.append(ToExpression(size));
      results.append(py::make_tuple(op.outputs[slot].name, sizes, detail::ToText(info.dtype()),
                                    info.order() == MemoryOrder::kChannelsLast));
    }
  }
  return results;
}

// In terms of "inputs" and "outputs".
py::object LongestAdaptiveWindow() {
  const math::Window<Dim> window{.ksize = Dim::Unknown("outputs"), .adaptive = true};
  return ToExpression(detail::WindowLength(Dim::Unknown("inputs"), window));
}

// Those that were given, in their declared order and types.
py::dict CheckedAttrs(const std::string& type, const py::dict& attrs) {
  const detail::OpInfo& op = *detail::Registry::Current()->Find(type).op;
  py::dict checked;
  try {
    const auto values = op.CheckAttrs(ToAttributes(op, attrs));
    for (size_t i = 0; i < values.size(); ++i) {
      const std::optional<Attribute>& value = values[i];
      const py::str name(op.attrs[i].name);
      if (value && attrs.contains(name)) checked[name] = FromAttribute(*value);
    }
  } catch (const Error&) {
    detail::RethrowFromOp(type);
  }
  return checked;
}

}  // namespace

void BindInference(py::module_& module) {
  module.def("infer_op", &InferOp);
  module.def("longest_adaptive_window", &LongestAdaptiveWindow);
  module.def("check_attrs", &CheckedAttrs);
}

}  // namespace plo::python
