#pragma once

// The last work of a run that changes its scope. Given `errors`, which are in the device's memory,
// these do nothing if a kernel before them has noted one.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "math/base/deferred_error.h"
#include "math/loops/axis_view.h"

namespace plo::detail {

struct Piece {
  const void* from;
  void* to;
  size_t bytes;
};

enum class When : uint8_t { kSucceeded, kFailed };

// On a GPU many small pieces share a launch. With kFailed, it copies only after an error.
void CopyPieces(Target target, const std::vector<Piece>& pieces, const DeferredCells* errors,
                When when = When::kSucceeded);

void Increment(Target target, int64_t* count, const DeferredCells* errors);

// Hands the errors to this thread's records.
void PassOnDeferredErrors(Target target, const DeferredCells* errors);

}  // namespace plo::detail
