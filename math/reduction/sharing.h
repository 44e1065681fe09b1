#pragma once

// How a GPU's threads share out a reduction. They read runs of up to 16 bytes along the innermost
// axis. A unit is one result if that axis is reduced, else a run of results; a step is a run of
// terms, or a term of each. A team of threads takes a unit's steps in turn. With too few units to
// fill a GPU, several blocks each take a split of the steps.

#include "math/reduction/reduce.h"

namespace plo::detail {

constexpr int RunLengthOf(size_t element_size) {
  return element_size == 1 ? 8 : static_cast<int>(16 / element_size);
}

struct Sharing {
  Sharing(const Reduction& reduction, DType dtype);

  bool is_by_rows;
  int64_t width, runs;  // The innermost axis, in elements and in runs.
  int64_t results, units, steps;
  StridedIndex kept, reduced;  // Without the innermost axis.
  int team, distance;          // Its size, and the distance of its members in a block.
  int64_t blocks, splits, steps_each;
};

}  // namespace plo::detail
