#include "python/bindings/quick_function.h"

#include <cxxabi.h>

#include <exception>

namespace plo::python {
namespace {

struct QuickFunction {
  size_t count;
  QuickBody body;
};

// Sets Python's error by throwing through a function that pybind11 does dispatch.
PyObject* RaiseInPython(const std::exception_ptr& error) {
  const pybind11::cpp_function rethrow([&error] { std::rethrow_exception(error); });
  return PyObject_CallNoArgs(rethrow.ptr());
}

PyObject* CallQuickly(PyObject* self, PyObject* const* args, Py_ssize_t count) {
  const auto& function = *static_cast<QuickFunction*>(PyCapsule_GetPointer(self, nullptr));
  try {
    if (static_cast<size_t>(count) != function.count) {
      throw pybind11::type_error("the number of arguments is wrong");
    }
    return function.body({args, function.count}).release().ptr();
  } catch (const abi::__forced_unwind&) {
    throw;  // Python is ending a daemon thread.
  } catch (...) {
    return RaiseInPython(std::current_exception());
  }
}

}  // namespace

pybind11::object MakeQuickFunction(size_t count, QuickBody body) {
  static PyMethodDef definition{
      "run", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(CallQuickly)),
      METH_FASTCALL, nullptr};

  const pybind11::capsule owner(new QuickFunction{count, std::move(body)},
                                [](void* held) { delete static_cast<QuickFunction*>(held); });
  PyObject* made = PyCFunction_New(&definition, owner.ptr());
  if (made == nullptr) throw pybind11::error_already_set();
  return pybind11::reinterpret_steal<pybind11::object>(made);
}

}  // namespace plo::python
