#include "math/cpu/threads.h"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>

#include "math/base/integer.h"
#include "math/cpu/thread_limit.h"

namespace plo {
namespace {

constexpr int kMaxThreads = 1024;
// Waking the team takes as long as kLeastShared elements do. Once it is awake, a thread is worth
// far less work, the more so as its input often lies in the other cores' caches.
constexpr double kLeastShared = 32768, kWorkPerThread = 4096;

std::atomic<int> chosen_threads = 0;
std::atomic<bool> forked = false;
[[maybe_unused]] const int kForkWatch = pthread_atfork(nullptr, nullptr, [] { forked = true; });

}  // namespace

void SetNumThreads(int count) {
  PLO_ENFORCE(count >= 1 && count <= kMaxThreads,
              "the number of threads must be from 1 to {}, got {}", kMaxThreads, count);
  chosen_threads = count;
}

int GetNumThreads() {
  if (forked) return 1;
  const int chosen = chosen_threads;
  return chosen != 0 ? chosen : omp_get_max_threads();
}

void ParallelFor(int64_t count, int64_t work, const std::function<void(int64_t, int64_t)>& body) {
  if (count <= 0) return;
  const int threads =
      detail::cpu::ThreadsFor(static_cast<double>(count) * static_cast<double>(work));
  std::vector<std::exception_ptr> failures(threads);
  detail::cpu::ParallelFor(count, threads, [&](int64_t begin, int64_t end, int thread) {
    try {
      body(begin, end);
    } catch (...) {
      failures[thread] = std::current_exception();
    }
  });
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

namespace detail::cpu {

int ThreadsFor(double work) {
  if (work < kLeastShared) return 1;
  return static_cast<int>(std::clamp<double>(work / kWorkPerThread, 1, GetNumThreads()));
}

void ParallelFor(int64_t count, int threads,
                 const std::function<void(int64_t, int64_t, int)>& body) {
  // GNU OpenMP ends the threads that a smaller team leaves out, and starts them anew for a larger
  // one. So a team always has them all, and those that are not needed stand by.
  const auto wanted = static_cast<int>(Min(threads, count));
  const int team = wanted <= 1 ? 1 : AffordableTeam(GetNumThreads(), true);
  if (team <= 1) {
    body(0, count, 0);
    return;
  }
#pragma omp parallel num_threads(team)
  {
    const int thread = omp_get_thread_num(), workers = std::min(wanted, omp_get_num_threads());
    const int64_t each = count / workers, extra = count % workers;
    const int64_t begin = thread * each + Min(thread, extra);
    if (thread < workers) body(begin, begin + each + (thread < extra ? 1 : 0), thread);
  }
}

}  // namespace detail::cpu
}  // namespace plo
