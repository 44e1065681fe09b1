#pragma once

// A thread's reads and writes of V adjacent elements: in one access where they are aligned.

#include <cstdint>

#include "math/loops/strided_index.h"

namespace plo::detail::cuda {

template <typename T, int V>
struct alignas(sizeof(T) * V) Run {
  static __device__ bool IsAligned(const T* at) {
    return reinterpret_cast<uintptr_t>(at) % sizeof(Run) == 0;
  }

  // Beyond `count`, which is at least 1, the last element is repeated.
  static __device__ Run Load(const T* from, int count) {
    if (count == V && IsAligned(from)) return *reinterpret_cast<const Run*>(from);
    return LoadApart(from, 1, count);
  }

  static __device__ Run LoadApart(const T* from, int64_t stride, int count) {
    Run run;
#pragma unroll
    for (int k = 0; k < V; ++k) run.values[k] = from[min(k, count - 1) * stride];
    return run;
  }

  // From a view, at that number.
  static __device__ Run Load(const T* data, const StridedIndex& index, int64_t first, int count) {
    const auto [offset, column] = index.Locate(first);
    const int64_t in_row = index.size(0) - column;
    Run run;
    if (in_row < count) return LoadAcrossRows(data, index, first, count, offset, in_row);
    if (index.stride(0) == 1) return Load(data + offset, count);
    if (index.stride(0) != 0) return LoadApart(data + offset, index.stride(0), count);
    const T value = data[offset];
#pragma unroll
    for (int k = 0; k < V; ++k) run.values[k] = value;
    return run;
  }

  __device__ void Store(T* to, int count) const {
    if (count == V && IsAligned(to)) {
      *reinterpret_cast<Run*>(to) = *this;
      return;
    }
#pragma unroll
    for (int k = 0; k < V; ++k) {
      if (k < count) to[k] = values[k];
    }
  }

  T values[V];

 private:
  // One row in each round, and a loop that is not unrolled, as Locate is long.
  static __device__ Run LoadAcrossRows(const T* data, const StridedIndex& index, int64_t first,
                                       int count, int64_t offset, int64_t in_row) {
    Run run{};
#pragma unroll 1
    for (int done = 0;;) {
      const int end = static_cast<int>(Min(done + in_row, count));
#pragma unroll
      for (int k = 0; k < V; ++k) {
        if (k >= done && k < end) run.values[k] = data[offset + (k - done) * index.stride(0)];
      }
      done = end;
      if (done == count) return run;
      offset = index.Locate(first + done).offset;
      in_row = index.size(0);
    }
  }
};

}  // namespace plo::detail::cuda
