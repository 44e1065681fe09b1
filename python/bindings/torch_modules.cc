// What each call of a torch.nn.Module looks up, in a fraction of the time that Python takes.

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "python/bindings/bindings.h"
#include "python/bindings/quick_function.h"

namespace plo::python {
namespace {

// The names live for ever.
PyObject* Name(const char* text) { return PyUnicode_InternFromString(text); }

// As its class or a base has it, or null.
PyObject* MemberOf(PyTypeObject* type, PyObject* name) { return _PyType_Lookup(type, name); }

py::object StateOf(PyObject* object) {
  PyObject* state = PyObject_GenericGetDict(object, nullptr);
  if (state == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(state);
}

bool HoldsEmptyDict(const py::handle& dict, PyObject* key) {
  PyObject* value = PyDict_GetItem(dict.ptr(), key);
  return value != nullptr && PyDict_Check(value) && PyDict_Size(value) == 0;
}

// A module's own attributes, in the order in which its class looks for them.
class Holdings {
 public:
  explicit Holdings(PyObject* module) : type_(Py_TYPE(module)), state_(StateOf(module)) {}

  // Null if it has none, or if its class has a say.
  PyObject* Find(PyObject* name) const {
    static const std::array kTables{Name("_parameters"), Name("_buffers"), Name("_modules")};
    if (!PyUnicode_Check(name) || MemberOf(type_, name) != nullptr) return nullptr;
    PyObject* found = PyDict_GetItem(state_.ptr(), name);
    for (size_t i = 0; found == nullptr && i < kTables.size(); ++i) {
      PyObject* const table = PyDict_GetItem(state_.ptr(), kTables.at(i));
      if (table == nullptr || !(PyDict_CheckExact(table) || PyODict_CheckExact(table))) break;
      found = PyDict_GetItem(table, name);
    }
    return found;
  }

 private:
  PyTypeObject* type_;
  py::object state_;
};

class Modules {
 public:
  // Takes the class's _wrapped_call_impl, _call_impl and __getattr__. `scope` has the globals of
  // its file, of which `global_hooks` names those that hook every module.
  Modules(py::object call, py::object call_impl, py::object getattr, py::dict scope,
          py::tuple global_hooks)
      : call_(std::move(call)),
        call_impl_(std::move(call_impl)),
        getattr_(std::move(getattr)),
        scope_(std::move(scope)),
        global_hooks_(std::move(global_hooks)) {}

  // Its class's forward function, if it is a module whose call would only run that; else None.
  py::object ForwardOf(PyObject* callee) const {
    static PyObject *const kCall = Name("__call__"), *const kCallImpl = Name("_call_impl"),
                           *const kForward = Name("forward"),
                           *const kCompiled = Name("_compiled_call_impl");
    static const std::array kHooks{Name("_forward_hooks"), Name("_forward_pre_hooks"),
                                   Name("_backward_hooks"), Name("_backward_pre_hooks")};
    PyTypeObject* const type = Py_TYPE(callee);
    if (MemberOf(type, kCall) != call_.ptr() || MemberOf(type, kCompiled) != Py_None ||
        MemberOf(type, kCallImpl) != call_impl_.ptr() || !HasUsualLookup(type)) {
      return py::none();
    }
    const py::object state = StateOf(callee);
    PyObject* const compiled = PyDict_GetItem(state.ptr(), kCompiled);
    const bool is_bare =
        (compiled == nullptr || compiled == Py_None) &&
        PyDict_GetItem(state.ptr(), kForward) == nullptr &&
        PyDict_GetItem(state.ptr(), kCallImpl) == nullptr &&
        std::ranges::all_of(kHooks, [&](PyObject* key) { return HoldsEmptyDict(state, key); }) &&
        std::all_of(global_hooks_.begin(), global_hooks_.end(),
                    [&](py::handle key) { return HoldsEmptyDict(scope_, key.ptr()); });
    PyObject* const forward = MemberOf(type, kForward);
    if (!is_bare || forward == nullptr || !PyFunction_Check(forward)) return py::none();
    return py::reinterpret_borrow<py::object>(forward);
  }

  // As getattr, which reaches a submodule only by way of an exception and a Python method.
  py::object Find(PyObject* owner, PyObject* name) const {
    PyObject* const found = HasUsualLookup(Py_TYPE(owner)) ? Holdings(owner).Find(name) : nullptr;
    return found == nullptr ? py::getattr(owner, name) : py::reinterpret_borrow<py::object>(found);
  }

  // None unless the module holds them all itself.
  py::object FindAll(PyObject* owner, const py::tuple& names) const {
    if (!HasUsualLookup(Py_TYPE(owner))) return py::none();
    const Holdings holdings(owner);
    py::tuple values(names.size());
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(names.ptr()); ++i) {
      PyObject* const found = holdings.Find(PyTuple_GET_ITEM(names.ptr(), i));
      if (found == nullptr) return py::none();
      PyTuple_SET_ITEM(values.ptr(), i, Py_NewRef(found));
    }
    return values;
  }

 private:
  bool HasUsualLookup(PyTypeObject* type) const {
    static PyObject *const kGetattr = Name("__getattr__"), *const kGetattribute =
                                                               Name("__getattribute__");
    return MemberOf(type, kGetattr) == getattr_.ptr() &&
           MemberOf(type, kGetattribute) == MemberOf(&PyBaseObject_Type, kGetattribute);
  }

  py::object call_, call_impl_, getattr_;
  py::dict scope_;
  py::tuple global_hooks_;
};

}  // namespace

void BindTorchModules(py::module_& module) {
  module.def("module_lookups", [](const py::object& call, const py::object& call_impl,
                                  const py::object& getattr, const py::dict& scope,
                                  const py::tuple& global_hooks) {
    const auto modules = std::make_shared<Modules>(call, call_impl, getattr, scope, global_hooks);
    return py::make_tuple(
        MakeQuickFunction(1, [modules](auto args) { return modules->ForwardOf(args[0]); }),
        MakeQuickFunction(2, [modules](auto args) { return modules->Find(args[0], args[1]); }),
        MakeQuickFunction(2, [modules](auto args) {
          return modules->FindAll(args[0], py::reinterpret_borrow<py::object>(args[1]));
        }));
  });
}

}  // namespace plo::python
