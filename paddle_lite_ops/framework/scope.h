#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "paddle_lite_ops/framework/tensor.h"
#include "paddle_lite_ops/framework/turns.h"

namespace plo {
namespace detail {

class StagedRun;
class Walk;

}  // namespace detail

// The scope's count of the runs that could draw random numbers: one int64, and 0 if absent.
inline constexpr const char* kRandomStep = "@random_step";

// The values of persistent variables, by name. A run moves those that it uses to its place. Runs
// that only read go on side by side; one that writes has the scope to itself.
class Scope {
 public:
  using Values = std::map<std::string, Tensor>;

  // These two do not wait for a run. The tensor is shared, and in-place ops will change it.
  std::optional<Tensor> Find(const std::string& name) const;
  std::vector<std::string> Names() const;

  // The rest come before or after each run, never within one.

  // Copies on the host of the values with these names, or of all. Absent ones are left out.
  Values Snapshot(const std::optional<std::vector<std::string>>& names = {}) const;

  // They share the tensors.
  void Set(const std::string& name, Tensor value);
  void SetAll(const Values& values);

  bool Erase(const std::string& name);

 private:
  friend class detail::StagedRun;
  friend class detail::Walk;

  // For whoever has a turn.
  void Put(const std::string& name, Tensor value);

  mutable detail::Turns turns_;
  mutable std::mutex mutex_;  // Of the map alone.
  Values values_;
};

}  // namespace plo
