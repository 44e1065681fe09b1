#include "python/bindings/torch_memory.h"

#include <sys/mman.h>

#include <memory>
#include <utility>

#include "paddle_lite_ops/platform/cuda.h"

namespace plo::python {
namespace {

py::tuple ToTuple(const std::vector<int64_t>& numbers) {
  py::tuple tuple(numbers.size());
  for (size_t i = 0; i < numbers.size(); ++i) {
    PyTuple_SET_ITEM(tuple.ptr(), i, py::int_(numbers[i]).release().ptr());
  }
  return tuple;
}

// malloc often takes a large block afresh from the system, and faulting it in by small pages takes
// several times as long as a kernel does to fill it.
void AskForHugePages(void* address, size_t bytes) {
  constexpr size_t kHugePage = 2 << 20, kLarge = 2 * kHugePage;
  if (bytes < kLarge || std::align(kHugePage, kHugePage, address, bytes) == nullptr) return;
  madvise(address, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
}

std::vector<int64_t> StridesFor(const TensorInfo& info, bool prefer_channels_last) {
  const std::vector<int64_t>& shape = info.shape();
  if (!prefer_channels_last || shape.size() < 3 ||
      TensorInfo(shape, info.dtype(), MemoryOrder::kChannelsLast).order() !=
          MemoryOrder::kRowMajor) {
    return info.strides();
  }
  std::vector<int64_t> strides(shape.size(), 1);
  int64_t step = shape[1];
  for (size_t axis = shape.size() - 1; axis > 1; --axis) {
    strides[axis] = std::exchange(step, step * shape[axis]);
  }
  strides[0] = step;
  return strides;
}

}  // namespace

TorchLibrary::TorchLibrary(const py::capsule& exchange, const py::dict& dtypes,
                           py::object make_on_cpu, py::object make_on_gpu, py::object enter_gpu,
                           py::object leave_gpu)
    : exchange_(dlpack::FindExchange(exchange.get_pointer<dlpack::Exchange>())),
      make_on_cpu_(std::move(make_on_cpu)),
      make_on_gpu_(std::move(make_on_gpu)),
      enter_gpu_(std::move(enter_gpu)),
      leave_gpu_(std::move(leave_gpu)) {
  if (exchange_ == nullptr || exchange_->view_of == nullptr) {
    throw Error(ErrorKind::kRuntime, "this PyTorch does not offer DLPack 1's exchange interface");
  }
  for (size_t i = 0; i < dtypes_.size(); ++i) {
    dtypes_.at(i) = dtypes[py::str(detail::ToText(static_cast<DType>(i)))];
  }
}

dlpack::View TorchLibrary::ViewOf(const py::handle& tensor) const {
  dlpack::View view{};
  if (exchange_->view_of(tensor.ptr(), &view) != 0) throw py::error_already_set();
  return view;
}

std::optional<dlpack::View> TorchLibrary::ViewInMemory(const py::handle& tensor) const {
  dlpack::View view{};
  try {
    view = ViewOf(tensor);
  } catch (const py::error_already_set&) {
    return std::nullopt;  // It is sparse, a wrapper, or the like.
  }
  int64_t span = 1;
  for (int axis = 0; axis < view.rank; ++axis) {
    if (view.shape[axis] == 0) return view;
    span += (view.shape[axis] - 1) * (view.strides != nullptr ? view.strides[axis] : span);
  }
  const auto call = [](const py::handle& object, PyObject* method) {
    PyObject* result = PyObject_CallMethodNoArgs(object.ptr(), method);
    if (result == nullptr) throw py::error_already_set();
    return py::reinterpret_steal<py::object>(result);
  };
  static PyObject* const kOffset = PyUnicode_InternFromString("storage_offset");
  static PyObject* const kStorage = PyUnicode_InternFromString("untyped_storage");
  static PyObject* const kBytes = PyUnicode_InternFromString("nbytes");
  const int64_t width = view.type_bits / 8, start = call(tensor, kOffset).cast<int64_t>() * width;
  // Without memory, the address is 0 or the bare offset.
  if (reinterpret_cast<intptr_t>(dlpack::DataOf(view)) <= start) return std::nullopt;
  if (start + span * width > call(call(tensor, kStorage), kBytes).cast<int64_t>())
    return std::nullopt;
  return view;
}

Stream TorchLibrary::CurrentStream(Place place) const {
  void* stream = nullptr;
  if (place.is_cuda() && exchange_->current_stream(dlpack::kCuda, place.index, &stream) != 0) {
    throw py::error_already_set();
  }
  return stream;
}

TorchLibrary::Order TorchLibrary::OrderFor(const TensorInfo& info,
                                           bool prefer_channels_last) const {
  return {py::make_tuple(ToTuple(info.shape()), ToTuple(StridesFor(info, prefer_channels_last)),
                         dtypes_.at(static_cast<size_t>(info.dtype()))),
          info.bytes()};
}

TorchLibrary::Order TorchLibrary::OrderFor(size_t bytes) const {
  return OrderFor({{static_cast<int64_t>(bytes)}, DType::kUInt8}, false);
}

std::vector<TorchLibrary::Made> TorchLibrary::Make(std::span<const Order> orders,
                                                   Place place) const {
  std::vector<Made> made;
  made.reserve(orders.size());
  const auto make_all = [&](const py::object& make) {
    for (const Order& order : orders) {
      auto tensor = py::reinterpret_steal<py::object>(
          PyObject_Call(make.ptr(), order.arguments.ptr(), nullptr));
      if (!tensor) throw py::error_already_set();
      void* address = order.bytes == 0 ? nullptr : dlpack::DataOf(ViewOf(tensor));
      if (!place.is_cuda()) AskForHugePages(address, order.bytes);
      made.push_back({std::move(tensor), address});
    }
  };
  if (!place.is_cuda()) {
    make_all(make_on_cpu_);
    return made;
  }
  const py::object previous = enter_gpu_(place.index);
  const auto leave = [&] {
    if (previous.cast<int>() != place.index) leave_gpu_(previous);
  };
  try {
    make_all(make_on_gpu_);
  } catch (const py::error_already_set&) {
    leave();
    throw;
  }
  leave();
  return made;
}

bool IsOutOfMemory(const py::error_already_set& error, Place place) {
  return place.is_cuda() && error.matches(PyExc_RuntimeError);
}

// As a MemoryError, a run can try again with less. If it gives up, Python gets PyTorch's own error.
TorchLibrary::Made TorchAllocator::Make(const TorchLibrary::Order& order, Place place) const {
  try {
    return std::move(torch_.Make({&order, 1}, place)[0]);
  } catch (const py::error_already_set& error) {
    if (!IsOutOfMemory(error, place)) throw;
    std::throw_with_nested(Error(ErrorKind::kMemory, "PyTorch has no memory left"));
  }
}

std::shared_ptr<void> TorchAllocator::Allocate(size_t bytes, const RunContext& context) {
  const py::gil_scoped_acquire acquire;
  const detail::DeviceGuard guard(context.place);
  TorchLibrary::Made made{};
  if (const TensorInfo* info = std::exchange(expected_, nullptr))
    made = Make(torch_.OrderFor(*info, prefer_channels_last_), context.place);
  // An arena, or the address that even an empty tensor has here.
  if (made.address == nullptr) {
    auto [buffer, address] = Make(torch_.OrderFor(bytes), context.place);
    buffers_.push_back(std::move(buffer));
    made.address = address;
  }
  if (made.tensor) tensors_.emplace_back(made.address, std::move(made.tensor));
  return {std::shared_ptr<void>(), made.address};
}

void TorchAllocator::AbandonRun() {
  const py::gil_scoped_acquire acquire;
  tensors_.resize(before_run_.first);
  buffers_.resize(before_run_.second);
}

py::object TorchAllocator::TensorFor(const Tensor& tensor) const {
  for (const auto& [address, made] : tensors_) {
    if (address == tensor.address()) return made;
  }
  throw Error(ErrorKind::kRuntime, "a result does not come from PyTorch's allocator");
}

}  // namespace plo::python
