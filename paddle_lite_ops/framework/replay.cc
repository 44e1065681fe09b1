#include "paddle_lite_ops/framework/replay.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <set>

#include "math/base/deferred_error.h"
#include "paddle_lite_ops/framework/plugin_kernel.h"

namespace plo::detail {
namespace {

using Home = Value::Home;

// A graph's launch costs the host about as much as three kernels'.
constexpr size_t kFewestSteps = 4;
constexpr size_t kKeptKeys = 16;
constexpr int kRunsThatPay = 16, kLongestWait = 1024;

std::atomic<RunAlone> run_alone = +[](const std::function<void()>& work) { work(); };

bool IsEnabled() {
  const char* setting = std::getenv("PLO_CUDA_GRAPHS");
  return setting == nullptr || std::string_view(setting) != "0";
}

bool Moves(const ExecutionPlan& plan, int index) {
  const Value& value = plan.values[index];
  if (value.view_of >= 0) return Moves(plan, value.view_of);
  return value.home == Home::kFeed || value.home == Home::kResult;
}

// A plugin's kernel may do anything on the host, and a replay would leave that out.
bool CanReplay(const ExecutionPlan& plan, const Step& step) {
  const auto moves = [&](int value) { return Moves(plan, value); };
  return !step.needs_seeds_advanced && !(step.kernel && IsPluginKernel(*step.kernel)) &&
         std::ranges::none_of(step.reads, moves) && std::ranges::none_of(step.writes, moves);
}

}  // namespace

std::shared_ptr<Replays> Replays::Of(const ExecutionPlan& plan) {
  if (plan.is_startup || !IsEnabled()) return nullptr;
  auto replays = std::make_shared<Replays>();
  std::set<size_t> held;
  for (size_t begin = 0, end = 0; begin < plan.steps.size(); begin = ++end) {
    while (end < plan.steps.size() && CanReplay(plan, plan.steps[end])) ++end;
    if (end - begin < kFewestSteps) continue;
    replays->stretches_.push_back({begin, end});
    for (size_t i = begin; i < end; ++i) {
      held.insert(plan.steps[i].reads.begin(), plan.steps[i].reads.end());
      held.insert(plan.steps[i].writes.begin(), plan.steps[i].writes.end());
    }
  }
  replays->held_values_.assign(held.begin(), held.end());
  return replays->stretches_.empty() ? nullptr : replays;
}

Replays::Seen& Replays::Recall(const Key& key) {
  const auto found = std::ranges::find(seen_, key, &Seen::key);
  if (found != seen_.end()) {
    seen_.splice(seen_.begin(), seen_, found);
    return seen_.front();
  }
  if (seen_.size() == kKeptKeys) {
    // Addresses that keep drifting must not cost a capture every few runs.
    if (seen_.back().captured && seen_.back().runs < kRunsThatPay)
      runs_before_capture_ = std::min(2 * runs_before_capture_, kLongestWait);
    seen_.pop_back();
  }
  return seen_.emplace_front(Seen{key});
}

std::shared_ptr<const Replays::Stretches> Replays::Capture(const TakeStep& take) const {
  Stretches captured = stretches_;
  try {
    run_alone.load()([&] {
      for (Stretch& stretch : captured) {
        stretch.graph = CaptureGraph([&](Stream stream) {
          for (size_t step = stretch.begin; step < stretch.end; ++step) take(step, stream);
        });
      }
    });
  } catch (const Error&) {
    // Nothing has run yet. If a step itself is at fault, it says so when it is launched.
    return nullptr;
  }
  if (!std::ranges::all_of(captured, [](const Stretch& each) { return each.graph != nullptr; }))
    return nullptr;
  return std::make_shared<const Stretches>(std::move(captured));
}

std::shared_ptr<const Replays::Stretches> Replays::For(const std::vector<void*>& addresses,
                                                       const void* arena, const TakeStep& take) {
  // Kernels also hold the address at which they note an error.
  Key key = {arena, const_cast<const int64_t*>(DeferredRecord(Deferred{}))};
  key.reserve(key.size() + held_values_.size());
  for (const size_t value : held_values_) key.push_back(addresses[value]);

  std::unique_lock lock(mutex_);
  Seen& seen = Recall(key);
  if (seen.captured && seen.runs == kRunsThatPay) runs_before_capture_ = kShortestWait;
  if (++seen.runs < runs_before_capture_ || seen.captured) return seen.captured;
  seen.runs = 0;
  // Another thread may be waiting for this lock while it keeps `run_alone` waiting.
  lock.unlock();
  std::shared_ptr<const Stretches> captured = Capture(take);
  lock.lock();
  if (!captured) runs_before_capture_ = std::min(2 * runs_before_capture_, kLongestWait);
  return Recall(key).captured = std::move(captured);
}

std::shared_ptr<void> AllocateSteadily(const RunContext& context, size_t bytes) {
  constexpr size_t kAlignment = size_t{1} << 20;
  std::shared_ptr<void> memory = context.Allocate(bytes + kAlignment);
  const size_t skipped = -reinterpret_cast<uintptr_t>(memory.get()) % kAlignment;
  return {memory, static_cast<std::byte*>(memory.get()) + skipped};
}

void SetRunAlone(RunAlone function) { run_alone = function; }

int64_t& ReplayedSteps() {
  thread_local int64_t steps = 0;
  return steps;
}

}  // namespace plo::detail
