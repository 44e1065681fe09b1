// All that Python's layers can tell of a call on PyTorch's tensors, as bytes to look it up by.

#include <string>

#include "python/bindings/quick_function.h"
#include "python/bindings/torch_memory.h"

namespace plo::python {
namespace {

class Signature {
 public:
  Signature(const TorchLibrary& torch, const py::tuple& tensor_types, py::handle device_type)
      : torch_(torch), tensor_types_(tensor_types), device_type_(device_type) {
    bytes_.reserve(512);
  }

  // For a new reference to an object that lives for ever.
  void AddIdentity(PyObject* object) {
    if (object == nullptr) throw py::error_already_set();
    Append(reinterpret_cast<uintptr_t>(object));
    Py_DECREF(object);
  }

  // Whether it is True.
  bool AddAnswer(py::handle probe) {
    PyObject* answer = PyObject_CallNoArgs(probe.ptr());
    AddIdentity(answer);
    return answer == Py_True;
  }

  // False for a value that bytes cannot stand for.
  bool Add(PyObject* value, int depth = 0) {
    constexpr int kDeepest = 3;
    Append(reinterpret_cast<uintptr_t>(Py_TYPE(value)));
    if (value == Py_None || PyBool_Check(value)) return Append(value == Py_True);
    if (PyFloat_CheckExact(value)) return Append(PyFloat_AS_DOUBLE(value));
    if (PyLong_CheckExact(value)) {
      int overflow = 0;
      return Append(PyLong_AsLongLongAndOverflow(value, &overflow)) && overflow == 0;
    }
    if (PyUnicode_CheckExact(value)) {
      const auto length = PyUnicode_GET_LENGTH(value);
      return PyUnicode_IS_ASCII(value) && Append(length) && Append(PyUnicode_DATA(value), length);
    }
    if (PyTuple_Check(value) || PyList_CheckExact(value)) {
      for (Py_ssize_t i = 0; i < Py_SIZE(value); ++i) {
        if (depth == kDeepest || !Add(PySequence_Fast_ITEMS(value)[i], depth + 1)) return false;
      }
      return Append(uintptr_t{0});
    }
    if (PyDict_CheckExact(value) && depth == 0) {
      PyObject *key = nullptr, *item = nullptr;
      for (Py_ssize_t at = 0; PyDict_Next(value, &at, &key, &item) != 0;) {
        if (!Add(key, 1) || !Add(item, 1)) return false;
      }
      return Append(uintptr_t{0});
    }
    for (const py::handle type : tensor_types_) {
      if (py::type::handle_of(value).is(type)) return AddTensor(value);
    }
    // A device's hash is its kind and its index.
    return py::type::handle_of(value).is(device_type_) && Append(py::hash(value));
  }

  py::bytes Finish() const { return bytes_; }

 private:
  bool AddTensor(PyObject* tensor) {
    static PyObject* const kRequiresGrad = PyUnicode_InternFromString("requires_grad");
    static PyObject* const kIsNeg = PyUnicode_InternFromString("is_neg");
    const std::optional<dlpack::View> view = torch_.ViewInMemory(tensor);
    if (!view || view->strides == nullptr) return false;
    AddIdentity(PyObject_GetAttr(tensor, kRequiresGrad));
    AddIdentity(PyObject_CallMethodNoArgs(tensor, kIsNeg));
    Append(std::array<int, 5>{view->device_type, view->device_id, view->type_code, view->type_bits,
                              view->rank});
    const size_t bytes = view->rank * sizeof(int64_t);
    return Append(view->shape, bytes) && Append(view->strides, bytes);
  }

  bool Append(const void* data, size_t size) {
    bytes_.append(static_cast<const char*>(data), size);
    return true;
  }
  template <typename T>
  bool Append(const T& value) {
    return Append(&value, sizeof(T));
  }

  const TorchLibrary& torch_;
  const py::tuple& tensor_types_;
  py::handle device_type_;
  std::string bytes_;
};

}  // namespace

py::object MakeSigner(const py::object& library, const py::tuple& tensor_types,
                      const py::type& device_type, const py::tuple& probes) {
  const auto sign = [library, tensor_types, device_type, probes,
                     &torch = library.cast<TorchLibrary&>()](auto args) -> py::object {
    Signature signature(torch, tensor_types, device_type);
    for (PyObject* value : args) {
      if (!signature.Add(value)) return py::none();
    }
    for (const py::handle probe : probes) {
      if (!PyTuple_Check(probe.ptr())) {
        signature.AddAnswer(probe);
        continue;
      }
      const auto nested = py::reinterpret_borrow<py::tuple>(probe);
      if (!signature.AddAnswer(nested[0])) continue;
      for (size_t i = 1; i < nested.size(); ++i) signature.AddAnswer(nested[i]);
    }
    return signature.Finish();
  };
  return MakeQuickFunction(3, sign);
}

}  // namespace plo::python
