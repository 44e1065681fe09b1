#pragma once

// The last work of a run that changes its scope. Given `errors`, which are in the device's memory,
// these do nothing if a kernel before them has noted one.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "math/deferred_error.h"
#include "math/target.h"

namespace plo::detail {

struct Piece {
  const void* from;
  void* to;
  size_t bytes;
};

// On a GPU many small pieces share a launch.
void CopyPieces(Target target, const std::vector<Piece>& pieces, const DeferredCells* errors);

void Increment(Target target, int64_t* count, const DeferredCells* errors);

// Hands the errors to this thread's records.
void PassOnDeferredErrors(Target target, const DeferredCells* errors);

}  // namespace plo::detail
