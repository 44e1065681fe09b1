// A cell holds the reduction of one input column over the rows of one output row's windows. Going
// along H first keeps every load coalesced at any stride; ties are then settled by tap number.

#include "math/pooling/cuda/paths.h"
#include "math/pooling/cuda/policies.cuh"
#include "math/pooling/cuda/separable.cuh"

namespace plo::detail::cuda {
namespace {

constexpr int64_t kMostCells = 1536;  // Of up to 32 bytes.

template <typename T>
struct Fetched {
  __device__ Pack<T, kPlanes> Packed() const {
    Pack<T, kPlanes> pack;
#pragma unroll
    for (int i = 0; i < pack.kWords; ++i) {
      if constexpr (sizeof(T) == 4) {
        pack.words[i] = planes[i].words[0];
      } else {
        pack.words[i] = __byte_perm(planes[2 * i].words[0], planes[2 * i + 1].words[0], 0x5410);
      }
    }
    return pack;
  }

  Pack<T, 1> planes[kPlanes];
};

template <typename Reduction, bool kDeep>
__global__ void __launch_bounds__(kSeparableThreads, 4)
    SeparableForward(const __grid_constant__ ForwardCall call,
                     const __grid_constant__ SeparableTiles tiles) {
  using T = typename Reduction::Element;
  using State = typename Reduction::State;
  using Scalar = typename Reduction::Scalar;
  extern __shared__ uint4 memory[];
  const FastProblem& p = call.p;
  const SharedStates<State> cells(memory, tiles.cells.count);
  const int rows = tiles.cells.rows.divisor(), lanes = tiles.cells.vectors.divisor();
  const WorkGrid::Place block = tiles.blocks.At<kDeep>(blockIdx.x);
  const int first_n = block.n * tiles.groups * kPlanes, first_c = block.vector * lanes;
  const int od = block.slab, first_oh = block.row * rows;
  const int first_ow = block.column * tiles.results.columns.divisor();
  const int z = kDeep ? p.d.Start(od) : 0, left = max(p.w.Start(first_ow), 0);
  const Interval slabs = kDeep ? p.d.RealTaps(od) : Interval{0, 1};

  Reduction reduction(call);
  for (uint32_t item = threadIdx.x; item < tiles.cells.count; item += blockDim.x) {
    const WorkGrid::Place at = tiles.cells.At<false>(item);
    const int n = first_n + at.n * kPlanes, oh = first_oh + at.row;
    const int x = left + at.column, c = first_c + at.vector;
    if (n >= p.outer || oh >= p.h.output || x >= p.w.input || c >= p.inner) continue;
    const PlanePointers<T> column(static_cast<const T*>(call.args.x) + p.InputAt(n, 0, 0, x) + c,
                                  p.outer - n, p.d.input * p.h.input * p.pitch);
    const Interval taps = p.h.RealTaps(oh);
    State state = Reduction::Empty();
#pragma unroll 1
    for (int kd = slabs.begin; kd < slabs.end; ++kd) {
      const int top =
          (z + kd * p.d.dilation) * p.h.input + p.h.Start(oh) + taps.begin * p.h.dilation;
      InBatches(
          tiles.batch, taps.end - taps.begin,
          [&](int k) {
            Fetched<T> fetched;
#pragma unroll
            for (int i = 0; i < kPlanes; ++i) {
              fetched.planes[i] = column.Load(i, top + k * p.h.dilation, p.pitch);
            }
            return fetched;
          },
          [&](const Fetched<T>& fetched, int k, bool repeated) {
            const int tap = (kd * p.h.ksize + taps.begin + k) * p.w.ksize;
            state = Reduction::Append(
                state, Reduction::Unless(repeated, reduction.Single(fetched.Packed(), tap)));
          });
    }
    cells.Set(item, state);
  }
  const bool saw_nan = __syncthreads_or(reduction.unsound());

  for (uint32_t item = threadIdx.x; item < tiles.results.count; item += blockDim.x) {
    const WorkGrid::Place at = tiles.results.At<false>(item);
    const int n = first_n + at.n * kPlanes, oh = first_oh + at.row;
    const int ow = first_ow + at.column, c = first_c + at.vector;
    if (n >= p.outer || oh >= p.h.output || ow >= p.w.output || c >= p.inner) continue;
    const int x = p.w.Start(ow);
    const int cell =
        ((at.n * rows + at.row) * tiles.cells.columns.divisor() + x - left) * lanes + at.vector;
    const Interval taps = p.w.RealTaps(ow);
    Reduction merger(call);
    State state = Reduction::Empty();
#pragma unroll 1
    for (int kw = taps.begin; kw < taps.end; ++kw) {
      state = merger.Merge(state,
                           Reduction::Renumbered(cells.Get(cell + kw * p.w.dilation * lanes), kw));
    }
    typename Scalar::State states[kPlanes];
#pragma unroll
    for (int i = 0; i < kPlanes; ++i) states[i] = Reduction::Channel(state, i);
    Column planes(p, n, od, oh, ow, c, min(kPlanes, p.outer - n));
    planes.step = p.d.output * p.h.output * p.out_pitch;
    Scalar writer(call);
    writer.template Write<kDeep>(
        states, planes, [&](int) { return p.Position(z, p.h.Start(oh), x); },
        [&](int) { return p.Divisor(od, oh, ow); });
    if (!saw_nan && !merger.unsound() && !writer.unsound()) continue;
#pragma unroll 1
    for (int i = 0; i < planes.count; ++i) Scalar::Redo(call, Column(p, n + i, od, oh, ow, c, 1));
  }
}

}  // namespace

PlanOr<ForwardPlan> PlanSeparableForward(const PoolingProblem& problem) {
  if (auto decline = CheckSeparable(problem)) return *decline;
  const FastProblem fast(problem, false);
  const auto tiles = CutSeparable({problem.outer, problem.d.output, problem.h.output,
                                   problem.w.output, problem.inner, 1, problem.h.ksize, kMostCells},
                                  [&](int64_t count) { return problem.w.Extent(count); });
  if (!tiles) return Decline("the windows do not fit in shared memory");
  return OwnPlan<ForwardPlan>(problem, [fast, tiles = *tiles](const PoolingForwardArgs& args) {
    TunedTypes::Visit(fast.problem.dtype, [&]<typename T>() {
      VisitMaxOrAverage<T, kPlanes>(fast.problem, [&]<typename Reduction>() {
        Launch(fast.problem.d.IsAbsent() ? SeparableForward<Reduction, false>
                                         : SeparableForward<Reduction, true>,
               tiles.GridFor(sizeof(typename Reduction::State)), args.stream,
               ForwardCall{fast, args}, tiles);
      });
    });
  });
}

}  // namespace plo::detail::cuda
