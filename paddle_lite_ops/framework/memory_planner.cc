#include <algorithm>
#include <map>

#include "paddle_lite_ops/framework/execution_plan.h"

namespace plo::detail {
namespace {

using Home = Value::Home;

// Hands out offsets into memory that does not exist yet.
class Arena {
 public:
  size_t size() const { return size_; }

  // Where that many bytes would go: the tightest gap, else the end.
  size_t Find(size_t bytes) const {
    auto best = gaps_.end();
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
      if (gap->second >= bytes && (best == gaps_.end() || gap->second < best->second)) best = gap;
    }
    if (best != gaps_.end()) return best->first;
    if (std::max(size_, bytes) > size_t{1} << 62) {
      throw Error(ErrorKind::kMemory, "the run needs over 2^62 bytes");
    }
    const bool ends_free =
        !gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_;
    return ends_free ? gaps_.rbegin()->first : size_;
  }

  size_t Take(size_t bytes) {
    bytes = Padded(bytes);
    const size_t at = Find(bytes);
    if (const auto gap = gaps_.extract(at); gap && gap.mapped() > bytes) {
      gaps_[at + bytes] = gap.mapped() - bytes;
    }
    size_ = std::max(size_, at + bytes);
    return at;
  }

  void Give(size_t at, size_t bytes) {
    auto gap = gaps_.emplace(at, Padded(bytes)).first;
    if (gap != gaps_.begin())
      gap = JoinNext(std::prev(gap)) ? std::prev(gaps_.upper_bound(at)) : gap;
    JoinNext(gap);
  }

 private:
  using Gaps = std::map<size_t, size_t>;

  static size_t Padded(size_t bytes) { return (std::max<size_t>(bytes, 1) + 255) / 256 * 256; }

  bool JoinNext(Gaps::iterator gap) {
    const auto next = std::next(gap);
    if (next == gaps_.end() || gap->first + gap->second != next->first) return false;
    gap->second += next->second;
    gaps_.erase(next);
    return true;
  }

  Gaps gaps_;  // Offset to length.
  size_t size_ = 0;
};

}  // namespace

void DropUnreadSteps(ExecutionPlan& plan) {
  std::vector<bool> read(plan.values.size());
  std::vector<Step> kept;
  for (size_t i = plan.steps.size(); i-- > 0;) {
    Step& step = plan.steps[i];
    const auto matters = [&](int value) {
      return read[value] || plan.values[value].home != Home::kArena;
    };
    if (std::ranges::none_of(step.writes, matters)) continue;
    for (const int value : step.reads) read[value] = true;
    kept.push_back(std::move(step));
  }
  std::ranges::reverse(kept);
  plan.steps = std::move(kept);
}

void AssignMemory(ExecutionPlan& plan) {
  std::vector<const Step*> last_use(plan.values.size());
  for (const Step& step : plan.steps) {
    for (const int value : step.reads) last_use[value] = &step;
    for (const int value : step.writes) last_use[value] = &step;
  }
  for (size_t i = 0; i < last_use.size(); ++i) {
    if (last_use[i] == nullptr && std::cmp_not_equal(i, plan.random_step))
      plan.values[i].home = Home::kUnused;
  }

  Arena arena;
  std::vector<bool> held(plan.values.size());
  for (Step& step : plan.steps) {
    for (const int index : step.writes) {
      Value& value = plan.values[index];
      if (value.home != Home::kArena || value.view_of >= 0 || held[index]) continue;
      value.at = arena.Take(value.info.bytes());
      held[index] = true;
    }
    if (step.workspace_size != 0) {
      step.workspace_at = arena.Find(step.workspace_size);
      plan.arena_size = std::max(plan.arena_size, step.workspace_at + step.workspace_size);
    }
    for (const auto* list : {&step.reads, &step.writes}) {
      for (const int index : *list) {
        if (!held[index] || last_use[index] != &step) continue;
        arena.Give(plan.values[index].at, plan.values[index].info.bytes());
        held[index] = false;
      }
    }
  }
  plan.activation_size = arena.size();
  plan.arena_size = std::max(plan.arena_size, arena.size());
}

}  // namespace plo::detail
