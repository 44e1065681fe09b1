#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "paddle_lite_ops/framework/execution_plan.h"
#include "paddle_lite_ops/framework/executor.h"

namespace plo::detail {

// The plan that Executor::Run would take, from the same cache.
std::shared_ptr<const ExecutionPlan> PlanOfRun(const Program& program, const Feeds& feeds,
                                               const std::vector<Var>& fetches, Place place);
// Whether this thread's runs are to be recorded, which only a Walk does.
bool HasTrace();

// A plan that is one kernel, on memory that the caller brings, aligns to 16 bytes and orders. A
// Walk's bookkeeping takes longer than a launch.
class BareKernel {
 public:
  enum class Writes : uint8_t {
    kNewMemory,
    kUpdates,    // An output that updates an input goes into that feed's memory.
    kFirstFeed,  // So does the first fetch, if it has the same layout. The kernel must allow that.
  };

  static std::optional<BareKernel> Of(const std::shared_ptr<const ExecutionPlan>& plan,
                                      size_t feeds, Writes writes);

  // Null once the cache has let it go.
  std::shared_ptr<const ExecutionPlan> plan() const { return plan_.lock(); }
  bool IsInPlace(size_t fetch) const { return in_place_[fetch]; }

  // `memory` has an address for each feed, each fetch that is not in place, and the arena if any.
  void Run(const std::shared_ptr<const ExecutionPlan>& plan, std::span<void* const> memory,
           Place place, Stream stream) const;

 private:
  struct Address {
    int memory = -1;  // None for a value that is not used.
    size_t offset = 0;
  };

  std::weak_ptr<const ExecutionPlan> plan_;
  std::vector<Address> addresses_;  // By value.
  std::vector<bool> in_place_;
};

}  // namespace plo::detail
