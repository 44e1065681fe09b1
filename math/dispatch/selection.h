#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "math/base/device.h"
#include "math/base/error.h"

namespace plo {

// A kernel's answer to a case that it does not take.
struct Decline {
  template <typename... Args>
  explicit Decline(std::string_view pattern, const Args&... args)
      : reason(detail::Format(pattern, args...)) {}

  std::string reason;
};

// What a kernel answers to a case: a plan, or the reason why not.
template <typename Plan>
class PlanOr {
 public:
  PlanOr(Decline decline) : reason_(std::move(decline.reason)) {}
  template <typename Derived>
  PlanOr(std::shared_ptr<Derived> plan) : plan_(std::move(plan)) {}

  const std::shared_ptr<const Plan>& plan() const { return plan_; }
  const std::string& reason() const { return reason_; }

 private:
  std::shared_ptr<const Plan> plan_;
  std::string reason_;
};

namespace detail {

// The priority of `reference` and `generic`, which accept everything.
inline constexpr int kLastResort = -1000;
// Behind those, a kernel runs only when it is forced.
inline constexpr int kByNameOnly = kLastResort - 1;

// A row of a kernel table. Tables are sorted by falling priority.
template <typename Planner>
struct KernelRow {
  std::string name;
  Device device;
  int priority;
  Planner plan;  // It declines only what the kernel cannot do.
  // If set, this is asked unless the kernel is forced. It also declines what others do better.
  Planner plan_if_best;

  const Planner& PlannerFor(bool is_forced) const {
    return is_forced || !plan_if_best ? plan : plan_if_best;
  }
};

// Keeps the answers of the kernels that were asked, for PLO_VERBOSE and for the error.
class SelectionLog {
 public:
  SelectionLog(std::string_view subject, Device device, std::string_view forced)
      : subject_(subject), device_(device), forced_(forced) {}

  void Declined(const std::string& kernel, const std::string& reason);
  void Chose(const std::string& kernel) const;
  [[noreturn]] void Fail(const std::vector<std::string>& kernels) const;

 private:
  std::string_view subject_;
  Device device_;
  std::string_view forced_;
  std::vector<std::string> reasons_;
};

// Asks the device's kernels in order, or only the one named `forced`, and returns the first plan
// with its kernel's name.
template <typename Planner, typename Request>
auto SelectKernel(std::string_view subject, const std::vector<KernelRow<Planner>>& table,
                  Device device, std::string_view forced, const Request& request) {
  SelectionLog log(subject, device, forced);
  for (const auto& row : table) {
    if (row.device != device || (!forced.empty() && row.name != forced)) continue;
    const auto answer = row.PlannerFor(!forced.empty())(request);
    if (answer.plan()) {
      log.Chose(row.name);
      return std::pair(answer.plan(), row.name);
    }
    log.Declined(row.name, answer.reason());
  }
  std::vector<std::string> kernels;
  kernels.reserve(table.size());
  for (const auto& row : table) kernels.push_back(Format("{} ({})", row.name, row.device));
  log.Fail(kernels);
}

}  // namespace detail
}  // namespace plo
