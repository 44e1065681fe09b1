// Large windows at stride 1, separably: a block reduces its input rows along W into shared memory,
// then those along H. That order keeps the first among equals.

#include "math/pooling/cuda/paths.h"
#include "math/pooling/cuda/policies.cuh"
#include "math/pooling/cuda/tiles.cuh"

namespace plo::detail::cuda {
namespace {

constexpr int kMaxThreads = 256;

// A thread reduces a group of adjacent windows together; window o covers taps [o, o + ksize). All
// share the middle ones, so the group costs under ksize + 2 * kGroup comparisons, not their
// product. fetch(j) starts a load and open(fetched, j) ends it.
template <typename Reduction, typename Fetch, typename Open, typename State, int kGroup>
__device__ void ReduceGroup(int ksize, const Fetch& fetch, const Open& open,
                            State (&best)[kGroup]) {
  constexpr int kEdge = kGroup - 1;
  decltype(fetch(0)) head[kGroup], tail[kEdge];
#pragma unroll
  for (int j = 0; j < kGroup; ++j) head[j] = fetch(j);
#pragma unroll
  for (int j = 0; j < kEdge; ++j) tail[j] = fetch(ksize + j);
  State middle = Reduction::Lead(open(head[kEdge], kEdge));
#pragma unroll 4
  for (int j = kGroup; j < ksize; ++j) middle = Reduction::Append(middle, open(fetch(j), j));
  best[kEdge] = middle;
#pragma unroll
  for (int o = kEdge - 1; o >= 0; --o) {
    best[o] = Reduction::Append(Reduction::Lead(open(head[o], o)), best[o + 1]);
  }
  State beyond = Reduction::Lead(open(tail[0], ksize));
#pragma unroll
  for (int o = 1; o < kGroup; ++o) {
    if (o > 1) beyond = Reduction::Append(beyond, open(tail[o - 1], ksize + o - 1));
    best[o] = Reduction::Append(best[o], beyond);
  }
}

struct Tiles {
  WorkGrid blocks;  // [plane groups, 1, tile rows, tile columns, lane groups]
  WorkGrid across;  // The pass along W: [planes, 1, input rows, column groups, lanes]
  WorkGrid down;    // The pass along H: [planes, 1, row groups, columns, lanes]
  int planes;
};

template <typename Reduction, int kGroup>
__global__ void __launch_bounds__(kMaxThreads, Reduction::kChannels == 1 ? 4 : 2)
    SlidingForward(const __grid_constant__ ForwardCall call, const __grid_constant__ Tiles tiles) {
  using T = typename Reduction::Element;
  using State = typename Reduction::State;
  constexpr int V = Reduction::kChannels;
  extern __shared__ uint4 memory[];
  const FastProblem& p = call.p;
  const int lanes = tiles.down.vectors.divisor(), groups = tiles.across.columns.divisor();
  const int rows = tiles.across.rows.divisor(), row_cells = groups * kGroup * lanes;
  const SharedStates<State> cells(memory, tiles.planes * rows * row_cells);
  const WorkGrid::Place block = tiles.blocks.At<false>(blockIdx.x);
  const int first_n = block.n * tiles.planes, first_c = block.vector * lanes * V;
  const int first_oh = block.row * tiles.down.rows.divisor() * kGroup;
  const int first_ow = block.column * groups * kGroup;
  // Only real rows are kept: shared row r is input row top + r.
  const int top = max(first_oh - p.h.pad, 0), real_rows = min(rows, p.h.input - top);
  // A group's columns are stored apart, so that both passes spread over the banks.
  const auto cell_of = [&](int plane, int row, int column, int lane) {
    return (plane * rows + row) * row_cells + (column % kGroup * groups + column / kGroup) * lanes +
           lane;
  };

  Reduction reduction(call);
  State best[kGroup];
  for (uint32_t item = threadIdx.x; item < tiles.across.count; item += blockDim.x) {
    const WorkGrid::Place at = tiles.across.At<false>(item);
    const int n = first_n + at.n, c = first_c + at.vector * V;
    if (n >= p.outer || c >= p.inner || at.row >= real_rows) continue;
    const int x = first_ow + at.column * kGroup - p.w.pad;
    const T* from = static_cast<const T*>(call.args.x) + p.InputAt(n, 0, top + at.row, x) + c;
    // A tap is numbered by its shared row and its column in the window, plus kGroup - 1.
    const int first_tap = at.row * p.w.ksize;
    ReduceGroup<Reduction>(
        p.w.ksize,
        [&](int j) {
          return reduction.Fetch(Advance(from, j, p.inner), IsBelow(x + j, p.w.input));
        },
        [&](const auto& pack, int j) { return reduction.Single(pack, first_tap + j); }, best);
#pragma unroll
    for (int o = 0; o < kGroup; ++o) {
      cells.Set(cell_of(at.n, at.row, at.column * kGroup + o, at.vector),
                Reduction::Renumbered(best[o], kGroup - 1 - o));
    }
  }
  const bool saw_nan = __syncthreads_or(reduction.unsound());

  for (uint32_t item = threadIdx.x; item < tiles.down.count; item += blockDim.x) {
    const WorkGrid::Place at = tiles.down.At<false>(item);
    const int n = first_n + at.n, c = first_c + at.vector * V;
    const int oh = first_oh + at.row * kGroup, ow = first_ow + at.column;
    if (n >= p.outer || c >= p.inner || oh >= p.h.output || ow >= p.w.output) continue;
    const int y = oh - p.h.pad, row = y - top;
    const int cell = cell_of(at.n, row, at.column, at.vector);
    const auto fetch = [&](int j) {
      return IsBelow(row + j, real_rows) ? cells.Get(cell + j * row_cells) : Reduction::Empty();
    };
    if (p.h.ksize >= kGroup) {
      ReduceGroup<Reduction>(p.h.ksize, fetch, [](const State& state, int) { return state; }, best);
    } else {
#pragma unroll
      for (int o = 0; o < kGroup; ++o) {
        best[o] = fetch(o);
#pragma unroll 1
        for (int j = 1; j < p.h.ksize; ++j) best[o] = Reduction::Append(best[o], fetch(o + j));
      }
    }
#pragma unroll
    for (int o = 0; o < kGroup; ++o) {
      best[o] = Reduction::Renumbered(best[o], -(row + o) * p.w.ksize - (kGroup - 1));
    }
    const Column column(p, n, 0, oh, ow, c, min(kGroup, p.h.output - oh));
    Reduction writer(call);
    writer.template Write<false>(
        best, column, [&](int o) { return p.Position(0, y + o, ow - p.w.pad); },
        [&](int o) { return p.Divisor<true>(0, oh + o, ow); });
    if (saw_nan || writer.unsound()) Reduction::Redo(call, column);
  }
}

template <typename Reduction, int kGroup>
void LaunchTiles(const ForwardCall& call) {
  constexpr int V = Reduction::kChannels;
  const FastProblem& p = call.p;
  const auto input_rows = [&](const TileShape& tile) {
    return Min(tile.rows + p.h.ksize - 1, p.h.input);
  };
  const auto bytes = [&](const TileShape& tile) {
    return tile.planes * input_rows(tile) * tile.columns * tile.lanes *
           static_cast<int64_t>(sizeof(typename Reduction::State));
  };
  // Lanes span 64 bytes where they can. A single lane always fits.
  std::optional<TileShape> tile;
  for (int64_t lanes = V == 1 ? 16 : 4; !tile; lanes /= 2) {
    tile = FitTile({1, p.h.output, p.w.output, EvenPiece(p.inner / V, lanes)}, p.outer, kGroup,
                   V == 1 ? 4096 : 1024, bytes);
  }
  const Tiles tiles{{CeilDiv(p.outer, tile->planes), 1, CeilDiv(p.h.output, tile->rows),
                     CeilDiv(p.w.output, tile->columns), CeilDiv(p.inner / V, tile->lanes)},
                    {tile->planes, 1, input_rows(*tile), tile->columns / kGroup, tile->lanes},
                    {tile->planes, 1, tile->rows / kGroup, tile->columns, tile->lanes},
                    static_cast<int>(tile->planes)};
  Launch(SlidingForward<Reduction, kGroup>,
         {tiles.blocks.count, ThreadsForItems(tiles.down.count, kMaxThreads),
          static_cast<size_t>(bytes(*tile))},
         call.args.stream, call, tiles);
}

}  // namespace

PlanOr<ForwardPlan> PlanSlidingForward(const PoolingProblem& problem) {
  if (auto decline = CheckLimits(problem)) return *decline;
  if (problem.type == PoolingType::kLp) return Decline("it does not take Lp pooling");
  if (!problem.d.IsAbsent()) return Decline("the input has three spatial axes");
  for (const Axis& axis : {problem.h, problem.w}) {
    if (!axis.IsPlain() || axis.stride != 1 || axis.ksize > 128) {
      return Decline("the window is not at most 128 taps a side at stride 1, undilated");
    }
  }
  if (problem.w.ksize < 4) return Decline("the window is under 4 wide");
  if (!WorkGrid::CanCount(problem.output_size() / 4))
    return Decline("it would need too many blocks");

  return OwnPlan<ForwardPlan>(
      problem, [fast = FastProblem(problem, true)](const PoolingForwardArgs& args) {
        const PoolingProblem& p = fast.problem;
        VisitElements(p, args, [&]<typename T, int V>() {
          VisitMaxOrAverage<T, V>(p, [&]<typename Reduction>() {
            // Single channels leave registers for larger groups. The order of a sum depends on the
            // group, and must not on the alignment.
            if constexpr (V == 1) {
              if (!HasWholeVectors(p) && p.w.ksize >= 7 && (p.h.ksize >= 7 || p.h.ksize < 4)) {
                LaunchTiles<Reduction, 7>({fast, args});
                return;
              }
            }
            LaunchTiles<Reduction, 4>({fast, args});
          });
        });
      });
}

}  // namespace plo::detail::cuda
