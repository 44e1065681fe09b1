#pragma once

// A stable sort of small integers, on either device.

#include <cstddef>
#include <cstdint>

#include "math/loops/target.h"
#include "math/loops/workspace.h"

namespace plo::detail {

class KeySorter {
 public:
  // For at most `count` keys, none of them above `largest`. Both are below 2^31.
  KeySorter(Device device, int64_t count, int64_t largest, Workspace& workspace);

  // To be filled before Sort, which leaves them as they are.
  uint32_t* keys() const { return keys_; }
  void Sort(Stream stream, int64_t count, int64_t largest) const;

  // The keys' numbers, by rising key; and for each key up to the largest, where it starts there.
  const uint32_t* order() const { return order_; }
  const uint32_t* starts() const { return starts_; }

 private:
  void PrepareGpu(int64_t count, int64_t largest, Workspace& workspace);
  void SortOnGpu(Stream stream, int64_t count, int64_t largest) const;

  Device device_;
  uint32_t *keys_, *order_, *starts_;
  uint32_t *sorted_keys_ = nullptr, *numbers_ = nullptr;
  void* scratch_ = nullptr;
  size_t scratch_bytes_ = 0;
};

}  // namespace plo::detail
