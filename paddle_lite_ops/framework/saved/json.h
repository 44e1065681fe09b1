#pragma once

// What a JSON parser gives. Python's and nlohmann's both fill it, so one reader serves both.

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "math/base/error.h"

namespace plo::detail {

struct Json {
  using List = std::vector<Json>;
  using Object = std::map<std::string, Json, std::less<>>;

  // For a parser that opens a container within so many. It bounds every recursion over a value;
  // saved programs need 6 levels.
  static void RequireDepth(size_t depth) {
    if (depth >= 32) throw Error(ErrorKind::kType, "it is nested too deeply");
  }

  template <typename T>
  const T* If() const {
    return std::get_if<T>(&value);
  }
  bool is_null() const { return If<std::monostate>() != nullptr; }

  // These throw a TypeError. `what` is for its message.
  template <typename T>
  const T& As(std::string_view what) const {
    if (If<T>() == nullptr) throw Error(ErrorKind::kType, "'{}' has the wrong type", what);
    return *If<T>();
  }

  template <typename T>
  std::vector<T> AsListOf(std::string_view what) const {
    std::vector<T> entries;
    for (const Json& entry : As<List>(what)) entries.push_back(entry.As<T>(what));
    return entries;
  }

  const Json* Find(std::string_view key) const {
    const auto& object = As<Object>(Format("what holds {}", key));
    const auto found = object.find(key);
    return found == object.end() ? nullptr : &found->second;
  }

  const Json& At(std::string_view key) const {
    const Json* found = Find(key);
    if (found == nullptr) throw Error(ErrorKind::kType, "'{}' is missing", key);
    return *found;
  }

  template <typename T>
  const T& Get(std::string_view key) const {
    return At(key).As<T>(key);
  }

  // An integer beyond 64 bits is a double.
  std::variant<std::monostate, bool, int64_t, double, std::string, List, Object> value;
};

}  // namespace plo::detail
