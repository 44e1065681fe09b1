#pragma once

// A GPU kernel cannot throw. It writes the bad value that it met, which is never 0, to host memory
// that belongs to the thread that launched it, and math::ThrowDeferredError reports it there.

#include <atomic>
#include <cstdint>
#include <memory>

#include "math/base/host_device.h"

namespace plo::detail {

enum class Deferred : uint8_t { kUnpoolIndex, kLabel, kBox, kIndex };
inline constexpr int kDeferredKinds = 4;

struct DeferredCells {
  PLO_HOST_DEVICE bool any() const { return (values[0] | values[1] | values[2] | values[3]) != 0; }

  int64_t values[kDeferredKinds];
};

// Where a kernel that this thread launches now is to write. Needs a GPU.
volatile int64_t* DeferredRecord(Deferred kind);

// One thread's cells.
class DeferredInbox {
 public:
  // Null until the thread has asked for a record.
  static const std::shared_ptr<DeferredInbox>& OfThisThread();

  DeferredInbox();
  ~DeferredInbox();
  DeferredInbox(const DeferredInbox&) = delete;
  DeferredInbox& operator=(const DeferredInbox&) = delete;

  DeferredCells* cells() const { return cells_; }
  void Throw() const;

  // Once the thread has ended, its error goes to whoever reads one of its results.
  void Orphan() { orphaned_ = true; }
  void ThrowIfOrphaned() const {
    if (orphaned_) Throw();
  }

 private:
  DeferredCells* cells_;
  std::atomic<bool> orphaned_ = false;
};

// While it lives, this thread's kernels write to other cells, which the GPU can reach.
class DeferredDetour {
 public:
  explicit DeferredDetour(DeferredCells* cells);
  ~DeferredDetour();
  DeferredDetour(const DeferredDetour&) = delete;
  DeferredDetour& operator=(const DeferredDetour&) = delete;

  // Null without a detour.
  static const DeferredCells* Cells();
  // Cells that nobody reads, for an error that has been noted already.
  static DeferredCells* Nowhere();

 private:
  DeferredCells* previous_;
};

}  // namespace plo::detail
