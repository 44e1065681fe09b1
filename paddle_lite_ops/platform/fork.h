#pragma once

#include <mutex>

namespace plo::detail {

// Has fork() wait for the mutex, so that a child never inherits it locked by a thread that it does
// not have. The mutex must live for ever, and no other may be locked while it is held. Call this
// when the library loads: a child would also inherit the guard of a function's half-initialised
// static.
void GuardAgainstFork(std::mutex& mutex);

}  // namespace plo::detail
