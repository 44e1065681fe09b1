#pragma once

// The general forward kernel, which has the exact rule for every value.

#include "math/pooling/cpu/tiles.h"

namespace plo::detail::cpu {

std::optional<Decline> CheckExactForward(const PoolingProblem& p);

struct ExactForward {
  ExactForward(const PoolingProblem& p, Isa isa);

  // For a box of any size, which it cuts as `tiling` does.
  void Run(const PoolingForwardArgs& args, const Tile& box, void* memory) const;

  ForwardJob job;
  Tiling tiling;
  int64_t scratch;
  const PoolingKernels* kernels;
};

}  // namespace plo::detail::cpu
