#include "math/reduction/sharing.h"

#include <algorithm>
#include <bit>

#include "math/loops/teams.h"

namespace plo::detail {
namespace {

// Enough for the largest GPUs. Constants, as they decide the order of sums.
constexpr int64_t kBlocksToFill = 1024, kThreadsToFill = kBlocksToFill * kLoopThreads;
constexpr int64_t kStepsOfThread = 4;

int64_t TeamFor(int64_t threads) {
  return std::bit_ceil(static_cast<uint32_t>(std::clamp<int64_t>(threads, 1, kLoopThreads)));
}

}  // namespace

Sharing::Sharing(const Reduction& r, DType dtype)
    : is_by_rows(r.is_by_rows()),
      width((is_by_rows ? r.reduced() : r.kept()).size(0)),
      runs(CeilDiv(width, RunLengthOf(SizeOf(dtype)))),
      results(r.results()),
      units(is_by_rows ? results : results / width * runs),
      steps(is_by_rows ? r.terms() / width * runs : r.terms()),
      kept(is_by_rows ? r.kept() : r.kept().Without(0)),
      reduced(is_by_rows ? r.reduced().Without(0) : r.reduced()) {
  int64_t size = TeamFor(CeilDiv(steps, kStepsOfThread));
  if (!is_by_rows) {
    // A warp reads adjacent runs if there are so many, and else adjacent rows.
    const int64_t most = kLoopThreads / Min(TeamFor(runs), kWarpThreads);
    const bool needs_team = runs < kWarpThreads || steps > 32;
    size = Min(size, needs_team ? most : Min(most, TeamFor(kThreadsToFill / units)));
  }
  team = static_cast<int>(size);
  distance = is_by_rows ? 1 : kLoopThreads / team;
  blocks = CeilDiv(units, kLoopThreads / team);
  // A team later merges the splits' results.
  const int64_t most_splits = Min(steps / (team * kStepsOfThread), team * 32);
  splits = Max(Min(kBlocksToFill / blocks, most_splits), 1);
  steps_each = RoundUp(CeilDiv(steps, splits), team);
}

}  // namespace plo::detail
