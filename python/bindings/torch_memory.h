#pragma once

// PyTorch's tensors, stream and allocator, reached without compiling against it.

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "paddle_lite_ops/framework/tensor_allocator.h"
#include "python/bindings/bindings.h"

namespace plo::python {

class TorchLibrary {
 public:
  // `dtypes` has PyTorch's by name. The first two functions take sizes, strides and a dtype, and
  // make a tensor on the CPU or on PyTorch's current GPU, which is a matter of its own and not the
  // runtime's. The last two change that GPU: enter(index) gives the argument for leave.
  TorchLibrary(const py::capsule& exchange, const py::dict& dtypes, py::object make_on_cpu,
               py::object make_on_gpu, py::object enter_gpu, py::object leave_gpu);

  // Valid while the tensor lives and keeps its shape.
  dlpack::View ViewOf(const py::handle& tensor) const;
  // Only if a kernel may read the tensor's elements. DLPack gives an address and strides even for a
  // storage that was resized to less, or that has no memory at all.
  std::optional<dlpack::View> ViewInMemory(const py::handle& tensor) const;
  Stream CurrentStream(Place place) const;

  // What PyTorch is asked for a new tensor.
  struct Order {
    py::tuple arguments;
    size_t bytes;
  };
  struct Made {
    py::object tensor;
    void* address;  // Null for an empty one.
  };
  // Where both orders are the same memory, PyTorch still tells them apart by the strides;
  // `prefer_channels_last` chooses those.
  Order OrderFor(const TensorInfo& info, bool prefer_channels_last) const;
  Order OrderFor(size_t bytes) const;
  std::vector<Made> Make(std::span<const Order> orders, Place place) const;

 private:
  const dlpack::Exchange* exchange_;
  std::array<py::object, detail::kDTypeCount> dtypes_;
  py::object make_on_cpu_, make_on_gpu_, enter_gpu_, leave_gpu_;
};

// For an error of TorchLibrary::Make, after which a run can try again with less.
bool IsOutOfMemory(const py::error_already_set& error, Place place);

// A function of three values, which gives equal bytes only for equal ones of the same types, and
// only while each probe gives the same object. In a tuple of probes the others are asked if the
// first gives True. A tensor of one of those types counts by its layout. It gives None for anything
// but those tensors, devices, numbers, text and short nests of them.
py::object MakeSigner(const py::object& library, const py::tuple& tensor_types,
                      const py::type& device_type, const py::tuple& probes);

// Gives one run its memory as PyTorch's own tensors, and owns them. It is destroyed with the GIL.
class TorchAllocator : public detail::TensorAllocator {
 public:
  TorchAllocator(const TorchLibrary& torch, bool prefer_channels_last)
      : torch_(torch), prefer_channels_last_(prefer_channels_last) {}

  void Expect(const TensorInfo& info) override { expected_ = &info; }
  std::shared_ptr<void> Allocate(size_t bytes, const RunContext& context) override;
  void BeginRun() override { before_run_ = {tensors_.size(), buffers_.size()}; }
  void AbandonRun() override;

  // The PyTorch tensor that was made for this one.
  py::object TensorFor(const Tensor& tensor) const;

 private:
  TorchLibrary::Made Make(const TorchLibrary::Order& order, Place place) const;

  const TorchLibrary& torch_;
  bool prefer_channels_last_;
  const TensorInfo* expected_ = nullptr;
  std::vector<std::pair<void*, py::object>> tensors_;
  std::vector<py::object> buffers_;
  std::pair<size_t, size_t> before_run_;  // How many of each there were.
};

}  // namespace plo::python
