#pragma once

// The kernels behind ConvKernels(). Only those that say so meet an empty tensor, a bias or
// anything else that is fused.

#include "math/conv/conv.h"
#include "math/cpu/isa.h"

namespace plo::detail {

// Every case, an element at a time, on either device.
PlanOr<ConvPlan> PlanPlainConv(const ConvProblem& problem, Device device);

// For an algorithm that also multiplies elements which a result does not depend on, and so spreads
// an infinity or a NaN: follows its plan by computing again, by the definition, what is not finite.
PlanOr<ConvPlan> WithNonFiniteMended(const ConvProblem& problem, Device device,
                                     const PlanOr<ConvPlan>& answer);

// Groups of one input and several outputs, by a depthwise kernel.
PlanOr<ConvPlan> PlanRepeating(const ConvProblem& problem, Device device,
                               const ConvPlanner& depthwise);

// A channels-first problem on the CPU, by a kernel for channels-last that is given copies.
PlanOr<ConvPlan> PlanChannelsLast(const ConvProblem& problem, const ConvPlanner& planner);

namespace cpu {

// One input and one output per group, in float32 and the 16-bit types. Takes a bias and bounds when
// it computes y.
PlanOr<ConvPlan> PlanDepthwiseConv(const ConvProblem& problem, Isa isa);

// y, in float32 and channels-last, from a filter that is kept. It takes all that is fused.
PlanOr<ConvPlan> PlanPackedConv(const ConvProblem& problem, Isa isa);

// Dense 3x3 windows at stride 1, in float32. It takes all that is fused, but for a gate.
PlanOr<ConvPlan> PlanWinogradConv(const ConvProblem& problem, Isa isa);
// Why the direct kernels would be faster, or null.
const char* ObjectToWinograd(const ConvProblem& problem);

// Every case: windows gathered in bounded tiles, then matrix products.
PlanOr<ConvPlan> PlanGemmConv(const ConvProblem& problem, Isa isa);

}  // namespace cpu

namespace cuda {

// One input and one output per group, in float32 and the 16-bit types.
PlanOr<ConvPlan> PlanDepthwiseConv(const ConvProblem& problem);

// y of a dense layer, in float32 and channels-first, from a filter that is kept. It takes all that
// is fused, but for a gate.
PlanOr<ConvPlan> PlanTiledConv(const ConvProblem& problem);

}  // namespace cuda

namespace cudnn {

PlanOr<ConvPlan> PlanConv(const ConvProblem& problem);

}  // namespace cudnn

namespace onednn {

// Takes a bias when it computes y.
PlanOr<ConvPlan> PlanConv(const ConvProblem& problem);

}  // namespace onednn
}  // namespace plo::detail
