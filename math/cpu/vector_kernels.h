#pragma once

// The way from code compiled for the baseline into the kernels of one instruction set.

#include "math/conv/cpu/depthwise_job.h"
#include "math/cpu/isa.h"
#include "math/matmul/eigen_job.h"
#include "math/pooling/cpu/fast_jobs.h"
#include "math/pooling/cpu/jobs.h"

namespace plo::detail::cpu {

struct VectorKernels {
  void (*strips)(const ForwardJob&, const PoolingForwardArgs&, const Tile&, void* scratch);
  void (*forward)(const ForwardJob&, const PoolingForwardArgs&, const Tile&, void* scratch);
  void (*scatter)(const BackwardJob&, const PoolingBackwardArgs&, const Tile&, void* scratch);
  void (*spread)(const BackwardJob&, const PoolingBackwardArgs&, const Tile&, void* scratch);
  QuickForward blocks, pixels, runs, sliding;
  QuickBackward expand_blocks, gather_pixels, gather_rows, fill_runs;
  void (*to_pixels)(const Turn&, size_t word, const void* planes, int64_t size, void* pixels);
  void (*to_planes)(const Turn&, size_t word, const void* pixels, void* planes);
  void (*gemm)(const GemmJob&, void* scratch);
  void (*depthwise)(const DepthwiseJob&, const ConvArgs&, const Tile&, DepthwiseScratch&);
  void (*sigmoid)(const float* x, float* out, int64_t count);
};

}  // namespace plo::detail::cpu

// Each is the only symbol that its instruction set's library exports.
extern "C" const plo::detail::cpu::VectorKernels plo_kernels_baseline, plo_kernels_avx2,
    plo_kernels_avx512;

namespace plo::detail::cpu {

inline const VectorKernels& KernelsFor([[maybe_unused]] Isa isa) {
#ifdef __x86_64__
  if (isa == Isa::kAvx512) return plo_kernels_avx512;
  if (isa == Isa::kAvx2) return plo_kernels_avx2;
#endif
  return plo_kernels_baseline;
}

}  // namespace plo::detail::cpu
