#pragma once

// Layer normalization of rows that fit the L1 cache, on the CPU. Sweeps would spend longer on each
// row's factors than on its elements.

#include "math/cpu/simd_table.h"
#include "math/normalization/norm.h"
#include "math/window/axis.h"

namespace plo::detail::cpu {

inline constexpr int64_t kLongestNormRow = 4096;

bool IsOfShortRows(const NormProblem& problem);

// Leaves the rows whose values are extreme, and gives their Statistic a unit of 0.
void NormalizeRows(const NormProblem& problem, const NormInputs& inputs, Statistic* statistics,
                   void* y);

size_t WorkspaceOfRows(const NormProblem& problem);

void DifferentiateRows(const NormProblem& problem, const NormInputs& inputs,
                       const Statistic* statistics, const void* y_grad,
                       const NormGradients& gradients, void* workspace);

struct NormRowKernels {
  void (*normalize)(const NormProblem&, const NormInputs&, Statistic*, void* y, Range rows);
  // Unless it is null, `sums` gets those rows' gradients of the bias and then of the scale.
  void (*differentiate)(const NormProblem&, const NormInputs&, const Statistic*, const void* y_grad,
                        void* x_grad, double* sums, Range rows);
};

PLO_DECLARE_SIMD_TABLE(NormRowKernels)

}  // namespace plo::detail::cpu
