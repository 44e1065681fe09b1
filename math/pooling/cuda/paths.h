#pragma once

#include "math/pooling/kernels.h"

// All take both layouts. The tuned ones take float32, float16 and bfloat16.
namespace plo::detail::cuda {

// Large windows that overlap much: separable passes through shared memory.
PlanOr<ForwardPlan> PlanSlidingForward(const PoolingProblem& problem);
PlanOr<BackwardPlan> PlanSlidingBackward(const PoolingProblem& problem);

// Windows that are whole planes, channels-first: the tensor is read and written as one run.
PlanOr<ForwardPlan> PlanGlobalForward(const PoolingProblem& problem);
PlanOr<BackwardPlan> PlanGlobalBackward(const PoolingProblem& problem);

// Windows of any stride and dilation, and adaptive ones: a pass along H, then one along W.
PlanOr<ForwardPlan> PlanSeparableForward(const PoolingProblem& problem);
PlanOr<BackwardPlan> PlanSeparableBackward(const PoolingProblem& problem);

// Large windows that overlap little, as in global and adaptive pooling: threads share a window.
PlanOr<ForwardPlan> PlanReduceForward(const PoolingProblem& problem);

// Small windows: a thread makes several rows of one column, in registers.
PlanOr<ForwardPlan> PlanStripForward(const PoolingProblem& problem);
PlanOr<BackwardPlan> PlanStripBackward(const PoolingProblem& problem);
// Whether they have code for just this window, which no other kernel then beats.
bool StripForwardUnrolls(const PoolingProblem& problem);
bool StripBackwardUnrolls(const PoolingProblem& problem);

// Every case: a thread per element.
PlanOr<ForwardPlan> PlanGenericForward(const PoolingProblem& problem);
PlanOr<BackwardPlan> PlanGenericBackward(const PoolingProblem& problem);

}  // namespace plo::detail::cuda
