#pragma once

// On the CPU a function of values sees only dense runs, and no float16. What is strided, or is of
// that dtype, passes through small buffers; so it is compiled once for all of those.

#include <array>
#include <cstddef>
#include <span>

#include "math/base/dtype.h"
#include "math/loops/strided_index.h"

namespace plo::detail::cpu {

inline constexpr size_t kMaxOperands = 6;

struct Operand {
  const void* data;
  DType dtype;
  const StridedIndex* index = nullptr;  // Null if it is dense.
};

using RunFunction = void (*)(const void* function, int64_t count, void* out,
                             const void* const* inputs);

// `out` is dense, and may be a dense input.
void MapRuns(int64_t count, RunFunction run, const void* function, DType dtype, void* out,
             std::span<const Operand> inputs);

// Asks for the bytes that start so far ahead. They need not exist.
inline void PrefetchBytes(const void* from, int64_t ahead, int64_t bytes) {
  const uintptr_t first = reinterpret_cast<uintptr_t>(from) + ahead;
  for (int64_t at = 0; at < bytes; at += 64)
    __builtin_prefetch(reinterpret_cast<void*>(first + at));
}

// Copies `count` elements of a view, from that number on, into dense memory.
void Gather(const StridedIndex& index, size_t element_size, const void* data, int64_t first,
            int64_t count, void* to);

// Between a 16-bit dtype and float32.
struct Conversions {
  void (*widen)(DType dtype, const void* from, float* to, int64_t count);
  void (*narrow)(DType dtype, const float* from, void* to, int64_t count);
};

const Conversions& WidestConversions();

}  // namespace plo::detail::cpu
