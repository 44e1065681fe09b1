#pragma once

#include <cstddef>
#include <cstdint>

#include "math/base/integer.h"

namespace plo::detail {

// The memory that a kernel's loops take in turn. A rehearsal runs no loop, and only adds it up.
class Workspace {
 public:
  Workspace() = default;
  Workspace(void* memory, size_t size) : memory_(static_cast<std::byte*>(memory)), size_(size) {}

  static Workspace ForRehearsal() {
    Workspace workspace;
    workspace.is_rehearsal_ = true;
    return workspace;
  }

  bool is_rehearsal() const { return is_rehearsal_; }
  size_t used() const { return used_; }

  void* Take(int64_t count, size_t element_size) {
    PLO_ENFORCE(count >= 0 && count <= kMaxElements / static_cast<int64_t>(element_size),
                "the kernel asked for scratch memory of {} elements", count);
    const auto at = static_cast<size_t>(RoundUp(static_cast<int64_t>(used_), 256));
    if (count == 0) return memory_;
    used_ = at + count * element_size;
    if (is_rehearsal_) return nullptr;
    PLO_ENFORCE(used_ <= size_,
                "the kernel's scratch memory must follow from shapes and attributes alone: it took "
                "{} bytes when it was planned, and now {}",
                size_, used_);
    return memory_ + at;
  }

 private:
  std::byte* memory_ = nullptr;
  size_t size_ = 0, used_ = 0;
  bool is_rehearsal_ = false;
};

}  // namespace plo::detail
