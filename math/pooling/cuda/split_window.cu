// `splits` threads share each window: thread s takes taps s, s + splits, ..., and a fixed tree
// joins them. The split depends on the problem alone, so sums come out the same at any alignment.
// Where windows are too few to fill the GPU, each is first cut into parts, for a block each.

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
  Divider row_taps, slab_rows, parts;
  int part_taps;
};

template <bool kOneRow>
__device__ int PositionOf(const FastProblem& p, const Teams& teams, int z, int y, int x, int tap) {
  if (kOneRow) return p.Position(z, y, x + tap);
  const int kw = teams.row_taps.Take(tap), kh = teams.slab_rows.Take(tap);
  return p.Position(z + tap * p.d.dilation, y + kh * p.h.dilation, x + kw * p.w.dilation);
}

// kOneRow promises a window of a single, undilated row.
template <typename Reduction, bool kOneRow>
__global__ void __launch_bounds__(kThreads, 4)
    ReduceForward(const __grid_constant__ ForwardCall call, const __grid_constant__ Teams teams) {
  using T = typename Reduction::Element;
  using State = typename Reduction::State;
  constexpr int V = Reduction::kChannels;
  constexpr int kBatch = V == 1 ? 32 / sizeof(T) : 4;  // Loads in flight.
  constexpr int kRun = 256;  // A thread's taps that are summed before they join the total.
  const FastProblem& p = call.p;
  const int thread = static_cast<int>(threadIdx.x);
  const int lanes = 1 << teams.lane_bits, splits = 1 << teams.split_bits, team = lanes * splits;
  const int split = (thread >> teams.lane_bits) & (splits - 1);
  const int team_bits = teams.lane_bits + teams.split_bits;
  int block = static_cast<int>(blockIdx.x);
  const int part = teams.parts.Take(block);
  const uint32_t window = block * (kThreads >> team_bits) + (thread >> team_bits);
  const auto [n, od, oh, ow, group] = teams.windows.At(window);
  const int c = (group * lanes + (thread & (lanes - 1))) * V;
  const bool active = window < teams.windows.count && c < p.inner;

  const int z = p.d.Start(od), y = p.h.Start(oh), x = p.w.Start(ow);
  const int z_limit = p.d.Limit(od), y_limit = p.h.Limit(oh), x_limit = p.w.Limit(ow);
  const T* corner = static_cast<const T*>(call.args.x) + p.InputAt(n, z, y, x) + c;
  // In one row the real taps are a range.
  const bool present = active && (!kOneRow || (IsBelow(z, z_limit) && IsBelow(y, y_limit)));
  const int begin = max(part * teams.part_taps, kOneRow ? -x : 0);
  const int end =
      part * teams.part_taps + min(teams.part_taps, teams.taps - part * teams.part_taps);
  const int count = !present ? 0 : (kOneRow ? min(end, x_limit - x) : end) - begin;

  Reduction reduction(call);
  State total = Reduction::Empty();
  const int batch_taps = kBatch * splits;
  // The first tap of this thread's last batch, counted from `begin`.
  int first = count <= split ? -1 : ((count - 1 - split) & -batch_taps) + split;
  while (first >= 0) {
    auto partial = Reduction::Begin();
    const int last = begin + first + (kBatch - 1) * splits;
    const int least = first & -(kRun * splits);
#pragma unroll 1
    for (int run = 0; first >= least; ++run, first -= batch_taps) {
      Pack<T, V> packs[kBatch];
      bool valid[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        valid[i] = first + i * splits < count;
        int tap = begin + first + i * splits, distance = tap;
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
  const Column column(p, n, od, oh, ow, c, 1);
  if (teams.parts.divisor() > 1) {
    auto* partials = static_cast<typename Reduction::Alone::State*>(call.args.workspace);
#pragma unroll
    for (int i = 0; i < V; ++i)
      partials[(column.index + i) * teams.parts.divisor() + part] = Reduction::Part(total, i);
    return;
  }
  reduction.Finish(
      total, column, [&](int tap) { return PositionOf<kOneRow>(p, teams, z, y, x, tap); },
      p.Divisor(od, oh, ow));
}

// A warp joins the parts of an output.
template <typename Reduction>
__global__ void __launch_bounds__(kWarp)
    JoinParts(const __grid_constant__ ForwardCall call, const __grid_constant__ Teams teams,
              const __grid_constant__ WorkGrid outputs) {
  using State = typename Reduction::State;
  const FastProblem& p = call.p;
  const int parts = teams.parts.divisor();
  const State* partials =
      static_cast<const State*>(call.args.workspace) + int64_t{blockIdx.x} * parts;
  State total = Reduction::Empty();
  for (int part = static_cast<int>(threadIdx.x); part < parts; part += kWarp)
    total = Reduction::Mix(total, partials[part]);
  total = JoinTeam<Reduction, kWarp>(total, 1, kWarp);
  if (threadIdx.x != 0) return;
  const auto [n, od, oh, ow, c] = outputs.At(blockIdx.x);
  const int z = p.d.Start(od), y = p.h.Start(oh), x = p.w.Start(ow);
  Reduction(call).Finish(
      total, Column(p, n, od, oh, ow, c, 1),
      [&](int tap) { return PositionOf<false>(p, teams, z, y, x, tap); }, p.Divisor(od, oh, ow));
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
  constexpr size_t kLargestPart = sizeof(SharedMax<float, 1>::State);
  const auto run = [=](PoolingForwardArgs args) {
    const size_t skipped = -reinterpret_cast<uintptr_t>(args.workspace) % kLargestPart;
    args.workspace = static_cast<std::byte*>(args.workspace) + skipped;
    const auto launch = [&]<typename Reduction>() {
      const int64_t groups = CeilDiv(fast.inner / Reduction::kChannels, 1 << lane_bits);
      const Teams teams{{fast.outer, fast.d.output, fast.h.output, fast.w.output, groups},
                        lane_bits,
                        split_bits,
                        static_cast<int>(taps),
                        Divider(fast.w.ksize),
                        Divider(fast.h.ksize),
                        Divider(split.parts),
                        static_cast<int>(CeilDiv(taps, split.parts))};
      Launch(one_row ? ReduceForward<Reduction, true> : ReduceForward<Reduction, false>,
             {CeilDiv(teams.windows.count, kThreads >> (lane_bits + split_bits)) * split.parts,
              kThreads},
             args.stream, ForwardCall{fast, args}, teams);
      if (split.parts == 1) return;
      const WorkGrid outputs(fast.outer, fast.d.output, fast.h.output, fast.w.output, fast.inner);
      Launch(JoinParts<typename Reduction::Alone>, {outputs.count, kWarp}, args.stream,
             ForwardCall{fast, args}, teams, outputs);
    };
    VisitElements(problem, args,
                  [&]<typename T, int V>() { VisitTeamReduction<T, V>(problem, launch); });
  };
  return OwnPlan<ForwardPlan>(
      problem, run,
      split.parts == 1 ? 0 : (problem.output_size() * split.parts + 1) * kLargestPart);
}

}  // namespace plo::detail::cuda
