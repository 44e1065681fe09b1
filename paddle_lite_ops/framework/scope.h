#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "paddle_lite_ops/framework/tensor.h"

namespace plo {

// The values of persistent variables, by name. A run moves those that it uses to its place.
class Scope {
 public:
  std::optional<Tensor> Find(const std::string& name) const {
    const std::scoped_lock lock(mutex_);
    const auto found = values_.find(name);
    return found == values_.end() ? std::nullopt : std::optional(found->second);
  }

  // Shares the tensor, which in-place ops will change.
  void Set(const std::string& name, Tensor value) {
    // The old value dies outside the lock, as its owner's deleter may take locks of its own.
    const std::scoped_lock lock(mutex_);
    const auto [entry, added] = values_.try_emplace(name, value);
    if (!added) std::swap(entry->second, value);
  }

  bool Erase(const std::string& name) {
    decltype(values_)::node_type removed;
    const std::scoped_lock lock(mutex_);
    removed = values_.extract(name);
    return !removed.empty();
  }

  std::vector<std::string> Names() const {
    const std::scoped_lock lock(mutex_);
    std::vector<std::string> names;
    names.reserve(values_.size());
    for (const auto& entry : values_) names.push_back(entry.first);
    return names;
  }

 private:
  mutable std::mutex mutex_;
  std::map<std::string, Tensor> values_;
};

}  // namespace plo
