#pragma once

#include "paddle_lite_ops/platform/context.h"

namespace plo::detail {

// Fills new memory with garbage, if SetPoisonAllocations has asked for that.
void PoisonIfAsked(void* memory, size_t bytes, Place place, Stream stream);

}  // namespace plo::detail
