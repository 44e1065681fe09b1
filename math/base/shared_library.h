#pragma once

// Optional libraries are opened on first use, so that one build runs with and without them.

#include <string>
#include <vector>

namespace plo::detail {

// Folders of Python packages, in which pip may have put such libraries. The default is the one that
// holds this library.
void SetPackageFolders(std::vector<std::string> folders);

class SharedLibrary {
 public:
  // A process must hold one copy of a library, so this takes the one that is already loaded, then
  // the one at `in_packages` below a package folder, then the system's. It is never closed.
  SharedLibrary(const std::string& name, const std::string& in_packages);

  // Why the library cannot be used, or nothing. It covers the functions looked up so far.
  const std::string& failure() const { return failure_; }

  void* Find(const char* function);

 private:
  void* handle_;
  std::string failure_;
};

}  // namespace plo::detail

// In a struct with a SharedLibrary `library`: declares a member that calls the function of that
// name. NOLINTBEGIN(bugprone-macro-parentheses): a declarator.
#define PLO_IMPORT(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(library.Find(#name))
// NOLINTEND(bugprone-macro-parentheses)
