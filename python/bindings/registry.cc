#include "paddle_lite_ops/framework/registry.h"

#include <pybind11/functional.h>

#include <array>

#include "math/base/shared_library.h"
#include "math/cpu/isa.h"
#include "paddle_lite_ops/framework/kernel_audit.h"
#include "paddle_lite_ops/framework/kernel_override.h"
#include "python/bindings/bindings.h"

namespace plo::python {
namespace {

using detail::Registry;
using py::literals::operator""_a;

py::list DescribeSlots(const std::deque<detail::SlotInfo>& slots) {
  py::list described;
  for (const detail::SlotInfo& slot : slots) {
    described.append(
        py::dict("name"_a = slot.name, "keyword"_a = detail::KeywordOf(slot.name),
                 "doc"_a = slot.doc, "dispensable"_a = slot.dispensable,
                 "duplicable"_a = slot.duplicable, "intermediate"_a = slot.intermediate,
                 "private"_a = slot.is_private, "shape_only"_a = slot.shape_only,
                 "without_gradient"_a = slot.without_gradient, "in_place_of"_a = slot.in_place_of));
  }
  return described;
}

py::dict DescribeOp(const std::string& type) {
  const detail::OpInfo& op = *Registry::Current()->Find(type).op;
  constexpr std::array kAutocastRules = {"as_given", "lower", "float32"};
  py::list attrs;
  for (const detail::AttrInfo& attr : op.attrs) {
    attrs.append(py::dict(
        "name"_a = attr.name, "doc"_a = attr.doc, "type"_a = detail::DescribeAttrType(attr.type),
        "default"_a = attr.default_value ? FromAttribute(*attr.default_value) : py::none(),
        "required"_a = !attr.default_value && !attr.optional,
        "rules"_a = py::tuple(py::cast(attr.rules))));
  }
  return py::dict("doc"_a = op.comment, "inputs"_a = DescribeSlots(op.inputs),
                  "outputs"_a = DescribeSlots(op.outputs), "attrs"_a = attrs,
                  "has_gradient"_a = static_cast<bool>(op.grad_maker),
                  "autocast"_a = kAutocastRules.at(static_cast<size_t>(op.autocast)),
                  "autotunes"_a = op.autotunes);
}

py::list ListKernels(const std::string& type) {
  const auto registry = Registry::Current();
  py::list kernels;
  for (const auto& row : registry->Find(type).kernels) {
    kernels.append(py::make_tuple(row.name, detail::ToText(row.device), row.priority));
  }
  return kernels;
}

}  // namespace

void BindRegistry(py::module_& module) {
  module.def("list_ops", [] {
    const auto registry = Registry::Current();
    py::list types;
    for (const auto& entry : registry->entries()) types.append(entry.first);
    return types;
  });
  module.def("describe_op", &DescribeOp);
  module.def("list_kernels", &ListKernels);
  module.def("load_op_library", &LoadOpLibrary);
  module.def("suggest_name", &detail::SuggestName);
  module.def("speak_of", &detail::SpeakOf);
  module.def("push_kernel", [](std::string kernel, std::string op) {
    detail::PushKernelOverride({std::move(kernel), std::move(op)});
  });
  module.def("pop_kernel", &detail::PopKernelOverride);
  module.def("set_audit_observer", &detail::SetAuditObserver);
  module.def("set_package_folders", &detail::SetPackageFolders);
  module.def("cpu_isa", [] { return detail::cpu::NameOf(detail::cpu::UsableIsas()[0]); });
}

}  // namespace plo::python
