#include "math/cpu/thread_limit.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

namespace plo::detail::cpu {

bool HasRoomForThreads(int count) {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return true;
  pthread_attr_t attributes;
  size_t stack = 0;
  pthread_attr_init(&attributes);
  pthread_attr_getstacksize(&attributes, &stack);
  pthread_attr_destroy(&attributes);
  // A thread's first allocation may reserve this much for its heap, before the next one starts.
  constexpr size_t kHeap = size_t{64} << 20;
  const size_t bytes = count * (stack + kHeap);
  void* room = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (room == MAP_FAILED) return false;
  munmap(room, bytes);
  return true;
}

int AffordableTeam(int wanted, bool exact) {
  // OpenMP keeps the last team's threads, and no others.
  thread_local int running = 1;
  if (wanted <= 1) return 1;
  const int team = wanted <= running || HasRoomForThreads(wanted - running) ? wanted : running;
  running = exact ? team : 1;
  return team;
}

}  // namespace plo::detail::cpu
