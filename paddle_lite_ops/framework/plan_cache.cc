#include "paddle_lite_ops/framework/plan_cache.h"

#include <list>
#include <mutex>
#include <unordered_map>

#include "math/cpu/threads.h"
#include "paddle_lite_ops/framework/kernel_override.h"
#include "paddle_lite_ops/framework/registry.h"
#include "paddle_lite_ops/platform/fork.h"

namespace plo::detail {
namespace {

constexpr size_t kMaxPlans = 1024;
constexpr size_t kMaxSteps = 65536;

struct Cache {
  using Entry = std::pair<std::string, std::shared_ptr<const ExecutionPlan>>;

  Cache() { GuardAgainstFork(mutex); }

  std::mutex mutex;
  std::list<Entry> entries;  // The most recently used first.
  std::unordered_map<std::string_view, std::list<Entry>::iterator> index;
  size_t steps = 0;
};

// Never destroyed: plans may hold resources of libraries that are gone by then.
Cache& cache = *new Cache;

}  // namespace

PlanKey::PlanKey(Place place, Flags flags) {
  bytes_.reserve(256);
  Add(place.device);
  Add(place.index);
  Add(flags.allow_tf32);
  Add(flags.autotune);
  Add(Registry::Current()->generation());
  Add(GetNumThreads());
  Add(KernelOverrides().size());
  for (const KernelOverride& request : KernelOverrides()) {
    Add(request.kernel);
    Add(request.op);
  }
}

void PlanKey::Add(const std::string& text) {
  Add(text.size());
  bytes_.append(text);
}

void PlanKey::Add(const TensorInfo& info) {
  Add(info.shape());
  Add(info.dtype());
  Add(info.order());
}

void PlanKey::Add(const AttributeMap& attrs) {
  Add(attrs.size());
  for (const auto& [name, value] : attrs) {
    Add(name);
    Add(value.index());
    std::visit([this](const auto& held) { Add(held); }, value);
  }
}

std::shared_ptr<const ExecutionPlan> FindOrMakePlan(const PlanKey& key,
                                                    const std::function<ExecutionPlan()>& make) {
  std::unique_lock lock(cache.mutex);
  if (const auto found = cache.index.find(key.bytes()); found != cache.index.end()) {
    cache.entries.splice(cache.entries.begin(), cache.entries, found->second);
    return found->second->second;
  }
  lock.unlock();
  auto plan = std::make_shared<const ExecutionPlan>(make());
  lock.lock();
  if (cache.index.contains(key.bytes())) return plan;
  cache.entries.emplace_front(key.bytes(), plan);
  cache.index.emplace(cache.entries.front().first, cache.entries.begin());
  cache.steps += plan->steps.size();
  while (cache.entries.size() > kMaxPlans ||
         (cache.steps > kMaxSteps && cache.entries.size() > 4)) {
    cache.steps -= cache.entries.back().second->steps.size();
    cache.index.erase(cache.entries.back().first);
    cache.entries.pop_back();
  }
  return plan;
}

void ReplacePlan(const PlanKey& key, std::shared_ptr<const ExecutionPlan> plan) {
  const std::scoped_lock lock(cache.mutex);
  const auto found = cache.index.find(key.bytes());
  if (found == cache.index.end()) return;
  cache.steps += plan->steps.size() - found->second->second->steps.size();
  found->second->second.swap(plan);
}

void ClearPlanCache() {
  const std::scoped_lock lock(cache.mutex);
  cache.index.clear();
  cache.entries.clear();
  cache.steps = 0;
}

size_t CachedPlanCount() {
  const std::scoped_lock lock(cache.mutex);
  return cache.entries.size();
}

}  // namespace plo::detail
