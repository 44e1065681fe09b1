#pragma once

// The two passes that write, where max pooling follows the activation. The pass that sums the
// gradient needs none of its own: it is an ordinary sweep over the winners.

#include "math/normalization/norm.h"
#include "math/normalization/passes.h"

namespace plo::detail {

struct PooledArgs {
  const void *x, *factors;  // The factors are a sweep's.
  NormWinners winners;      // In the forward pass, either member may be null.
  const void* y_grad;       // Null in the forward pass.
  void* output;             // y, or the gradient of x.
};

// x must not be empty.
namespace cpu {
void SweepPooled(const NormProblem& problem, const PooledArgs& args);
}
namespace cuda {
void SweepPooled(const NormProblem& problem, const PooledArgs& args, Stream stream);
}

inline void SweepPooled([[maybe_unused]] Target target, const NormProblem& p,
                        const PooledArgs& args) {
  if (p.view.size() == 0) return;
#if PLO_WITH_CUDA
  if (target.device == Device::kCUDA) return cuda::SweepPooled(p, args, target.stream);
#endif
  cpu::SweepPooled(p, args);
}

}  // namespace plo::detail
