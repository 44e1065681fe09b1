#pragma once

#include "math/pooling/kernels.h"
#include "math/pooling/select_gpu.h"

// All take both layouts. The tuned ones take float32, float16 and bfloat16, and marching and
// scattering float64 too. A planner declines only what its kernel cannot do; select_gpu.cc says
// which of those that can is best.
namespace plo::detail::cuda {

GpuInfo CurrentGpu();

// Large windows that overlap much: separable passes through shared memory.
PlanOr<ForwardPlan> PlanSlidingForward(const PoolingProblem& problem);
PlanOr<BackwardPlan> PlanSlidingBackward(const PoolingProblem& problem);

// Windows that are whole planes, channels-first: the tensor is read and written as one run.
PlanOr<ForwardPlan> PlanGlobalForward(const PoolingProblem& problem);
PlanOr<BackwardPlan> PlanGlobalBackward(const PoolingProblem& problem);

// Any window that fits a tile, in up to three dimensions: a pass along each axis, through shared
// memory.
PlanOr<ForwardPlan> PlanMarchingForward(const PoolingProblem& problem);
PlanOr<BackwardPlan> PlanMarchingBackward(const PoolingProblem& problem);

// Windows of any stride and dilation, and adaptive ones: a pass along H, then one along W.
PlanOr<ForwardPlan> PlanSeparableForward(const PoolingProblem& problem);
PlanOr<BackwardPlan> PlanSeparableBackward(const PoolingProblem& problem);

// The gradient of windows that overlap little: each adds to a tile in shared memory.
PlanOr<BackwardPlan> PlanScatteringBackward(const PoolingProblem& problem);

// Large windows that overlap little, as in global and adaptive pooling: threads share a window.
PlanOr<ForwardPlan> PlanSplitWindow(const PoolingProblem& problem);

// Small windows: a thread makes several rows of one column, in registers.
PlanOr<ForwardPlan> PlanDirectForward(const PoolingProblem& problem);
PlanOr<BackwardPlan> PlanDirectBackward(const PoolingProblem& problem);

// Maxima and averages in float64.
PlanOr<ForwardPlan> PlanDoublesForward(const PoolingProblem& problem);
PlanOr<BackwardPlan> PlanDoublesBackward(const PoolingProblem& problem);

// Those in float64 whose windows share many rows: a launch along W, then one along H and D.
PlanOr<ForwardPlan> PlanRowsFirst(const PoolingProblem& problem);

// Every case: a thread per element.
PlanOr<ForwardPlan> PlanGenericForward(const PoolingProblem& problem);
PlanOr<BackwardPlan> PlanGenericBackward(const PoolingProblem& problem);

}  // namespace plo::detail::cuda
