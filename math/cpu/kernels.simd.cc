#include "math/cpu/simd_kernels.h"

namespace cpu = plo::detail::cpu;

const cpu::VectorKernels PLO_KERNELS_SYMBOL = {
    cpu::PoolStrips,    cpu::PoolTile,  cpu::ScatterTile,  cpu::SpreadTile,   cpu::PoolBlocks,
    cpu::PoolPixels,    cpu::PoolRuns,  cpu::PoolSliding,  cpu::ExpandBlocks, cpu::GatherPixels,
    cpu::GatherRows,    cpu::FillRuns,  cpu::TurnToPixels, cpu::TurnToPlanes, cpu::MultiplyMatrices,
    cpu::DepthwiseTile, cpu::SigmoidRun};
