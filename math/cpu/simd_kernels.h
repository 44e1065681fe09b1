#pragma once

// This folder is compiled once per instruction set, each time into a library of its own, so that
// the linker can never hand an AVX-512 copy of an inline function to other code.

#include "math/cpu/vector_kernels.h"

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

// The quick kernels: see quick_pooling_job.h.
std::remove_pointer_t<QuickForward> PoolBlocks, PoolPixels, PoolRuns, PoolSliding;
std::remove_pointer_t<QuickBackward> ExpandBlocks, GatherPixels, GatherRows, FillRuns;

// `word` is the planes' element size; 0 does nothing. An int64 plane takes int32 pixels.
void TurnToPixels(const Turn& turn, size_t word, const void* planes, int64_t size, void* pixels);
void TurnToPlanes(const Turn& turn, size_t word, const void* pixels, void* planes);

void MultiplyMatrices(const GemmJob& job, void* scratch);

void DepthwiseTile(const DepthwiseJob& job, const ConvArgs& args, const Tile& tile,
                   DepthwiseScratch& scratch);

void SigmoidRun(const float* x, float* out, int64_t count);

}  // namespace plo::detail::cpu
