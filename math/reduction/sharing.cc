#include "math/reduction/sharing.h"

#include <algorithm>
#include <bit>

#include "math/loops/teams.h"

namespace plo::detail {
namespace {

// Enough for the largest GPUs. Constants, as they decide the order of sums.
constexpr int64_t kBlocksToFill = 1024, kThreadsToFill = 1 << 17;
constexpr int64_t kStepsOfThread = 4, kLongestChain = 64;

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
  // Combining costs more than a step, so a team is as small as fills the GPU and lets a warp read
  // adjacent memory: runs of a row, or else adjacent rows. A thread's chain of sums stays short.
  const int64_t side_by_side = is_by_rows ? 1 : Min(TeamFor(runs), kWarpThreads);
  const int64_t wanted = Max(Max(kWarpThreads / side_by_side, CeilDiv(kThreadsToFill, units)),
                             CeilDiv(steps, kLongestChain));
  const int64_t size =
      Min(TeamFor(Min(wanted, CeilDiv(steps, kStepsOfThread))), kLoopThreads / side_by_side);
  team = static_cast<int>(size);
  distance = is_by_rows ? 1 : kLoopThreads / team;
  blocks = CeilDiv(units, kLoopThreads / team);
  // A team later merges the splits' results.
  const int64_t most_splits = Min(steps / (team * kStepsOfThread), team * 32);
  splits = Max(Min(kBlocksToFill / blocks, most_splits), 1);
  steps_each = RoundUp(CeilDiv(steps, splits), team);
}

}  // namespace plo::detail
