#include "paddle_lite_ops/framework/storage.h"

#include <algorithm>

namespace plo::detail {

Storage::Storage(std::shared_ptr<void> memory, const RunContext& context)
    : home{context.place, Lasting(context.stream), nullptr, context.stream_owner},
      data(std::move(memory)),
      writer(home.stream) {}

Storage::~Storage() {
  if (!lent && visits.empty()) return;
  try {
    if (lent) {
      // That stream may be gone by now, so it cannot be waited for by itself.
      KeepUntilOrderedAfterAll(data, home);
      return;
    }
    const DeviceGuard guard(home.place);
    for (const Visit& visit : visits) {
      if (!HasHappened(visit.end)) WaitFor(visit.end, home.stream);
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // The device has failed, or at exit the runtime is gone: no work is left to wait for.
  }
}

void Storage::ForgetForms() {
  // They die outside the lock, as an owner of memory may take locks of its own.
  decltype(forms) dropped;
  const std::scoped_lock lock(mutex);
  dropped.swap(forms);
}

Access::Access(const RunContext& context)
    : context_(context),
      lasting_(Lasting(context.stream)),
      capturing_(context.place.is_cuda() && context.stream != nullptr &&
                 IsCapturing(context.stream)) {}

Access::~Access() {
  for (const auto& storage : written_) storage->ForgetForms();
  // Whoever replays a graph keeps its tensors alive, and orders the replay.
  if (visited_.empty() || capturing_) return;
  try {
    LeaveVisits();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // The device has failed, and the next call will say so.
  }
}

void Access::LeaveVisits() {
  constexpr size_t kFewVisits = 8;
  const Event end = RecordEvent(lasting_);
  for (const auto& storage : visited_) {
    const std::scoped_lock lock(storage->mutex);
    const bool many = storage->visits.size() > kFewVisits;
    std::erase_if(storage->visits, [&](const Storage::Visit& visit) {
      return visit.stream == lasting_ || (many && HasHappened(visit.end));
    });
    storage->visits.push_back({lasting_, end});
  }
}

void Access::Follow(Stream stream, const std::shared_ptr<void>& owner) {
  const auto is_it = [&](const auto& entry) { return entry.first == stream; };
  if (stream != context_.stream && std::ranges::none_of(streams_, is_it))
    streams_.emplace_back(stream, owner);
}

void Access::Follow(const Event& event) {
  if (std::ranges::count(events_, event) == 0) events_.push_back(event);
}

void Access::Read(const Tensor& tensor) {
  if (!context_.place.is_cuda()) return;
  Storage& storage = *tensor.storage_;
  const std::scoped_lock lock(storage.mutex);
  Follow(storage.writer, storage.writer_owner);
  if (lasting_ != storage.home.stream) visited_.push_back(tensor.storage_);
}

void Access::Write(const Tensor& tensor) {
  written_.push_back(tensor.storage_);
  if (!context_.place.is_cuda()) return;
  Read(tensor);
  Storage& storage = *tensor.storage_;
  // The last writer's stream stays alive until Begin, and dies outside the lock.
  std::shared_ptr<void> owner = context_.stream_owner;
  const std::scoped_lock lock(storage.mutex);
  // Reads at home leave no visit.
  Follow(storage.home.stream, nullptr);
  for (const Storage::Visit& visit : storage.visits) {
    if (visit.stream != context_.stream) Follow(visit.end);
  }
  storage.writer = lasting_;
  storage.writer_owner.swap(owner);
  if (capturing_) storage.exposed = storage.in_graph = true;
}

void Access::Begin() {
  for (const auto& [stream, owner] : streams_) OrderStreams(stream, context_.stream);
  for (const Event& event : events_) WaitFor(event, context_.stream);
}

void Access::NoteResult(const Tensor& tensor) const {
  if (!context_.place.is_cuda()) return;
  Storage& storage = *tensor.storage_;
  const std::scoped_lock lock(storage.mutex);
  storage.author = DeferredInbox::OfThisThread();
  if (capturing_) storage.exposed = storage.in_graph = true;
}

}  // namespace plo::detail
