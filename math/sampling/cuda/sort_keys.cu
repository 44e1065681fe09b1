#include <bit>
#include <cub/device/device_radix_sort.cuh>

#include "math/cuda/launch.cuh"
#include "math/sampling/sort_keys.h"

namespace plo::detail {
namespace {

struct Number {
  __device__ void operator()(int64_t i) const { numbers[i] = static_cast<uint32_t>(i); }

  uint32_t* numbers;
};

struct FindStart {
  __device__ void operator()(int64_t key) const {
    uint32_t low = 0;
    for (uint32_t high = count; low < high;) {
      const uint32_t middle = (low + high) / 2;
      if (sorted[middle] < key) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    starts[key] = low;
  }

  const uint32_t* sorted;
  uint32_t count;
  uint32_t* starts;
};

int BitsOf(int64_t largest) { return static_cast<int>(std::bit_width<uint64_t>(largest)); }

}  // namespace

void KeySorter::PrepareGpu(int64_t count, int64_t largest, Workspace& workspace) {
  sorted_keys_ = static_cast<uint32_t*>(workspace.Take(count, sizeof(uint32_t)));
  numbers_ = static_cast<uint32_t*>(workspace.Take(count, sizeof(uint32_t)));
  cuda::Check(cub::DeviceRadixSort::SortPairs(nullptr, scratch_bytes_, keys_, sorted_keys_,
                                              numbers_, order_, static_cast<int>(count), 0,
                                              BitsOf(largest)));
  scratch_ = workspace.Take(static_cast<int64_t>(scratch_bytes_), 1);
}

void KeySorter::SortOnGpu(Stream stream, int64_t count, int64_t largest) const {
  cuda::ForEachIndex(count, stream, Number{numbers_});
  size_t bytes = scratch_bytes_;
  cuda::Check(cub::DeviceRadixSort::SortPairs(scratch_, bytes, keys_, sorted_keys_, numbers_,
                                              order_, static_cast<int>(count), 0, BitsOf(largest),
                                              static_cast<cudaStream_t>(stream)));
  cuda::ForEachIndex(largest + 1, stream,
                     FindStart{sorted_keys_, static_cast<uint32_t>(count), starts_});
}

}  // namespace plo::detail
