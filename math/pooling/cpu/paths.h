#pragma once

// The vector kernels. A planner declines only what its kernel cannot do; select.cc says which of
// those that can is best. No choice depends on the threads, as the paths sum in different orders.

#include <optional>
#include <span>

#include "math/cpu/isa.h"
#include "math/pooling/kernels.h"

namespace plo::detail::cpu {

using ForwardPlanner = PlanOr<ForwardPlan>(const PoolingProblem&, Isa);
using BackwardPlanner = PlanOr<BackwardPlan>(const PoolingProblem&, Isa);

// Every dtype and layout, within 32-bit coordinates.
ForwardPlanner PlanGeneralForward;
BackwardPlanner PlanGeneralBackward;

// Maxima and averages of every floating-point dtype.
ForwardPlanner PlanLinesForward;
BackwardPlanner PlanLinesBackward;

// The rest take maxima and averages of float32 and the 16-bit types.
ForwardPlanner PlanGlobalForward, PlanFlatForward, PlanDisjointForward, PlanSlidingForward,
    PlanNhwcForward, PlanTransposedForward, PlanNchwForward;
BackwardPlanner PlanGlobalBackward, PlanFlatBackward, PlanDisjointBackward, PlanNchwBackward,
    PlanNhwcBackward, PlanTransposedBackward;

template <typename Plan>
struct Path {
  const char* name;
  PlanOr<Plan> (*plan)(const PoolingProblem&, Isa);
  // Why a later path is faster for the problem, or null.
  const char* (*objection)(const PoolingProblem&, Isa);
};

// In the order in which they are asked.
std::span<const Path<ForwardPlan>> PathsOf(const ForwardPlan* /*pass*/);
std::span<const Path<BackwardPlan>> PathsOf(const BackwardPlan* /*pass*/);

inline int64_t LanesOf(Isa isa) { return VectorBytes(isa) / 4; }

std::optional<Decline> CheckLimits(const PoolingProblem& p);
bool FitsStrips(const PoolingProblem& p);

}  // namespace plo::detail::cpu
