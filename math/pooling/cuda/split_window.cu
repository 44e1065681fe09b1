// `splits` threads share each window: thread s takes taps s, s + splits, ..., and a fixed tree
// joins them. The split depends on the problem alone, so sums come out the same at any alignment.

#include <bit>

#include "math/pooling/cuda/paths.h"
#include "math/pooling/cuda/team_policies.cuh"

namespace plo::detail::cuda {
namespace {

constexpr int kThreads = 256;

// A block's threads are [windows, splits, lanes], both powers of two; lanes take adjacent channels.
struct Teams {
  WorkGrid windows;  // Its "vectors" are groups of `lanes` vectors.
  int lane_bits, split_bits, taps;
  Divider row_taps, slab_rows;
};

// kOneRow promises a window of a single, undilated row.
template <typename Reduction, bool kOneRow>
__global__ void __launch_bounds__(kThreads, 4)
    ReduceForward(const __grid_constant__ ForwardCall call, const __grid_constant__ Teams teams) {
  using T = typename Reduction::Element;
  using State = typename Reduction::State;
  constexpr int V = Reduction::kChannels;
  constexpr int kBatch = V == 1 ? 8 : 4;  // Loads in flight.
  constexpr int kRun = 32;                // Batches summed before they join the total.
  const FastProblem& p = call.p;
  const int thread = static_cast<int>(threadIdx.x);
  const int lanes = 1 << teams.lane_bits, splits = 1 << teams.split_bits, team = lanes * splits;
  const int split = (thread >> teams.lane_bits) & (splits - 1);
  const int team_bits = teams.lane_bits + teams.split_bits;
  const uint32_t window = blockIdx.x * (kThreads >> team_bits) + (thread >> team_bits);
  const auto [n, od, oh, ow, group] = teams.windows.At(window);
  const int c = (group * lanes + (thread & (lanes - 1))) * V;
  const bool active = window < teams.windows.count && c < p.inner;

  const int z = p.d.Start(od), y = p.h.Start(oh), x = p.w.Start(ow);
  const int z_limit = p.d.Limit(od), y_limit = p.h.Limit(oh), x_limit = p.w.Limit(ow);
  const T* corner = static_cast<const T*>(call.args.x) + p.InputAt(n, z, y, x) + c;
  // In one row the real taps are a range.
  const bool present = active && (!kOneRow || (IsBelow(z, z_limit) && IsBelow(y, y_limit)));
  const int begin = kOneRow ? max(-x, 0) : 0;
  const int count = !present ? 0 : (kOneRow ? min(teams.taps, x_limit - x) - begin : teams.taps);

  Reduction reduction(call);
  State total = Reduction::Empty();
  const int batch_taps = kBatch * splits;
  // The first tap of this thread's last batch, counted from `begin`.
  int first = count <= split ? -1 : ((count - 1 - split) & -batch_taps) + split;
  while (first >= 0) {
    auto partial = Reduction::Begin();
    const int last = begin + first + (kBatch - 1) * splits;
#pragma unroll 1
    for (int run = 0; run < kRun && first >= 0; ++run, first -= batch_taps) {
      Pack<T, V> packs[kBatch];
      bool valid[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        int tap = first + i * splits;
        valid[i] = tap < count;
        int distance = begin + tap;
        if constexpr (!kOneRow) {
          const int dx = teams.row_taps.Take(tap) * p.w.dilation;
          const int dy = teams.slab_rows.Take(tap) * p.h.dilation, dz = tap * p.d.dilation;
          valid[i] &=
              IsBelow(x + dx, x_limit) & IsBelow(y + dy, y_limit) & IsBelow(z + dz, z_limit);
          distance = (dz * p.h.input + dy) * p.w.input + dx;
        }
        packs[i] = Pack<T, V>::Load(Advance(corner, distance, p.inner), valid[i]);
      }
#pragma unroll
      for (int i = kBatch - 1; i >= 0; --i) {
        reduction.Prepend(partial, packs[i], run * kBatch + kBatch - 1 - i, valid[i]);
      }
    }
    total = Reduction::Mix(total, Reduction::End(partial, last, -splits));
  }

  total = JoinTeam<Reduction, kThreads>(total, lanes, team);
  if (!active || split != 0) return;
  const auto position_of = [&](int tap) {
    if (kOneRow) return p.Position(z, y, x + tap);
    const int kw = teams.row_taps.Take(tap), kh = teams.slab_rows.Take(tap);
    return p.Position(z + tap * p.d.dilation, y + kh * p.h.dilation, x + kw * p.w.dilation);
  };
  reduction.Finish(total, Column(p, n, od, oh, ow, c, 1), position_of, p.Divisor(od, oh, ow));
}

}  // namespace

PlanOr<ForwardPlan> PlanSplitWindow(const PoolingProblem& problem) {
  if (auto decline = CheckLimits(problem)) return *decline;
  const int64_t taps = problem.taps();
  if (!WorkGrid::CanCount(problem.output_size())) return Decline("there are over 2^31 outputs");
  const bool one_row = taps == problem.w.ksize && problem.w.dilation == 1;
  const WindowSplit split = SplitWindows(problem, CurrentGpu());
  const int lane_bits = split.lane_bits, split_bits = split.split_bits;
  const FastProblem fast(problem, false);
  return OwnPlan<ForwardPlan>(problem, [=](const PoolingForwardArgs& args) {
    const auto launch = [&]<typename Reduction>() {
      const int64_t groups = CeilDiv(fast.inner / Reduction::kChannels, 1 << lane_bits);
      const Teams teams{{fast.outer, fast.d.output, fast.h.output, fast.w.output, groups},
                        lane_bits,
                        split_bits,
                        static_cast<int>(taps),
                        Divider(fast.w.ksize),
                        Divider(fast.h.ksize)};
      Launch(one_row ? ReduceForward<Reduction, true> : ReduceForward<Reduction, false>,
             {CeilDiv(teams.windows.count, kThreads >> (lane_bits + split_bits)), kThreads},
             args.stream, ForwardCall{fast, args}, teams);
    };
    VisitElements(problem, args,
                  [&]<typename T, int V>() { VisitTeamReduction<T, V>(problem, launch); });
  });
}

}  // namespace plo::detail::cuda
