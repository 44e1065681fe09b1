#include <algorithm>
#include <array>

#include "python/bindings/bindings.h"
#include "python/bindings/without_gil.h"

namespace plo::python {

std::shared_ptr<void> Keep(py::object owner, void* pointer) {
  return {pointer, [object = owner.release().ptr()](void*) {
            if (Py_IsInitialized() == 0) return;
            const PyGILState_STATE state = PyGILState_Ensure();
            Py_DECREF(object);
            PyGILState_Release(state);
          }};
}

namespace {

// A message quotes the value received, which may be of any length.
std::string WithoutEndlessLines(std::string message) {
  constexpr size_t kHead = 1200, kTail = 300;
  for (size_t begin = 0; begin < message.size();) {
    size_t end = std::min(message.find('\n', begin), message.size());
    if (end - begin > kHead + kTail) {
      message.replace(begin + kHead, end - begin - kHead - kTail, " ... ");
      end = begin + kHead + kTail + 5;
    }
    begin = end + 1;
  }
  return message;
}

// Python's own exception that passed through a run is raised as it was.
bool RestoreNested(const Error& error) {
  try {
    std::rethrow_if_nested(error);
  } catch (py::error_already_set& original) {
    original.restore();
    return true;
  } catch (const Error& inner) {
    return RestoreNested(inner);
  }
  return false;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): pybind11 sets the signature.
void Translate(std::exception_ptr exception) {
  try {
    if (exception) std::rethrow_exception(exception);
  } catch (const Error& error) {
    if (RestoreNested(error)) return;
    const std::array types = {PyExc_ValueError, PyExc_TypeError, PyExc_NotImplementedError,
                              PyExc_MemoryError, PyExc_RuntimeError};
    // A path, or a plugin's message, need not be UTF-8.
    const std::string text = WithoutEndlessLines(error.what());
    const auto message = py::reinterpret_steal<py::object>(
        PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
    PyErr_SetObject(types.at(static_cast<size_t>(error.kind())), message.ptr());
  }
}

}  // namespace
}  // namespace plo::python

PYBIND11_MODULE(_core, module) {
  pybind11::register_local_exception_translator(plo::python::Translate);
  plo::python::WithoutGil::Install();
  plo::python::BindTensors(module);
  plo::python::BindInference(module);
  plo::python::BindNumpyCalls(module);
  plo::python::BindTorchCalls(module);
  plo::python::BindTorchModules(module);
  plo::python::BindRegistry(module);
  plo::python::BindPrograms(module);
  plo::python::BindExecution(module);
  plo::python::BindDescriptions(module);
  plo::python::BindSaved(module);
}
