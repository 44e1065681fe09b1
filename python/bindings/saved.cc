// The loader of saved programs, with Python's own JSON parser and SHA-256.

#include "paddle_lite_ops/framework/saved/saved_program.h"
#include "python/bindings/bindings.h"
#include "python/bindings/without_gil.h"

namespace plo::python {
namespace {

using detail::Json;

std::string ToUtf8(const py::handle& text) { return py::bytes(text.attr("encode")()); }

Json ToJson(const py::handle& value, size_t depth) {
  if (value.is_none()) return {};
  if (py::isinstance<py::bool_>(value)) return {value.cast<bool>()};
  if (py::isinstance<py::str>(value)) return {ToUtf8(value)};
  if (py::isinstance<py::int_>(value)) {
    int overflow = 0;
    const int64_t integer = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
    if (overflow == 0) return {integer};
  }
  if (!py::isinstance<py::list>(value) && !py::isinstance<py::dict>(value))
    return {static_cast<double>(py::float_(py::reinterpret_borrow<py::object>(value)))};
  Json::RequireDepth(depth);
  if (py::isinstance<py::list>(value)) {
    Json::List list;
    for (const py::handle element : value) list.push_back(ToJson(element, depth + 1));
    return {std::move(list)};
  }
  Json::Object object;
  for (const auto& [key, element] : value.cast<py::dict>())
    object.emplace(ToUtf8(key), ToJson(element, depth + 1));
  return {std::move(object)};
}

Json ParseInPython(std::string_view text) {
  try {
    return ToJson(py::module_::import("json").attr("loads")(py::str(text.data(), text.size())), 0);
  } catch (const py::error_already_set& error) {
    if (error.matches(PyExc_RecursionError)) Json::RequireDepth(SIZE_MAX);
    if (!error.matches(PyExc_ValueError) && !error.matches(PyExc_OverflowError)) throw;
    throw Error(ErrorKind::kType, "it is no JSON: {}", std::string(py::str(error.value())));
  }
}

std::string QuoteInPython(const std::string& text) {
  return py::str(py::module_::import("json").attr("dumps")(text));
}

std::string Sha256InPython(const std::vector<std::string_view>& parts) {
  const py::object digest = py::module_::import("hashlib").attr("sha256")();
  for (const std::string_view part : parts)
    digest.attr("update")(py::memoryview::from_memory(part));
  return py::str(digest.attr("hexdigest")());
}

}  // namespace

void BindSaved(py::module_& module) {
  using detail::SavedProgram;
  module.attr("FORMAT") = detail::kFormatName;
  module.attr("FORMAT_VERSION") = detail::kFormatVersion;
  py::class_<SavedProgram>(module, "SavedProgram")
      .def(py::init([](std::string_view content, Program& program) {
        return detail::ReadSaved(content, {ParseInPython, QuoteInPython, Sha256InPython}, program);
      }))
      .def_readonly("parameters", &SavedProgram::parameters)
      .def_readonly("outputs", &SavedProgram::outputs)
      .def("has", [](const SavedProgram& self,
                     const std::string& name) { return self.values.contains(name); })
      // It waits for runs, which may need the GIL.
      .def("put", &detail::PutSaved, py::call_guard<WithoutGil>());
  module.def("saved_values_of", [](const Program& program) {
    py::dict values;
    for (const auto& [name, value] : detail::SavedValuesOf(program)) {
      values[py::str(name)] =
          py::make_tuple(py::tuple(py::cast(value.info.shape())), FromAttribute(value.info.dtype()),
                         value.zeros_if_absent);
    }
    return values;
  });
}

}  // namespace plo::python
