#include "math/dispatch/workspace_limit.h"

#include <utility>

namespace plo::detail {
namespace {

// At first, far beyond a useful algorithm's need.
thread_local size_t current_limit = size_t{4} << 30;

}  // namespace

WorkspaceLimit::WorkspaceLimit(size_t bytes) : previous_(std::exchange(current_limit, bytes)) {}
WorkspaceLimit::~WorkspaceLimit() { current_limit = previous_; }
size_t WorkspaceLimit::Current() { return current_limit; }

}  // namespace plo::detail
