#include "math/base/deferred_error.h"

#include <array>
#include <deque>
#include <mutex>
#include <utility>

#include "math/pooling.h"

#if PLO_WITH_CUDA
#include "math/cuda/runtime.h"
#endif

namespace plo::detail {
namespace {

constexpr std::array<const char*, kDeferredKinds> kRules = {
    "unpool: Indices must be -1 or a position in the output's plane",
    "softmax_with_cross_entropy: Label must be one of the classes, or ignore_index",
    "roi_align or roi_pool: ROIs must be finite, and each of one of the images or of -1. For the "
    "number of a box that is not, counted from 1",
    "gather, one_hot: an index must be within its axis"};

// Cells in host memory that every GPU can write. A kernel of a thread that has ended may still be
// running, so cells wait in a long line before they are used again.
class CellStock {
 public:
  static CellStock& Get() {
    static auto* const kStock = new CellStock;
    return *kStock;
  }

  DeferredCells* Take() {
    const std::scoped_lock lock(mutex_);
    if (unused_.size() < kLine) Grow();
    DeferredCells* cells = unused_.front();
    unused_.pop_front();
    *cells = {};
    return cells;
  }

  void Give(DeferredCells* cells) {
    const std::scoped_lock lock(mutex_);
    unused_.push_back(cells);
  }

 private:
  static constexpr size_t kLine = 1024;

  void Grow() {
#if PLO_WITH_CUDA
    const cuda::OutsideCapture outside;
    void* memory = nullptr;
    cuda::Check(cudaHostAlloc(&memory, 2 * kLine * sizeof(DeferredCells),
                              cudaHostAllocPortable | cudaHostAllocMapped),
                "host memory cannot be shared with the GPU");
    for (size_t i = 0; i < 2 * kLine; ++i)
      unused_.push_front(static_cast<DeferredCells*>(memory) + i);
#else
    RequireCudaDevice(0);
#endif
  }

  std::mutex mutex_;
  std::deque<DeferredCells*> unused_;
};

struct OwnInbox {
  ~OwnInbox() {
    if (inbox) inbox->Orphan();
  }

  std::shared_ptr<DeferredInbox> inbox;
};

thread_local OwnInbox own;
thread_local DeferredCells* detour = nullptr;

}  // namespace

volatile int64_t* DeferredRecord(Deferred kind) {
  if (detour == nullptr && !own.inbox) own.inbox = std::make_shared<DeferredInbox>();
  return (detour == nullptr ? own.inbox->cells() : detour)->values + static_cast<int>(kind);
}

const std::shared_ptr<DeferredInbox>& DeferredInbox::OfThisThread() { return own.inbox; }

DeferredInbox::DeferredInbox() : cells_(CellStock::Get().Take()) {}
DeferredInbox::~DeferredInbox() { CellStock::Get().Give(cells_); }

void DeferredInbox::Throw() const {
  for (int kind = 0; kind < kDeferredKinds; ++kind) {
    const int64_t value = __atomic_exchange_n(cells_->values + kind, 0, __ATOMIC_RELAXED);
    PLO_ENFORCE(value == 0, "{}, got {} in an earlier call on the GPU", kRules[kind], value);
  }
}

DeferredDetour::DeferredDetour(DeferredCells* cells) : previous_(std::exchange(detour, cells)) {}
DeferredDetour::~DeferredDetour() { detour = previous_; }
const DeferredCells* DeferredDetour::Cells() { return detour; }

DeferredCells* DeferredDetour::Nowhere() {
  static DeferredCells* const kCells = CellStock::Get().Take();
  return kCells;
}

}  // namespace plo::detail

void plo::math::ThrowDeferredError() {
  if (const auto& inbox = detail::DeferredInbox::OfThisThread()) inbox->Throw();
}
