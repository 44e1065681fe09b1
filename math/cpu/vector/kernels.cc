#include "math/cpu/vector/kernels.h"

namespace cpu = plo::detail::cpu;

const cpu::VectorKernels PLO_KERNELS_SYMBOL = {cpu::PoolStrips,       cpu::PoolTile,
                                               cpu::ScatterTile,      cpu::SpreadTile,
                                               cpu::MultiplyMatrices, cpu::DepthwiseTile};
