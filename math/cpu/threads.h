#pragma once

#include <cstdint>
#include <functional>

namespace plo {

// The threads that CPU kernels use. The default is OpenMP's, which respects OMP_NUM_THREADS and the
// process's affinity. A forked child always uses one, as GNU OpenMP would hang there.
void SetNumThreads(int count);
int GetNumThreads();

// Calls body(begin, end) on runs that cover [0, count), on as many of those threads as pay when an
// index touches `work` elements. An exception in the body reaches the caller.
void ParallelFor(int64_t count, int64_t work, const std::function<void(int64_t, int64_t)>& body);

namespace detail::cpu {

// The threads worth waking for `work`, counted in elements touched.
int ThreadsFor(double work);

// Splits [0, count) into one run per thread and calls body(begin, end, thread), which must not
// throw. It may use fewer threads than asked.
void ParallelFor(int64_t count, int threads,
                 const std::function<void(int64_t, int64_t, int)>& body);

template <typename F>
void ForEachIndex(int64_t count, int64_t work_per_index, const F& body) {
  const int threads = ThreadsFor(static_cast<double>(count) * static_cast<double>(work_per_index));
  ParallelFor(count, threads, [&](int64_t begin, int64_t end, int) {
    for (int64_t index = begin; index < end; ++index) body(index);
  });
}

}  // namespace detail::cpu
}  // namespace plo
