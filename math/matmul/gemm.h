#pragma once

// Batches of matrix products: c = alpha * a * b, all row-major. The 16-bit types sum in float32.

#include <cstdint>
#include <vector>

#include "math/base/dtype.h"
#include "math/base/flags.h"
#include "math/cpu/isa.h"
#include "math/dispatch/plan.h"

namespace plo::detail {

// a is [m, k], b [k, n] and c [m, n]; a transposed factor is stored the other way round.
struct GemmProblem {
  int64_t m, n, k;
  bool transpose_a = false, transpose_b = false;
  int64_t batch = 1;
  bool repeat_a = false, repeat_b = false;  // One matrix serves the whole batch.
  DType dtype = DType::kFloat32;
  double alpha = 1;
  Flags flags;

  PLO_HOST_DEVICE int64_t a_step() const { return repeat_a ? 0 : m * k; }
  PLO_HOST_DEVICE int64_t b_step() const { return repeat_b ? 0 : k * n; }
  PLO_HOST_DEVICE int64_t a_pitch() const { return transpose_a ? m : k; }
  PLO_HOST_DEVICE int64_t b_pitch() const { return transpose_b ? k : n; }
  int64_t c_size() const { return batch * m * n; }
};

struct GemmArgs {
  const void *a, *b;
  void* c;
  void* workspace;
  Stream stream;
};

using GemmPlan = FunctorPlan<GemmArgs>;
using GemmPlanner = std::function<PlanOr<GemmPlan>(const GemmProblem&)>;

// These need no alignment beyond an element's, but cuBLAS may sum in another order without it.
const std::vector<KernelRow<GemmPlanner>>& GemmKernels();

// The kernels in that table. Only the plain one takes empty matrices.
PlanOr<GemmPlan> PlanPlainGemm(const GemmProblem& problem, Device device);

namespace cpu {

PlanOr<GemmPlan> PlanGemm(const GemmProblem& problem, Isa isa);

}  // namespace cpu

namespace cublas {

PlanOr<GemmPlan> PlanGemm(const GemmProblem& problem);

}  // namespace cublas
}  // namespace plo::detail
