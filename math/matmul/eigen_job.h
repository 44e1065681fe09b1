#pragma once

#include <cstdint>

#include "math/base/integer.h"
#include "math/cpu/simd_table.h"

namespace plo::detail::cpu {

// A row-major matrix in float32 or float64, perhaps stored transposed.
struct Matrix {
  const void* data;
  int64_t pitch;
  bool transposed = false;
};

// c += alpha * a * b on one thread, where a is [m, k] and b [k, n].
struct GemmJob {
  // The blocks that are packed: of k, of n (for the L2 cache) and of m.
  static constexpr int64_t kDepth = 256, kColumns = 192, kRows = 1024;

  // Aligned to 64, for a product of at most these sizes.
  static int64_t ScratchBytes(int64_t m, int64_t n, int64_t k) {
    return Min(k, kDepth) * (RoundUp(Min(n, kColumns), 16) + RoundUp(Min(m, kRows), 16)) * 8;
  }

  bool wide;  // float64
  int64_t m, n, k;
  Matrix a, b;
  void* c;
  int64_t c_pitch;
  double alpha = 1;
};

struct GemmKernel {
  void (*multiply)(const GemmJob& job, void* scratch);
};

PLO_DECLARE_SIMD_TABLE(GemmKernel)

}  // namespace plo::detail::cpu
