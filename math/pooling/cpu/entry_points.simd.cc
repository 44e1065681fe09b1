#include "math/pooling/cpu/entry_points.h"

namespace plo::detail::cpu {

PLO_SIMD_TABLE(PoolingKernels) = {.strips = PoolStrips,
                                  .forward = PoolTile,
                                  .scatter = ScatterTile,
                                  .spread = SpreadTile,
                                  .blocks = PoolBlocks,
                                  .pixels = PoolPixels,
                                  .average_runs = AverageRuns,
                                  .maximize_runs = MaximizeRuns,
                                  .sliding = PoolSliding,
                                  .lines = PoolLines,
                                  .flat = PoolFlat,
                                  .gather_flat = GatherFlat,
                                  .expand_blocks = ExpandBlocks,
                                  .gather_pixels = GatherPixels,
                                  .gather_rows = GatherRows,
                                  .fill_runs = FillRuns,
                                  .find_rare = FindRare,
                                  .to_pixels = TurnToPixels,
                                  .to_planes = TurnToPlanes};

}  // namespace plo::detail::cpu
