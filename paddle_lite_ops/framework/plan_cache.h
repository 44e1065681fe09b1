#pragma once

#include <functional>
#include <memory>
#include <string>
#include <type_traits>

#include "paddle_lite_ops/framework/execution_plan.h"

namespace plo::detail {

// All that shaped a plan, as bytes. It starts with what holds for every plan: the place, the flags,
// the registry's generation, the thread count and this thread's forced kernels.
class PlanKey {
 public:
  PlanKey(Place place, Flags flags);

  template <typename T>
    requires std::is_scalar_v<T>
  void Add(T value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof(T));
  }

  template <typename T>
  void Add(const std::vector<T>& list) {
    Add(list.size());
    for (const T& element : list) Add(element);
  }

  void Add(Var var) { Add(var.id); }
  void Add(const std::string& text);
  void Add(const TensorInfo& info);
  void Add(const AttributeMap& attrs);

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

// The process-wide cache, bounded by the steps that it holds; the least recently used go first.
std::shared_ptr<const ExecutionPlan> FindOrMakePlan(const PlanKey& key,
                                                    const std::function<ExecutionPlan()>& make);
// Does nothing if the key has no plan.
void ReplacePlan(const PlanKey& key, std::shared_ptr<const ExecutionPlan> plan);
void ClearPlanCache();
size_t CachedPlanCount();

}  // namespace plo::detail
