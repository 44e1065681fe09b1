#pragma once

// What the planners of the kernels that read a packed filter share.

#include "math/conv/cpu/packed_job.h"

namespace plo::detail::cpu {

// For a problem that PlanPackedConv takes.
PackedJob PackedJobFor(const ConvProblem& p, Isa isa);

// The filter's rows are outputs and its channels inputs.
void PackFilter(const PackedJob& job, ConvStrides strides, const float* filter, float* packed);

// Each thread takes one part of the tiles and one of the blocks.
struct Shares {
  int64_t of_tiles = 1, of_blocks = 1;
};

Shares ShareOut(const PackedJob& job, int64_t tiles, int threads);

inline Range PartOf(int64_t count, int64_t part, int64_t parts) {
  return {count * part / parts, count * (part + 1) / parts};
}

}  // namespace plo::detail::cpu
