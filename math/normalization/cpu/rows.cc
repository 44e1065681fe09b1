#include "math/normalization/cpu/rows.h"

#include "math/cpu/threads.h"

namespace plo::detail::cpu {
namespace {

const NormRowKernels& RowKernels() { return KernelsFor<NormRowKernels>(UsableIsas().front()); }

// The rows whose gradients of the scale and the bias one task adds up, whatever the threads.
int64_t RowsOfPiece(const NormProblem& p) { return Max(CeilDiv(p.groups(), 128), 32); }

}  // namespace

bool IsOfShortRows(const NormProblem& p) {
  return p.by_position && p.dtype != DType::kFloat64 && p.view.size() != 0 &&
         p.view.inner <= kLongestNormRow;
}

void NormalizeRows(const NormProblem& p, const NormInputs& inputs, Statistic* statistics, void* y) {
  plo::ParallelFor(p.groups(), p.view.inner + 32, [&](int64_t begin, int64_t end) {
    RowKernels().normalize(p, inputs, statistics, y, {begin, end});
  });
}

size_t WorkspaceOfRows(const NormProblem& p) {
  return CeilDiv(p.groups(), RowsOfPiece(p)) * 2 * p.view.inner * sizeof(double);
}

void DifferentiateRows(const NormProblem& p, const NormInputs& inputs, const Statistic* statistics,
                       const void* y_grad, const NormGradients& gradients, void* workspace) {
  const int64_t length = p.view.inner, rows = RowsOfPiece(p), pieces = CeilDiv(p.groups(), rows);
  const bool has_sums = gradients.scale != nullptr || gradients.bias != nullptr;
  auto* const sums = static_cast<double*>(workspace);
  ForEachIndex(pieces, rows * (2 * length + 32), [&](int64_t piece) {
    RowKernels().differentiate(p, inputs, statistics, y_grad, gradients.x,
                               has_sums ? sums + piece * 2 * length : nullptr,
                               {piece * rows, Min((piece + 1) * rows, p.groups())});
  });
  if (!has_sums) return;
  plo::ParallelFor(2 * length, pieces, [&](int64_t begin, int64_t end) {
    for (int64_t piece = 1; piece < pieces; ++piece) {
      const double* const more = sums + piece * 2 * length;
#pragma omp simd
      for (int64_t i = begin; i < end; ++i) sums[i] += more[i];
    }
    for (int64_t i = begin; i < end; ++i) {
      if (auto* to = static_cast<float*>(i < length ? gradients.bias : gradients.scale))
        to[i < length ? i : i - length] = static_cast<float>(sums[i]);
    }
  });
}

}  // namespace plo::detail::cpu
