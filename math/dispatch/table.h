#pragma once

// Builds a family's table of kernels.

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "math/cpu/isa.h"
#include "math/dispatch/selection.h"

namespace plo::detail {

template <typename Problem, typename Plan>
class TableBuilder {
 public:
  using Planner = std::function<PlanOr<Plan>(const Problem&)>;

  // After those added so far. If `plan` takes cases that a later kernel does better,
  // `plan_if_best` declines those too.
  void Add(std::string name, Device device, Planner plan, Planner plan_if_best = nullptr) {
    const int priority = -static_cast<int>(rows_.size());
    rows_.push_back({std::move(name), device, priority, std::move(plan), std::move(plan_if_best)});
  }

  // A row for each instruction set, the widest first, with the planner that planner_for(isa) gives.
  template <typename F>
  void AddEachIsa(const char* name, const F& planner_for, size_t first = 0) {
    for (size_t i = first; i < cpu::UsableIsas().size(); ++i) {
      const cpu::Isa isa = cpu::UsableIsas()[i];
      Add(Format("{}_{}", name, cpu::NameOf(isa)), Device::kCPU, planner_for(isa));
    }
  }

  // The kernel that takes every case.
  void AddLastResort(Device device, Planner plan) {
    rows_.push_back(
        {device == Device::kCPU ? "reference" : "generic", device, kLastResort, std::move(plan)});
  }

  void AddByNameOnly(std::string name, Device device, Planner plan) {
    rows_.push_back({std::move(name), device, kByNameOnly, std::move(plan)});
  }

  std::vector<KernelRow<Planner>> Finish() { return std::move(rows_); }

 private:
  std::vector<KernelRow<Planner>> rows_;
};

}  // namespace plo::detail
