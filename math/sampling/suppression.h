#pragma once

// The one pass of non-maximum suppression that must go box by box, on a GPU.

#include <cstdint>

#include "math/base/device.h"

namespace plo::detail::cuda {

inline constexpr int64_t kMostSortedBoxes = 1 << 14;

// Lists of `length` boxes each, by falling score.
struct SortedLists {
  int64_t count, length, words, room;
  // [count, length]: which box is at each place; negative from the first whose score is too low.
  const int32_t* order;
  // [count, length, words]: a bit for each later place that the box at this one suppresses. Words
  // that hold only earlier places are not read.
  const uint64_t* suppressed;
};

// Writes the boxes that are kept, then -1, to [count, room]; and how many there are.
void KeepUnsuppressed(const SortedLists& lists, int64_t* indices, int64_t* counts, Stream stream);

}  // namespace plo::detail::cuda
