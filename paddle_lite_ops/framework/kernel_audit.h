#pragma once

// Runs a kernel in memory that shows its faults.

#include <functional>
#include <optional>
#include <string>

#include "paddle_lite_ops/framework/execution_plan.h"
#include "paddle_lite_ops/platform/context.h"

namespace plo::detail {

// Runs the step several times on copies of its tensors, each between guard bands, with all else
// poisoned in two ways. Describes the first breach of the kernel protocol. The run's own memory is
// only read.
std::optional<std::string> AuditKernel(const ExecutionPlan& plan, const Step& step,
                                       const std::vector<void*>& addresses,
                                       const RunContext& context);

// Has this thread's audits say what they are about to try, so that a crash can be placed.
void SetAuditObserver(std::function<void(const std::string&)> observer);

}  // namespace plo::detail
