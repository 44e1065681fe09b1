// A depthwise convolution with several outputs to a channel is a plain one on a copy of x that
// repeats each channel so often.

#include "math/conv/planners.h"
#include "math/copy/strided.h"
#include "math/dispatch/workspace_limit.h"
#include "math/reduction/reduce.h"

namespace plo::detail {

PlanOr<ConvPlan> PlanRepeating(const ConvProblem& p, Device device, const ConvPlanner& depthwise) {
  if (p.inputs != 1 || p.outputs == 1 || p.groups == 1)
    return Decline("the groups do not each have one input and several outputs");
  const auto size = static_cast<int64_t>(SizeOf(p.dtype));
  if (p.pass == ConvPass::kInput && size == 2)
    return Decline("with several outputs to a channel it would round 16-bit sums twice");
  ConvProblem repeated = p;
  repeated.groups = p.y_channels();
  repeated.outputs = 1;
  const auto bytes = static_cast<size_t>(repeated.x_size() * size);
  if (bytes > WorkspaceLimit::Current()) return Decline("there is no room for a copy of x");
  PlanOr<ConvPlan> answer = depthwise(repeated);
  if (!answer.plan()) return answer;

  const int64_t inner = p.channels_last ? 1 : p.x_plane();
  const AxisView copies{p.x_size() / inner, p.outputs, inner};
  const Reduction sum(copies);
  WorkspaceLayout layout;
  layout.Add(std::max(answer.plan()->workspace_size, sum.WorkspaceSize(device, p.dtype)));
  const auto part = layout.Add(bytes);
  const auto run = [=, plan = answer.plan()](ConvArgs args) {
    const Target target{device, args.stream};
    void* const wide = part.In(args.workspace);
    if (p.pass == ConvPass::kInput) {
      void* const result = std::exchange(args.result, wide);
      plan->run(args);
      return Reduce(target, Fold::kSum, sum, p.dtype, wide, result, args.workspace);
    }
    CopyStrided(target, size, {copies.outer, copies.length, inner}, {inner * size, 0, size},
                std::exchange(args.x, wide), wide);
    plan->run(args);
  };
  return PlanOf<ConvArgs>(run, layout.size(), answer.plan()->form);
}

}  // namespace plo::detail
