#include "paddle_lite_ops/framework/scope.h"

namespace plo {

std::optional<Tensor> Scope::Find(const std::string& name) const {
  const std::scoped_lock lock(mutex_);
  const auto found = values_.find(name);
  return found == values_.end() ? std::nullopt : std::optional(found->second);
}

std::vector<std::string> Scope::Names() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> names;
  names.reserve(values_.size());
  for (const auto& entry : values_) names.push_back(entry.first);
  return names;
}

Scope::Values Scope::Snapshot(const std::optional<std::vector<std::string>>& names) const {
  const detail::Turns::Turn turn(turns_, false);
  Values copies;
  for (const std::string& name : names ? *names : Names()) {
    if (const std::optional<Tensor> value = Find(name)) copies.emplace(name, value->CopyTo({}));
  }
  return copies;
}

void Scope::Set(const std::string& name, Tensor value) {
  const detail::Turns::Turn turn(turns_, true);
  Put(name, std::move(value));
}

void Scope::SetAll(const Values& values) {
  const detail::Turns::Turn turn(turns_, true);
  for (const auto& [name, value] : values) Put(name, value);
}

bool Scope::Erase(const std::string& name) {
  const detail::Turns::Turn turn(turns_, true);
  Values::node_type removed;
  const std::scoped_lock lock(mutex_);
  removed = values_.extract(name);
  return !removed.empty();
}

void Scope::Put(const std::string& name, Tensor value) {
  // The old value dies outside the lock, as its owner's deleter may take locks of its own.
  const std::scoped_lock lock(mutex_);
  const auto [entry, added] = values_.try_emplace(name, value);
  if (!added) std::swap(entry->second, value);
}

}  // namespace plo
