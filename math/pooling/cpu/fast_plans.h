#pragma once

// What the planners of the fast kernels share.

#include "math/pooling/cpu/rare_values.h"

namespace plo::detail::cpu {

// These decline what no fast kernel takes; the last two, what those for channels-last do not.
std::optional<Decline> CheckFast(const PoolingProblem& p, bool takes_float64 = false);
std::optional<Decline> CheckPixelsForward(const PoolingProblem& p);
std::optional<Decline> CheckPixelsBackward(const PoolingProblem& p);

QuickJob JobFor(const PoolingProblem& p);

// A NaN has its tile searched, so a large tensor has many.
void LimitRedoing(const PoolingProblem& p, Tiling& tiling, bool shares_rows);

inline int64_t MostColumns(const PoolingProblem& p, bool backward) {
  return backward ? Min(kMaxTileColumns, kMaxColumnReadings / p.w.MaxWindows()) : kMaxTileColumns;
}

// Runs kernel(args, tile, scratch) on the tiles, and mends any for which that returns false.
template <typename Kernel>
PlanOr<ForwardPlan> PlanOrRedo(const PoolingProblem& p, Isa isa, const Tiling& tiling,
                               int64_t scratch, const Kernel& kernel) {
  if (auto decline = CheckExactForward(p)) return *decline;
  const ExactForward exact(p, isa);
  return PlanTiles<PoolingForwardArgs>(
      p, tiling, ThreadsOf(p), Max(scratch, exact.scratch),
      [exact, kernel](const PoolingForwardArgs& args, const Tile& tile, void* memory) {
        if (!kernel(args, tile, memory)) RedoRareWindows(exact, args, tile, memory);
      });
}

}  // namespace plo::detail::cpu
