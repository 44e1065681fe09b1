// A run changes its scope wholly or not at all. An optimizer's updates cannot fail, so they go last
// and need no copy. Whatever is updated before those, such as running statistics, gets a draft.

#include <algorithm>

#include "math/base/deferred_error.h"
#include "paddle_lite_ops/framework/execution_plan.h"

namespace plo::detail {

void PutUpdatesLast(ExecutionPlan& plan) {
  std::vector<bool> read_late(plan.values.size()), written_late(plan.values.size());
  std::vector<Step> early, late;
  for (Step& step : plan.steps) {
    const auto must_be_late = [&](int value) {
      const bool is_safe_update = !step.can_fail && plan.values[value].home == Value::Home::kScope;
      return is_safe_update || read_late[value] || written_late[value];
    };
    const bool is_late = std::ranges::any_of(step.writes, must_be_late) ||
                         std::ranges::any_of(step.reads, [&](int v) { return written_late[v]; });
    if (is_late) {
      for (const int value : step.reads) read_late[value] = true;
      for (const int value : step.writes) written_late[value] = true;
    }
    (is_late ? late : early).push_back(std::move(step));
  }
  const auto safe_end = std::ranges::find_if(late.rbegin(), late.rend(), &Step::can_fail).base();
  plan.final_steps = early.size() + (safe_end - late.begin());
  std::ranges::move(late, std::back_inserter(early));
  plan.steps = std::move(early);
}

void PlanDrafts(ExecutionPlan& plan, Place place) {
  const auto reserve = [&](size_t bytes) {
    const auto at = static_cast<size_t>(RoundUp(static_cast<int64_t>(plan.arena_size), 256));
    plan.arena_size = at + std::max<size_t>(bytes, 1);
    return at;
  };
  for (size_t i = 0; i < plan.final_steps; ++i) {
    for (const int index : plan.steps[i].writes) {
      Value& value = plan.values[index];
      if (value.home == Value::Home::kScope && !value.draft_at)
        value.draft_at = reserve(value.info.bytes());
    }
  }
  for (const Value& value : plan.values) {
    const bool is_read = value.home == Value::Home::kScope;
    const bool is_made = value.home == Value::Home::kResult && !value.name.empty();
    plan.uses_scope |= is_read || is_made;
    plan.writes_scope |= is_made || (is_read && value.updated);
  }
  plan.writes_scope |= plan.is_startup;
  plan.uses_scope |= plan.is_startup;
  if (plan.writes_scope && !plan.is_startup && place.is_cuda())
    plan.flag_at = reserve(sizeof(DeferredCells));
}

}  // namespace plo::detail
