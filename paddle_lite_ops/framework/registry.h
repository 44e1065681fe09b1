#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "paddle_lite_ops/framework/registration.h"

namespace plo {

// Loads a shared library of ops and kernels: all of it, or, with an Error, none. Loading one again
// does nothing, and none is ever unloaded.
void LoadOpLibrary(const std::string& path);

namespace detail {

// An immutable snapshot; a load publishes a new one. The OpInfos live for ever.
class Registry {
 public:
  struct Entry {
    std::shared_ptr<const OpInfo> op;
    KernelTable kernels;
  };

  static std::shared_ptr<const Registry> Current();
  static void Load(const OpLibrary& library);

  uint64_t generation() const { return libraries_.size(); }
  const std::map<std::string, Entry, std::less<>>& entries() const { return entries_; }

  // Throws a ValueError that offers the nearest name.
  const Entry& Find(std::string_view type) const;

 private:
  Registry With(const OpLibrary& library) const;
  void AddOp(const Record& record);
  void AddKernels(const Record& record);

  std::map<std::string, Entry, std::less<>> entries_;
  std::vector<const OpLibrary*> libraries_;
};

}  // namespace detail
}  // namespace plo
