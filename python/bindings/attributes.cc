// Python values as attributes. They keep their natural types here; the declaration converts them.

#include <algorithm>

#include "python/bindings/bindings.h"

namespace plo::python {
namespace {

bool IsNumpy(const py::handle& value, const char* type) {
  return py::isinstance(value, py::module_::import("numpy").attr(type));
}

// Valid while the string lives.
std::string_view TextOf(const py::handle& string) {
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(string.ptr(), &size);
  if (text == nullptr) throw py::error_already_set();
  return {text, static_cast<size_t>(size)};
}

// The name of a NumPy or PyTorch dtype, or of a scalar type such as numpy.float32.
std::optional<std::string> DTypeName(const py::handle& value) {
  if (IsNumpy(value, "dtype") || PyType_Check(value.ptr())) {
    return py::module_::import("numpy").attr("dtype")(value).attr("name").cast<std::string>();
  }
  const std::string text = py::repr(value);
  constexpr std::string_view kTorch = "torch.";
  if (text.starts_with(kTorch) && py::hasattr(value, "is_floating_point"))
    return text.substr(kTorch.size());
  return std::nullopt;
}

std::optional<Attribute> ToScalar(const py::handle& value) {
  if (PyBool_Check(value.ptr())) return value.ptr() == Py_True;
  if (PyFloat_Check(value.ptr())) return PyFloat_AsDouble(value.ptr());
  if (PyUnicode_Check(value.ptr())) return std::string(TextOf(value));
  if (PyLong_Check(value.ptr())) {
    int overflow = 0;
    const int64_t integer = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
    return overflow == 0 ? std::optional<Attribute>(integer) : std::nullopt;
  }
  if (IsNumpy(value, "generic")) {
    const py::object plain = value.attr("item")();
    return IsNumpy(plain, "generic") ? std::nullopt : ToScalar(plain);
  }
  if (const auto name = DTypeName(value)) {
    const auto dtype = detail::ParseDType(*name);
    return dtype ? Attribute(*dtype) : Attribute(*name);
  }
  return std::nullopt;
}

std::optional<Attribute> ToList(const py::handle& sequence) {
  std::vector<Attribute> items;
  for (const py::handle item : sequence) {
    std::optional<Attribute> scalar = ToScalar(item);
    if (!scalar) return std::nullopt;
    items.push_back(std::move(*scalar));
  }
  return detail::ListOfMixed(std::move(items));
}

// The usual list or tuple, without an Attribute for each entry.
std::optional<Attribute> ToIntegers(PyObject* sequence) {
  std::vector<int64_t> integers(PySequence_Fast_GET_SIZE(sequence));
  for (size_t i = 0; i < integers.size(); ++i) {
    PyObject* item = PySequence_Fast_GET_ITEM(sequence, i);
    int overflow = 0;
    if (!PyLong_CheckExact(item)) return std::nullopt;
    integers[i] = PyLong_AsLongLongAndOverflow(item, &overflow);
    if (overflow != 0) return std::nullopt;
  }
  return integers;
}

std::optional<Attribute> ToAttribute(const py::handle& value) {
  if (PyList_Check(value.ptr()) || PyTuple_Check(value.ptr())) {
    if (auto integers = ToIntegers(value.ptr())) return integers;
    return ToList(value);
  }
  if (auto scalar = ToScalar(value)) return scalar;
  // A range or a broadcast array can stand for more entries than memory holds.
  constexpr size_t kLongest = size_t{1} << 24;
  const bool is_array = IsNumpy(value, "ndarray");
  if (is_array && value.attr("ndim").cast<int>() == 0) return ToScalar(value.attr("item")());
  if ((is_array || PyRange_Check(value.ptr())) && py::len(value) <= kLongest) return ToList(value);
  return std::nullopt;
}

bool HoldsOversizedInteger(const py::handle& value) {
  const auto is_oversized = [](const py::handle& item) {
    return PyLong_Check(item.ptr()) && !ToScalar(item);
  };
  if (!PyList_Check(value.ptr()) && !PyTuple_Check(value.ptr())) return is_oversized(value);
  return std::any_of(value.begin(), value.end(), is_oversized);
}

}  // namespace

AttributeMap ToAttributes(const detail::OpInfo& op, const py::dict& attrs) {
  AttributeMap converted;
  for (const auto& [key, value] : attrs) {
    std::string name(TextOf(py::str(key)));
    const detail::AttrInfo& declared = op.attrs[op.AttrIndex(name)];
    if (value.is_none()) continue;
    std::optional<Attribute> attribute;
    try {
      attribute = ToAttribute(value);
    } catch (const std::exception&) {
      attribute.reset();  // An abstract NumPy type, say, or text that is no UTF-8.
    }
    if (!attribute) {
      const auto shown = py::module_::import("reprlib").attr("repr")(value).cast<std::string>();
      PLO_ENFORCE(!HoldsOversizedInteger(value), "{} must fit 64 bits, got {}", name, shown);
      declared.RejectType(shown);
    }
    converted.emplace(std::move(name), std::move(*attribute));
  }
  return converted;
}

AttributeMap ToAttributesOfCall(const detail::OpInfo& op, const py::dict& attrs) {
  try {
    return ToAttributes(op, attrs);
  } catch (const Error&) {
    detail::RethrowFromOp(op.type);
  }
}

py::object FromAttribute(const Attribute& value) {
  return std::visit(
      []<typename T>(const T& held) -> py::object {
        if constexpr (detail::AttrTraits<T>::kList) {
          py::list items;
          for (const typename T::value_type& item : held) items.append(FromAttribute(item));
          return py::tuple(items);
        } else if constexpr (std::is_same_v<T, DType>) {
          return py::str(detail::ToText(held));
        } else {
          return py::cast(held);
        }
      },
      value);
}

DType ToDType(const py::handle& dtype) {
  const detail::AttrInfo declared{.name = "dtype", .type = Attribute(DType{}).index()};
  const std::optional<Attribute> given = ToScalar(dtype);
  if (!given) declared.RejectType(py::repr(dtype));
  return std::get<DType>(declared.Accept(*given));
}

}  // namespace plo::python
