#pragma once

// What the .simd.cc files define, and the table through which the planners reach it.

#include <type_traits>

#include "math/cpu/simd_table.h"
#include "math/pooling/cpu/fast_jobs.h"
#include "math/pooling/cpu/flat_job.h"
#include "math/pooling/cpu/jobs.h"
#include "math/pooling/cpu/line_job.h"

namespace plo::detail::cpu {

// Regular windows channels-first, quickly: see ForwardJob::strip_rows.
void PoolStrips(const ForwardJob& job, const PoolingForwardArgs& args, const Tile& tile,
                void* scratch);

// Any window.
void PoolTile(const ForwardJob& job, const PoolingForwardArgs& args, const Tile& tile,
              void* scratch);

// The gradient of max pooling, for a contiguous tile of the input.
void ScatterTile(const BackwardJob& job, const PoolingBackwardArgs& args, const Tile& tile,
                 void* scratch);

// The gradient of average and Lp pooling.
void SpreadTile(const BackwardJob& job, const PoolingBackwardArgs& args, const Tile& tile,
                void* scratch);

// The quick kernels: see fast_jobs.h.
std::remove_pointer_t<QuickForward> PoolBlocks, PoolPixels, AverageRuns, MaximizeRuns, PoolSliding;
std::remove_pointer_t<QuickBackward> ExpandBlocks, GatherPixels, GatherRows, FillRuns;

// The first of these elements that is a NaN or -inf, or else their end.
int64_t FindRare(const PoolingProblem& problem, const void* input, Range elements);

// `word` is the planes' element size; 0 does nothing. An int64 plane takes int32 pixels.
void TurnToPixels(const Turn& turn, size_t word, const void* planes, int64_t size, void* pixels);
void TurnToPlanes(const Turn& turn, size_t word, const void* pixels, void* planes);

struct PoolingKernels {
  decltype(&PoolTile) strips, forward;
  decltype(&ScatterTile) scatter, spread;
  QuickForward blocks, pixels, average_runs, maximize_runs, sliding;
  decltype(&PoolLines) lines;
  decltype(&PoolFlat) flat;
  decltype(&GatherFlat) gather_flat;
  QuickBackward expand_blocks, gather_pixels, gather_rows, fill_runs;
  decltype(&FindRare) find_rare;
  decltype(&TurnToPixels) to_pixels;
  decltype(&TurnToPlanes) to_planes;
};

PLO_DECLARE_SIMD_TABLE(PoolingKernels)

}  // namespace plo::detail::cpu
