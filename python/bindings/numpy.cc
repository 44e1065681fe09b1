// NumPy arrays cross by their own interface: its DLPack refuses bfloat16 and swapped bytes.

#include <pybind11/numpy.h>

#include "python/bindings/bindings.h"
#include "python/bindings/without_gil.h"

namespace plo::python {
namespace {

DType DTypeOfArray(const py::dtype& dtype) {
  const auto is = [&](char kind, int size) {
    return dtype.kind() == kind && dtype.itemsize() == size;
  };
  if (is('f', 4)) return DType::kFloat32;
  if (is('f', 8)) return DType::kFloat64;
  const auto name = dtype.attr("name").cast<std::string>();
  if (const auto parsed = detail::ParseDType(name)) return *parsed;
  throw Error(ErrorKind::kType, "must have one of the dtypes {}, got {}", detail::ListDTypes(),
              name);
}

}  // namespace

py::object NumpyDType(DType dtype) {
  if (dtype == DType::kFloat32) return py::dtype::of<float>();
  if (dtype == DType::kInt32) return py::dtype::of<int32_t>();
  if (dtype == DType::kBFloat16) {
    return py::dtype::from_args(py::module_::import("ml_dtypes").attr("bfloat16"));
  }
  return py::dtype(detail::ToText(dtype));
}

Tensor FromNumpy(const py::handle& object) {
  auto array = py::reinterpret_borrow<py::array>(object);
  const py::dtype theirs = array.dtype();
  const DType dtype = DTypeOfArray(theirs);
  const char byte_order = theirs.byteorder();
  if (byte_order != '=' && byte_order != '|') array = array.attr("astype")(NumpyDType(dtype));
  return Tensor::FromView({array.shape(), array.shape() + array.ndim()},
                          {array.strides(), array.strides() + array.ndim()}, dtype,
                          Keep(array, const_cast<void*>(array.data())), {});
}

py::object ToNumpy(Tensor tensor) {
  if (tensor.place().is_cuda()) {
    const WithoutGil without_gil;
    tensor = tensor.CopyTo({});
  }
  std::vector<int64_t> strides = tensor.strides();
  for (int64_t& stride : strides) stride *= static_cast<int64_t>(SizeOf(tensor.dtype()));
  auto host = std::make_unique<Tensor>(std::move(tensor));
  const auto owner =
      py::reinterpret_steal<py::object>(PyCapsule_New(host.get(), nullptr, [](PyObject* capsule) {
        delete static_cast<Tensor*>(PyCapsule_GetPointer(capsule, nullptr));
      }));
  if (!owner) throw py::error_already_set();
  const Tensor& kept = *host.release();
  return py::array(NumpyDType(kept.dtype()), kept.shape(), std::move(strides), kept.address(),
                   owner);
}

}  // namespace plo::python
