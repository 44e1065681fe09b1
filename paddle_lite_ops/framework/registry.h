#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "paddle_lite_ops/framework/registration.h"

namespace plo {

// Loads a shared library of ops and kernels: all of it, or, with an Error, none. Loading one again
// does nothing, and none is ever unloaded. Returns the types of its ops.
std::vector<std::string> LoadOpLibrary(const std::string& path);

namespace detail {

inline constexpr std::string_view kAfterEditing =
    "A library is never unloaded: after editing one, restart Python (in a notebook, restart the "
    "kernel), or give its ops and kernels new names";

// An immutable snapshot; a load publishes a new one. The OpInfos live for ever.
class Registry {
 public:
  struct Entry {
    std::shared_ptr<const OpInfo> op;
    KernelTable kernels;
    const OpLibrary* library;  // The one that declares it.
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
  // What to add when a name is taken by that library.
  std::string Advice(const OpLibrary* owner) const;

  std::map<std::string, Entry, std::less<>> entries_;
  std::map<std::string, const OpLibrary*> kernel_owners_;
  std::vector<const OpLibrary*> libraries_;
};

}  // namespace detail
}  // namespace plo
