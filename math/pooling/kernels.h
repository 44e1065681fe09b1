#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "math/dispatch/plan.h"
#include "math/pooling/problem.h"

namespace plo::detail {

// What a plan uses. Its tensors need only their elements' alignment.
struct PoolingTraits {
  bool uses_offsets = false;  // Forward writes them; backward reads them.
  bool reads_x = false;       // Backward only.
  bool reads_out = false;     // Backward only.
};

template <typename Args>
using PoolingPlan = FunctorPlan<Args, PoolingTraits>;
using ForwardPlan = PoolingPlan<PoolingForwardArgs>;
using BackwardPlan = PoolingPlan<PoolingBackwardArgs>;

template <typename Plan>
using PoolingPlanner = std::function<PlanOr<Plan>(const PoolingProblem&)>;

// The plan of one of our own kernels, which all treat offsets alike and read the same inputs.
template <typename Plan, typename Run>
PlanOr<Plan> OwnPlan(const PoolingProblem& problem, Run run, size_t workspace_size = 0) {
  const bool lp = problem.type == PoolingType::kLp;
  const PoolingTraits traits{
      .uses_offsets = problem.offset_bytes != 0, .reads_x = lp, .reads_out = lp};
  return std::make_shared<Plan>(Plan{traits, std::move(run), workspace_size});
}

// The tuned kernels sum |x| or x^2; other powers are dominated by pow() and need scaling.
inline bool NeedsPow(const PoolingProblem& problem) {
  return problem.type == PoolingType::kLp && problem.norm_type != 1 && problem.norm_type != 2;
}

// The family's kernels in this build, on this processor.
const std::vector<KernelRow<PoolingPlanner<ForwardPlan>>>& PoolingForwardKernels();
const std::vector<KernelRow<PoolingPlanner<BackwardPlan>>>& PoolingBackwardKernels();

}  // namespace plo::detail
