// Gives a kernel channels-last copies of x and y.

#include "math/conv/planners.h"
#include "math/copy/strided.h"
#include "math/dispatch/workspace_limit.h"

namespace plo::detail {
namespace {

void Transpose(const ConvProblem& p, int64_t rows, int64_t columns, const void* from, void* to) {
  const auto size = static_cast<int64_t>(SizeOf(p.dtype));
  CopyStrided({Device::kCPU, nullptr}, size, {p.batch, columns, rows},
              {rows * columns * size, size, columns * size}, from, to);
}

}  // namespace

PlanOr<ConvPlan> PlanChannelsLast(const ConvProblem& p, const ConvPlanner& planner) {
  if (p.residual || p.takes_pitch) return Decline("it fuses only channels-last");
  ConvProblem last = p;
  last.channels_last = true;
  PlanOr<ConvPlan> answer = planner(last);
  if (!answer.plan()) return answer;
  WorkspaceLayout layout;
  layout.Add(answer.plan()->workspace_size);
  const auto of_x = layout.Add(p.x_size() * SizeOf(p.dtype));
  const auto of_y = layout.Add(p.y_size() * SizeOf(p.dtype));
  if (layout.size() > WorkspaceLimit::Current()) return Decline("there is no room for copies");
  const auto run = [=, plan = answer.plan()](ConvArgs args) {
    void *const x = of_x.In(args.workspace), *const y = of_y.In(args.workspace);
    void* const result = args.result;
    if (p.pass != ConvPass::kInput)
      Transpose(p, p.x_channels(), p.x_plane(), std::exchange(args.x, x), x);
    if (p.pass != ConvPass::kOutput)
      Transpose(p, p.y_channels(), p.y_plane(), std::exchange(args.y, y), y);
    if (p.pass != ConvPass::kFilter) args.result = p.pass == ConvPass::kInput ? x : y;
    plan->run(args);
    if (p.pass == ConvPass::kInput) Transpose(p, p.x_plane(), p.x_channels(), x, result);
    if (p.pass == ConvPass::kOutput) Transpose(p, p.y_plane(), p.y_channels(), y, result);
  };
  return PlanOf<ConvArgs>(run, layout.size(), answer.plan()->form);
}

}  // namespace plo::detail
