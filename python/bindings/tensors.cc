// Places, run contexts and tensors.

#include "paddle_lite_ops/platform/cuda.h"
#include "python/bindings/bindings.h"
#include "python/bindings/without_gil.h"

namespace plo::python {
namespace {

// Another library's allocator: allocate(bytes) gives an owner and its address.
class LentAllocator : public Allocator {
 public:
  explicit LentAllocator(py::object allocate) : allocate_(std::move(allocate)) {}

  std::shared_ptr<void> Allocate(size_t bytes, const RunContext& context) override {
    const py::gil_scoped_acquire acquire;
    auto [owner, address] =
        allocate_(bytes, context.place.index).cast<std::pair<py::object, uintptr_t>>();
    return Keep(std::move(owner), reinterpret_cast<void*>(address));
  }

 private:
  py::object allocate_;
};

RunContext MakeContext(int gpu, uintptr_t stream, const py::object& stream_owner,
                       LentAllocator* allocator) {
  const Place place = gpu < 0 ? CPUPlace() : CUDAPlace(gpu);
  detail::RequirePlace(place);
  return {place, reinterpret_cast<Stream>(stream), allocator,
          stream_owner.is_none() ? nullptr : Keep(stream_owner, stream_owner.ptr())};
}

}  // namespace

void BindTensors(py::module_& module) {
  py::class_<LentAllocator>(module, "Allocator").def(py::init<py::object>());
  py::class_<RunContext>(module, "Context").def(py::init(&MakeContext), py::keep_alive<1, 5>());

  py::class_<Tensor>(module, "Tensor")
      .def_static("from_numpy", &FromNumpy)
      .def_static("from_dlpack", &FromDlpack)
      .def_static("from_host_exchange", &FromHostExchange)
      .def_property_readonly("shape", &Tensor::shape)
      .def_property_readonly("dtype", [](const Tensor& self) { return NumpyDType(self.dtype()); })
      .def_property_readonly(
          "gpu",
          [](const Tensor& self) { return self.place().is_cuda() ? self.place().index : -1; })
      .def_property_readonly(
          "address", [](const Tensor& self) { return reinterpret_cast<uintptr_t>(self.data()); })
      .def("numpy", &ToNumpy)
      .def("to_dlpack", &ToDlpack)
      .def("share_with", &Tensor::ShareWith)
      .def("copy_to", py::overload_cast<const RunContext&>(&Tensor::CopyTo, py::const_),
           py::call_guard<WithoutGil>());

  module.def("to_dtype", [](const py::object& dtype) { return NumpyDType(ToDType(dtype)); });
  module.def("built_with_cuda", &detail::BuiltWithCuda);
  module.def("gpu_count", &detail::CudaDeviceCount);
  module.def("gpu_name", &detail::GpuName);
}

}  // namespace plo::python
