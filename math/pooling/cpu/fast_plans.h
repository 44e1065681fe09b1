#pragma once

// What the planners of the fast kernels share.

#include <atomic>

#include "math/pooling/cpu/tiles.h"

namespace plo::detail::cpu {

// These decline what no fast kernel takes; the last two, what those for channels-last do not.
std::optional<Decline> CheckFast(const PoolingProblem& p);
std::optional<Decline> CheckPixelsForward(const PoolingProblem& p);
std::optional<Decline> CheckPixelsBackward(const PoolingProblem& p);

QuickJob JobFor(const PoolingProblem& p);

inline int64_t MostColumns(const PoolingProblem& p, bool backward) {
  return backward ? Min(kMaxTileColumns, kMaxColumnReadings / p.w.MaxWindows()) : kMaxTileColumns;
}

// Runs kernel(args, tile, scratch) on the tiles, and the general plan instead if any returns false.
template <typename Kernel>
PlanOr<ForwardPlan> PlanOrRedo(const PoolingProblem& p, Isa isa, const Tiling& tiling,
                               int64_t scratch, Kernel kernel) {
  PlanOr<ForwardPlan> general = PlanGeneralForward(p, isa);
  if (!general.plan()) return general;
  const TileRunner runner(tiling, ThreadsOf(p), scratch);
  const auto run = [=](const PoolingForwardArgs& args) {
    std::atomic<bool> ordinary = true;
    runner.Run(args.workspace, [&](const Tile& tile, void* memory) {
      if (ordinary.load(std::memory_order_relaxed) && !kernel(args, tile, memory)) ordinary = false;
    });
    if (!ordinary) general.plan()->run(args);
  };
  return OwnPlan<ForwardPlan>(p, run,
                              std::max(runner.workspace_size(), general.plan()->workspace_size));
}

}  // namespace plo::detail::cpu
