#pragma once

// What the framework does around a kernel from a library of ops, which no test of ours has held to
// the kernel protocol.

#include "paddle_lite_ops/framework/kernel.h"

namespace plo::detail {

// Has the planner's plans zero their outputs before a run, unless they call WritesEveryElement, and
// throw if the check, when there is one, fails after it.
KernelPlanner GuardPluginKernel(KernelPlanner planner, LaunchCheck check);

bool IsPluginKernel(const KernelPlan& plan);

// Runs any plan on its outputs as they are, so that an element that it leaves alone shows.
void RunWithoutZeroing(const KernelPlan& plan, const KernelContext& context);

}  // namespace plo::detail
