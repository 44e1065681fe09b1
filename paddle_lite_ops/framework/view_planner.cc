// Spares the copies that only give a value another shape, or a place in a larger one.

#include <numeric>

#include "paddle_lite_ops/framework/execution_plan.h"

namespace plo::detail {

void ShareViews(ExecutionPlan& plan) {
  const auto root_of = [&](int value) {
    return plan.values[value].view_of < 0 ? value : plan.values[value].view_of;
  };
  std::vector<Step> kept;
  for (Step& step : plan.steps) {
    if (step.only_copies && step.reads.size() == 1 && step.writes.size() == 1) {
      const int root = root_of(step.reads[0]);
      Value &source = plan.values[root], &view = plan.values[step.writes[0]];
      if (view.home == Value::Home::kArena && !view.updated && !source.updated) {
        view.view_of = root;
        source.aligned = source.aligned || view.aligned;
        continue;
      }
    }
    // Whatever reads a view keeps its source alive, and waits for it.
    for (const int value : std::vector(step.reads)) {
      if (root_of(value) != value) step.reads.push_back(root_of(value));
    }
    kept.push_back(std::move(step));
  }
  plan.steps = std::move(kept);
}

void JoinInPlace(ExecutionPlan& plan) {
  std::vector<int> readings(plan.values.size());
  std::vector<Step*> writers(plan.values.size());
  for (Step& step : plan.steps) {
    for (const int value : step.reads) ++readings[value];
    for (const int value : step.writes) writers[value] = &step;
  }
  for (const Step& join : plan.steps) {
    const std::vector<int64_t>& widths = join.joined_widths;
    int64_t offset = 0;
    for (size_t i = 0; i < widths.size(); offset += widths[i++]) {
      Value& part = plan.values[join.reads[i]];
      Step* writer = writers[join.reads[i]];
      const bool is_private =
          part.home == Value::Home::kArena && !part.updated && readings[join.reads[i]] == 1;
      if (!is_private || writer == nullptr || writer->row_bytes != widths[i] || widths[i] == 0)
        continue;
      part.view_of = join.writes[0];
      part.at = offset;
      writer->bound.output_pitch = std::reduce(widths.begin(), widths.end());
      writer->writes.push_back(join.writes[0]);
    }
  }
}

}  // namespace plo::detail
