#include <array>

#include "paddle_lite_ops/platform/cuda.h"
#include "python/bindings/bindings.h"

namespace plo::python {
namespace {

// By DType.
constexpr std::array<uint8_t, detail::kDTypeCount> kTypeCodes = {
    dlpack::kFloat, dlpack::kFloat, dlpack::kFloat, dlpack::kBFloat, dlpack::kInt,
    dlpack::kUInt,  dlpack::kInt,   dlpack::kInt,   dlpack::kBool};

DType DTypeOfView(const dlpack::View& view) {
  for (size_t i = 0; i < kTypeCodes.size(); ++i) {
    const auto dtype = static_cast<DType>(i);
    if (view.type_code == kTypeCodes[i] && view.type_bits == 8 * SizeOf(dtype) &&
        view.type_lanes == 1) {
      return dtype;
    }
  }
  const std::array<const char*, 6> kinds = {"int", "uint", "float", "handle", "bfloat", "complex"};
  throw Error(ErrorKind::kType, "must have one of the dtypes {}, got {}{}", detail::ListDTypes(),
              view.type_code < kinds.size() ? kinds.at(view.type_code) : "a type with bits: ",
              int{view.type_bits});
}

void HoldUntilFinished(std::shared_ptr<void> memory, const RunContext& context) noexcept {
  try {
    const detail::DeviceGuard guard(context.place);
    detail::KeepUntilDone(std::move(memory), context.stream);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // The device has failed, or at exit the runtime is gone: no work is left to read it.
  }
}

// Inputs are never written, so the read-only flag needs no care.
template <typename Managed>
Tensor Adopt(Managed* managed, const RunContext& context, bool hold) {
  const dlpack::View& view = managed->view;
  void* data = dlpack::DataOf(view);
  std::shared_ptr<void> memory(data, [managed](void*) {
    if (managed->release != nullptr && Py_IsInitialized() != 0) managed->release(managed);
  });
  if (hold && context.place.is_cuda()) {
    memory = {data,
              [memory, context](void*) mutable { HoldUntilFinished(std::move(memory), context); }};
  }
  return FromDlpackView(view, std::move(memory), context);
}

template <typename Managed>
Tensor Import(const py::capsule& capsule, const RunContext& context, bool hold) {
  auto* managed = capsule.get_pointer<Managed>();
  if constexpr (std::is_same_v<Managed, dlpack::Versioned>) {
    PLO_ENFORCE(managed->major == 1, "must use DLPack 1, got version {}", managed->major);
  }
  PyCapsule_SetName(capsule.ptr(), Managed::kUsedName);
  return Adopt(managed, context, hold);
}

template <typename Managed>
py::capsule Export(const Tensor& tensor, [[maybe_unused]] bool copied) {
  struct Exported {
    Managed managed;
    Tensor tensor;
    std::vector<int64_t> shape, strides;
  };
  auto* exported = new Exported{{}, tensor, tensor.shape(), tensor.strides()};
  Managed& managed = exported->managed;
  managed.manager = exported;
  managed.release = [](Managed* self) { delete static_cast<Exported*>(self->manager); };
  managed.view = {tensor.data(),
                  tensor.place().is_cuda() ? dlpack::kCuda : dlpack::kCpu,
                  tensor.place().index,
                  static_cast<int32_t>(exported->shape.size()),
                  kTypeCodes.at(static_cast<size_t>(tensor.dtype())),
                  static_cast<uint8_t>(8 * SizeOf(tensor.dtype())),
                  1,
                  exported->shape.data(),
                  exported->strides.data(),
                  0};
  if constexpr (std::is_same_v<Managed, dlpack::Versioned>) {
    managed.major = 1;
    managed.flags = copied ? dlpack::kFlagCopied : 0;
  }
  return py::capsule(&managed, Managed::kName, [](PyObject* capsule) {
    // A consumer renames the capsule, and releases the tensor itself.
    if (PyCapsule_IsValid(capsule, Managed::kName) == 0) return;
    auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(capsule, Managed::kName));
    unused->release(unused);
  });
}

}  // namespace

Tensor FromDlpackView(const dlpack::View& view, std::shared_ptr<void> memory,
                      const RunContext& context) {
  const DType dtype = DTypeOfView(view);
  const std::vector<int64_t> shape(view.shape, view.shape + view.rank);
  std::vector<int64_t> strides = view.strides == nullptr
                                     ? TensorInfo(shape, dtype).strides()
                                     : std::vector<int64_t>(view.strides, view.strides + view.rank);
  for (int64_t& stride : strides) stride *= static_cast<int64_t>(SizeOf(dtype));
  return Tensor::FromView(shape, strides, dtype, std::move(memory), context);
}

Tensor FromDlpack(const py::capsule& capsule, const RunContext& context, bool hold) {
  detail::RequirePlace(context.place);
  if (PyCapsule_IsValid(capsule.ptr(), dlpack::Versioned::kName) != 0) {
    return Import<dlpack::Versioned>(capsule, context, hold);
  }
  PLO_ENFORCE(PyCapsule_IsValid(capsule.ptr(), dlpack::Legacy::kName) != 0,
              "must give an unused DLPack capsule");
  return Import<dlpack::Legacy>(capsule, context, hold);
}

std::optional<Tensor> FromExchange(const py::object& offer, const py::handle& array,
                                   const RunContext& context, bool hold) {
  if (!py::isinstance<py::capsule>(offer)) return std::nullopt;
  const auto* exchange = dlpack::FindExchange(py::capsule(offer).get_pointer<dlpack::Exchange>());
  dlpack::Versioned* managed = nullptr;
  if (exchange == nullptr || exchange->export_managed(array.ptr(), &managed) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  return Adopt(managed, context, hold);
}

py::capsule ToDlpack(const Tensor& tensor, bool versioned, bool copied) {
  return versioned ? Export<dlpack::Versioned>(tensor, copied)
                   : Export<dlpack::Legacy>(tensor, copied);
}

}  // namespace plo::python
