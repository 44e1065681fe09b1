#include "paddle_lite_ops/framework/tensor.h"

#include <algorithm>
#include <list>
#include <mutex>

#include "math/elementwise.h"
#include "math/input_form.h"
#include "math/pooling.h"
#include "paddle_lite_ops/framework/tensor_allocator.h"
#include "paddle_lite_ops/platform/cuda.h"

namespace plo {
namespace {

std::shared_ptr<void> AllocateTensor(const TensorInfo& info, const RunContext& context) {
  if (auto* whole = dynamic_cast<detail::TensorAllocator*>(context.allocator)) whole->Expect(info);
  return context.Allocate(info.bytes());
}

}  // namespace

struct Tensor::Storage {
  Storage(std::shared_ptr<void> memory, const RunContext& context)
      : home(context), data(std::move(memory)), stream(context.stream) {}
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  ~Storage() {
    // The other streams may be gone by now, so they cannot be waited for one by one.
    if (shared) detail::OrderAfterDevice(home.place, home.stream);
  }

  const RunContext home;  // The memory is released in the order of this stream.
  const std::shared_ptr<void> data;
  std::mutex mutex;
  Stream stream;  // The last to write.
  std::shared_ptr<void> stream_owner;
  bool shared = false;
  bool exposed = false;                             // Another library may write it at any time.
  std::list<std::pair<std::string, Tensor>> forms;  // The most recently used first.
};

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
                      copy.data());
  return copy;
}

void* Tensor::data() const { return storage_->data.get(); }
Place Tensor::place() const { return storage_->home.place; }

void Tensor::ShareWith(const RunContext& context) const {
  if (!place().is_cuda()) return;
  const std::scoped_lock lock(storage_->mutex);
  if (context.stream == storage_->stream) return;
  const detail::DeviceGuard guard(place());
  detail::OrderStreams(storage_->stream, context.stream);
  storage_->shared = true;
}

void Tensor::MarkWrittenBy(const RunContext& context) const {
  std::shared_ptr<void> owner = context.stream_owner;
  const std::scoped_lock lock(storage_->mutex);
  storage_->stream = context.stream;
  storage_->stream_owner.swap(owner);
}

Tensor Tensor::CopyTo(const RunContext& context) const { return CopyTo(context, order()); }

Tensor Tensor::CopyTo(const RunContext& context, MemoryOrder order) const {
  detail::RequirePlace(context.place);
  const TensorInfo info(shape(), dtype(), order);
  if (place() != context.place && info.order() != this->order()) {
    return CopyTo(context).CopyTo(context, order);
  }
  Tensor copy(info, context);
  if (place() == context.place) {
    const detail::DeviceGuard guard(place());
    ShareWith(context);
    detail::CopyDense(*this, data(), copy.order(), copy.data(), context);
  } else if (!place().is_cuda()) {
    const detail::DeviceGuard guard(context.place);
    detail::CopyOnStream(copy.data(), data(), bytes(), true, context.stream);
  } else if (context.place.is_cuda()) {
    return CopyTo(RunContext{}).CopyTo(context);
  } else {
    const detail::DeviceGuard guard(place());
    const std::scoped_lock lock(storage_->mutex);
    detail::CopyOnStream(copy.data(), data(), bytes(), true, storage_->stream);
    math::ThrowDeferredError();
  }
  return copy;
}

Tensor Tensor::InForm(const detail::InputForm& form, const RunContext& context) const {
  constexpr size_t kMaxForms = 3;
  auto& forms = storage_->forms;
  // Memory is released outside the lock, and none is borrowed: an owner may take locks of its own.
  decltype(storage_->forms) dropped;
  const std::scoped_lock lock(storage_->mutex);
  const auto found =
      std::ranges::find(forms, form.name, [](auto& entry) -> auto& { return entry.first; });
  if (found != forms.end()) {
    forms.splice(forms.begin(), forms, found);
    found->second.ShareWith(context);
    return found->second;
  }
  Tensor made({{static_cast<int64_t>(form.bytes)}, DType::kUInt8},
              {context.place, context.stream, nullptr, context.stream_owner});
  form.convert(data(), made.data(), context.stream);
  if (storage_->exposed) return made;
  // During a graph's capture nothing has been written yet.
  if (context.place.is_cuda() && !detail::WatchStream(context.stream)) return made;
  forms.emplace_front(form.name, made);
  if (forms.size() > kMaxForms) dropped.splice(dropped.end(), forms, std::prev(forms.end()));
  return made;
}

void Tensor::MarkExposed() const {
  std::unique_lock lock(storage_->mutex);
  storage_->exposed = true;
  lock.unlock();
  ForgetForms();
}

void Tensor::ForgetForms() const {
  decltype(storage_->forms) dropped;
  const std::scoped_lock lock(storage_->mutex);
  dropped.swap(storage_->forms);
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
