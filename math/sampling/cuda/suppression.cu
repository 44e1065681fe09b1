#include "math/cuda/launch.cuh"
#include "math/sampling/suppression.h"

namespace plo::detail::cuda {
namespace {

constexpr int kThreads = kMostSortedBoxes / 64;

// A block takes a list, 64 places at a time. Each thread has one word of the places that are gone.
__global__ void __launch_bounds__(kThreads)
    KeepKernel(const SortedLists lists, int64_t* indices, int64_t* counts) {
  __shared__ uint64_t within[64], gone_here;
  __shared__ int32_t boxes[64];
  const int64_t thread = threadIdx.x, first = blockIdx.x * lists.length;
  int64_t* kept = indices + blockIdx.x * lists.room;
  int64_t count = 0;
  uint64_t gone = 0;
  for (int64_t word = 0; word < lists.words && count < lists.room; ++word) {
    const uint64_t* rows = lists.suppressed + (first + word * 64) * lists.words;
    if (thread < 64) {
      const int64_t place = word * 64 + thread;
      boxes[thread] = place < lists.length ? lists.order[first + place] : -1;
      within[thread] = boxes[thread] < 0 ? 0 : rows[thread * lists.words + word];
    }
    if (thread == word) gone_here = gone;
    __syncthreads();
    // Every thread works out the same.
    uint64_t here = gone_here, chosen = 0;
    const bool is_last = boxes[63] < 0;
#pragma unroll 8
    for (int i = 0; i < 64; ++i) {
      if ((here >> i & 1) != 0 || boxes[i] < 0 || count == lists.room) continue;
      here |= within[i];
      chosen |= uint64_t{1} << i;
      if (thread == i) kept[count] = boxes[i];
      ++count;
    }
    if (is_last) break;
    if (thread > word && thread < lists.words) {
#pragma unroll 16
      for (int i = 0; i < 64; ++i)
        gone |= (chosen >> i & 1) != 0 ? __ldg(rows + i * lists.words + thread) : 0;
    }
    __syncthreads();
  }
  for (int64_t i = count + thread; i < lists.room; i += kThreads) kept[i] = -1;
  if (thread == 0) counts[blockIdx.x] = count;
}

}  // namespace

void KeepUnsuppressed(const SortedLists& lists, int64_t* indices, int64_t* counts, Stream stream) {
  if (lists.count != 0) Launch(KeepKernel, {lists.count, kThreads}, stream, lists, indices, counts);
}

}  // namespace plo::detail::cuda
