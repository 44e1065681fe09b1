#pragma once

#include <cstddef>

namespace plo::detail {

// While it lives, this thread's planners pass over those of a library's algorithms that need more
// workspace. It is set only after memory has run out, so the choice is otherwise the same in every
// run.
class WorkspaceLimit {
 public:
  explicit WorkspaceLimit(size_t bytes);
  ~WorkspaceLimit();
  WorkspaceLimit(const WorkspaceLimit&) = delete;
  WorkspaceLimit& operator=(const WorkspaceLimit&) = delete;

  static size_t Current();

 private:
  size_t previous_;
};

}  // namespace plo::detail
