#pragma once

#include <cstddef>
#include <memory>

namespace plo::detail {

// Large blocks are kept for reuse: faulting in fresh pages costs several times a pooling pass.
std::shared_ptr<void> AllocateOnCpu(size_t bytes);
void ReleaseCpuCache();

}  // namespace plo::detail
