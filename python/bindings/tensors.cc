// Places, run contexts and tensors.

#include "paddle_lite_ops/platform/cuda.h"
#include "python/bindings/bindings.h"
#include "python/bindings/without_gil.h"

namespace plo::python {
namespace {

// Another library's allocator: allocate(bytes, gpu) gives an owner and its address, in the order of
// that library's stream. A run on another stream follows that one, which waits for the run in turn.
class LentAllocator : public Allocator {
 public:
  LentAllocator(py::object allocate, uintptr_t stream)
      : allocate_(std::move(allocate)), stream_(reinterpret_cast<Stream>(stream)) {}

  struct Deleter {
    void operator()(void* /*memory*/) noexcept {
      try {
        if (lender != borrower) {
          const detail::DeviceGuard guard(place);
          detail::OrderStreams(borrower, lender);
        }
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
        // The device has failed, so no work is left to wait for.
      }
      owner.reset();
    }

    std::shared_ptr<void> owner;  // Points to the Python object.
    Place place;
    Stream lender, borrower;
  };

  std::shared_ptr<void> Allocate(size_t bytes, const RunContext& context) override {
    const auto [owner, address] = Borrow(bytes, context.place);
    const detail::DeviceGuard guard(context.place);
    detail::OrderStreams(stream_, context.stream);
    return {address, Deleter{owner, context.place, stream_, context.stream}};
  }

 private:
  std::pair<std::shared_ptr<void>, void*> Borrow(size_t bytes, Place place) const {
    const py::gil_scoped_acquire acquire;
    const detail::DeviceGuard guard(place);
    try {
      const auto [owner, address] =
          allocate_(bytes, place.index).cast<std::pair<py::object, uintptr_t>>();
      return {Keep(owner, owner.ptr()), reinterpret_cast<void*>(address)};
    } catch (const py::error_already_set& error) {
      if (!error.matches(PyExc_MemoryError)) throw;
      throw Error(ErrorKind::kMemory, "{}", std::string(py::str(error.value())));
    }
  }

  py::object allocate_;
  Stream stream_;
};

// What a LentAllocator was given for the tensor's memory, or None.
py::object OwnerOf(const Tensor& tensor) {
  const auto* deleter = std::get_deleter<LentAllocator::Deleter>(tensor.memory());
  if (deleter == nullptr) return py::none();
  return py::reinterpret_borrow<py::object>(static_cast<PyObject*>(deleter->owner.get()));
}

void OrderStreamsOn(int gpu, uintptr_t producer, uintptr_t waiter) {
  const detail::DeviceGuard guard(CUDAPlace(gpu));
  detail::OrderStreams(reinterpret_cast<Stream>(producer), reinterpret_cast<Stream>(waiter));
}

RunContext MakeContext(int gpu, uintptr_t stream, const py::object& stream_owner,
                       LentAllocator* allocator) {
  const Place place = gpu < 0 ? CPUPlace() : CUDAPlace(gpu);
  detail::RequirePlace(place);
  return {place, reinterpret_cast<Stream>(stream), allocator,
          stream_owner.is_none() ? nullptr : Keep(stream_owner, stream_owner.ptr())};
}

}  // namespace

void BindTensors(py::module_& module) {
  py::class_<LentAllocator>(module, "Allocator").def(py::init<py::object, uintptr_t>());
  py::class_<RunContext>(module, "Context").def(py::init(&MakeContext), py::keep_alive<1, 5>());

  py::class_<Tensor>(module, "Tensor")
      .def_static("from_numpy", &FromNumpy)
      .def_static("from_dlpack", &FromDlpack)
      .def_static("from_exchange", &FromExchange)
      .def_property_readonly("shape", &Tensor::shape)
      .def_property_readonly("dtype", [](const Tensor& self) { return NumpyDType(self.dtype()); })
      .def_property_readonly(
          "gpu",
          [](const Tensor& self) { return self.place().is_cuda() ? self.place().index : -1; })
      .def_property_readonly(
          "address", [](const Tensor& self) { return reinterpret_cast<uintptr_t>(self.address()); })
      .def_property_readonly("strides", &Tensor::strides)
      .def_property_readonly("owner", &OwnerOf)
      .def("numpy", &ToNumpy)
      .def("to_dlpack", &ToDlpack)
      .def("share_with", &Tensor::ShareWith)
      .def("copy_to", py::overload_cast<const RunContext&>(&Tensor::CopyTo, py::const_),
           py::call_guard<WithoutGil>());

  module.def("order_streams", &OrderStreamsOn);
  module.def("to_dtype", [](const py::object& dtype) { return NumpyDType(ToDType(dtype)); });
  module.def("built_with_cuda", &detail::BuiltWithCuda);
  module.def("gpu_count", &detail::CudaDeviceCount);
  module.def("gpu_name", &detail::GpuName);
}

}  // namespace plo::python
