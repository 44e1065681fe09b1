#include "paddle_lite_ops/framework/tensor.h"

#include <algorithm>
#include <mutex>

#include "math/copy/strided.h"
#include "math/dispatch/input_form.h"
#include "math/pooling.h"
#include "paddle_lite_ops/framework/storage.h"
#include "paddle_lite_ops/framework/tensor_allocator.h"

namespace plo {
namespace {

std::shared_ptr<void> AllocateTensor(const TensorInfo& info, const RunContext& context) {
  if (auto* whole = dynamic_cast<detail::TensorAllocator*>(context.allocator)) whole->Expect(info);
  return context.Allocate(info.bytes());
}

}  // namespace

using detail::Storage;

Tensor::Tensor(TensorInfo info, const RunContext& context)
    : TensorInfo(std::move(info)),
      storage_(std::make_shared<Storage>(AllocateTensor(*this, context), context)) {}

Tensor::Tensor(TensorInfo info, std::shared_ptr<void> data, const RunContext& context)
    : TensorInfo(std::move(info)), storage_(std::make_shared<Storage>(std::move(data), context)) {
  storage_->exposed = true;
}

Tensor Tensor::FromView(const std::vector<int64_t>& shape, const std::vector<int64_t>& strides,
                        DType dtype, std::shared_ptr<void> data, const RunContext& context) {
  const auto element = static_cast<int64_t>(SizeOf(dtype));
  if (reinterpret_cast<uintptr_t>(data.get()) % element == 0) {
    for (const MemoryOrder order : {MemoryOrder::kRowMajor, MemoryOrder::kChannelsLast}) {
      TensorInfo info(shape, dtype, order);
      const std::vector<int64_t> dense = info.strides();
      bool matches = true;
      for (size_t i = 0; i < shape.size(); ++i) {
        matches = matches && (shape[i] == 1 || strides[i] == dense[i] * element);
      }
      if (matches || info.numel() == 0) return {std::move(info), std::move(data), context};
    }
  }
  Tensor copy({shape, dtype}, context);
  const detail::DeviceGuard guard(context.place);
  detail::CopyStrided({context.place.device, context.stream}, element, shape, strides, data.get(),
                      copy.address());
  return copy;
}

void* Tensor::data() const {
  if (!storage_->exposed.exchange(true)) storage_->ForgetForms();
  return address();
}

const std::shared_ptr<void>& Tensor::memory() const { return storage_->data; }
bool Tensor::is_exposed() const { return storage_->exposed; }
Place Tensor::place() const { return storage_->home.place; }

void Tensor::ShareWith(const RunContext& context) const {
  if (!place().is_cuda()) return;
  const std::scoped_lock lock(storage_->mutex);
  const detail::DeviceGuard guard(place());
  detail::OrderStreams(storage_->writer, context.stream);
  storage_->lent |= detail::Lasting(context.stream) != storage_->home.stream;
}

Tensor Tensor::CopyTo(const RunContext& context) const { return CopyTo(context, order()); }

Tensor Tensor::CopyTo(const RunContext& context, MemoryOrder order) const {
  detail::RequirePlace(context.place);
  const TensorInfo info(shape(), dtype(), order);
  if (place() != context.place && info.order() != this->order()) {
    return CopyTo(context).CopyTo(context, order);
  }
  if (place().is_cuda() && context.place.is_cuda() && place() != context.place)
    return CopyTo(RunContext{}).CopyTo(context);
  Tensor copy(info, context);
  const detail::DeviceGuard guard(context.place.is_cuda() ? context.place : place());
  if (place() == context.place) {
    detail::Access access(context);
    access.Read(*this);
    access.Begin();
    detail::CopyDense(*this, address(), copy.order(), copy.address(), context);
  } else if (place().is_cuda()) {
    Download(copy.address());
  } else if (detail::IsCapturing(context.stream)) {
    throw Error(ErrorKind::kRuntime,
                "a graph cannot capture a copy from the host: feed arrays that are on the GPU, and "
                "run the program once before the capture");
  } else {
    detail::CopyOnStream(copy.address(), address(), bytes(), true, context.stream);
  }
  return copy;
}

void Tensor::Download(void* to) const {
  const std::scoped_lock lock(storage_->mutex);
  if (storage_->in_graph) detail::SynchronizeDevice();
  detail::CopyOnStream(to, address(), bytes(), true, storage_->writer);
  math::ThrowDeferredError();
  if (storage_->author) storage_->author->ThrowIfOrphaned();
}

Tensor Tensor::InForm(const detail::InputForm& form, const RunContext& context) const {
  constexpr size_t kMaxForms = 3;
  detail::Access access(context);
  const auto convert = [&](const RunContext& source_of_memory) {
    Tensor made({{static_cast<int64_t>(form.bytes)}, DType::kUInt8}, source_of_memory);
    access.Begin();
    form.convert(address(), made.address(), context.stream);
    return made;
  };
  access.Read(*this);
  // A graph would go on reading a kept form after it was forgotten.
  if (storage_->exposed || access.capturing()) return convert(context);

  auto& forms = storage_->forms;
  // Memory is released outside the lock, and none is borrowed: an owner may take locks of its own.
  decltype(storage_->forms) dropped;
  const std::scoped_lock lock(storage_->mutex);
  const auto found =
      std::ranges::find(forms, form.name, [](auto& entry) -> auto& { return entry.first; });
  if (found != forms.end()) {
    forms.splice(forms.begin(), forms, found);
    return found->second;
  }
  Tensor made = convert({context.place, context.stream, nullptr, context.stream_owner});
  if (storage_->exposed) return made;
  forms.emplace_front(form.name, made);
  if (forms.size() > kMaxForms) dropped.splice(dropped.end(), forms, std::prev(forms.end()));
  return made;
}

void detail::CopyDense(const TensorInfo& from_info, const void* from, MemoryOrder to_order,
                       void* to, const RunContext& context) {
  if (context.place.is_cuda() && to_order == from_info.order()) {
    CopyOnStream(to, from, from_info.bytes(), false, context.stream);
    return;
  }
  const size_t element = SizeOf(from_info.dtype());
  std::vector<int64_t> strides = from_info.strides();
  for (int64_t& stride : strides) stride *= static_cast<int64_t>(element);
  CopyStrided({context.place.device, context.stream}, element,
              InMemoryOrder(from_info.shape(), to_order), InMemoryOrder(strides, to_order), from,
              to);
}

}  // namespace plo
