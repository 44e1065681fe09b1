#pragma once

// What the planners of the vector pooling kernels share: cutting tensors up for the threads.

#include <cstddef>

#include "math/cpu/threads.h"
#include "math/pooling/cpu/entry_points.h"
#include "math/pooling/cpu/paths.h"

namespace plo::detail::cpu {

inline constexpr int64_t kCacheLine = 64;
inline constexpr int64_t kTileBytes = int64_t{256} << 10;  // Half of a small L2 cache.

inline int ThreadsOf(const PoolingProblem& p) {
  const auto outputs = static_cast<double>(p.output_size());
  return ThreadsFor(static_cast<double>(p.input_size()) +
                    outputs * static_cast<double>(p.d.ksize + p.h.ksize + p.w.ksize) / 4);
}

inline Tiling WholeOf(const PoolingProblem& p, int64_t Axis::* size) {
  return {{p.outer, p.outer},
          {p.d.*size, p.d.*size},
          {p.h.*size, p.h.*size},
          {p.w.*size, p.w.*size},
          {p.inner, p.inner}};
}

// Cuts further, outermost axis first, until the threads have near-equal shares.
inline void ShareOut(Tiling& tiling, int threads, bool cut_channels) {
  const int64_t wanted = threads == 1 ? 1 : 4 * threads;
  const auto cut = [&](Tiling::Cut& axis, int64_t multiple) {
    while (axis.piece > multiple && tiling.count() < wanted && tiling.count() % threads != 0) {
      axis.piece = RoundUp(CeilDiv(axis.piece, 2), multiple);
    }
  };
  if (tiling.outer.total >= wanted) {
    tiling.outer.piece = CeilDiv(tiling.outer.total, wanted);
    if (tiling.count() % threads != 0) tiling.outer.piece = CeilDiv(tiling.outer.piece, 4);
    return;
  }
  tiling.outer.piece = 1;
  cut(tiling.d, 1);
  cut(tiling.h, 1);
  cut(tiling.w, tiling.inner.total == 1 ? 64 : 1);
  if (cut_channels) cut(tiling.inner, 64);
}

// Shares the tiles out, giving each thread its part of the workspace.
class TileRunner {
 public:
  TileRunner(const Tiling& tiling, int threads, int64_t scratch_bytes)
      : tiling_(tiling),
        threads_(static_cast<int>(Min(threads, tiling.count()))),
        share_(RoundUp(scratch_bytes, kCacheLine)) {}

  size_t workspace_size() const { return share_ == 0 ? 0 : share_ * threads_ + kCacheLine; }

  // Calls kernel(tile, scratch).
  template <typename Kernel>
  void Run(void* workspace, const Kernel& kernel) const {
    auto* scratch = static_cast<std::byte*>(workspace);
    scratch += -reinterpret_cast<uintptr_t>(scratch) % kCacheLine;
    ParallelFor(tiling_.count(), threads_, [&](int64_t begin, int64_t end, int thread) {
      for (int64_t task = begin; task < end; ++task)
        kernel(tiling_[task], scratch + thread * share_);
    });
  }

 private:
  Tiling tiling_;
  int threads_;
  int64_t share_;
};

// The plan that calls kernel(args, tile, scratch) for every tile.
template <typename Args, typename Kernel>
PlanOr<PoolingPlan<Args>> PlanTiles(const PoolingProblem& problem, const Tiling& tiling,
                                    int threads, int64_t scratch_bytes, Kernel kernel) {
  const TileRunner runner(tiling, threads, scratch_bytes);
  const auto run = [runner, kernel](const Args& args) {
    runner.Run(args.workspace,
               [&](const Tile& tile, void* scratch) { kernel(args, tile, scratch); });
  };
  return OwnPlan<PoolingPlan<Args>>(problem, run, runner.workspace_size());
}

}  // namespace plo::detail::cpu
