#pragma once

// Softmax along the last axis on the CPU, as attention has it: forward, in float32 and the 16-bit
// types, for rows that fit the L1 cache.

#include "math/cpu/simd_table.h"
#include "math/reduction/softmax.h"

namespace plo::detail::cpu {

inline constexpr int kLongestSoftmaxRow = 2048;

struct SoftmaxRowKernels {
  void (*forward)(const SoftmaxProblem& problem, const SoftmaxArgs& args, int64_t begin,
                  int64_t end);
};

PLO_DECLARE_SIMD_TABLE(SoftmaxRowKernels)

}  // namespace plo::detail::cpu
