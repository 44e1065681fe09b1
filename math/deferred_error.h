#pragma once

// A GPU kernel cannot throw. It writes the bad value that it met, which is never 0, to host memory,
// and math::ThrowDeferredError reports it.

#include <cstdint>

namespace plo::detail {

enum class Deferred : uint8_t { kUnpoolIndex, kLabel };

// Needs a GPU. The first call allocates, so a plan makes it ahead of its runs.
volatile int64_t* DeferredRecord(Deferred kind);

}  // namespace plo::detail
