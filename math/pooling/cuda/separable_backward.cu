// The gradient as two gathers. A cell holds what one column of outputs sends to one input row. For
// the maximum, all of those outputs that chose the row chose the same tap of it, which the cell
// keeps too.

#include "math/pooling/cuda/paths.h"
#include "math/pooling/cuda/separable.cuh"

namespace plo::detail::cuda {
namespace {

constexpr int kRows = 4;              // Per thread in the second pass.
constexpr int64_t kMostCells = 2048;  // Of up to 20 bytes.

// An Offset of void stands for the average.
template <typename T, typename Offset, bool kDeep>
__global__ void __launch_bounds__(kSeparableThreads, 4)
    SeparableBackward(const __grid_constant__ FastProblem p, const PoolingBackwardArgs args,
                      const __grid_constant__ SeparableTiles tiles) {
  constexpr bool kMax = !std::is_void_v<Offset>;
  using Tap = std::conditional_t<kMax, Offset, uint8_t>;
  using Sums = Pack<float, kPlanes>;
  using Taps = Pack<uint8_t, kPlanes>;
  struct Fetched {
    Pack<T, 1> gradient[kPlanes];
    Pack<Tap, 1> offset[kPlanes];
  };
  extern __shared__ uint4 memory[];
  const SharedStates<Sums> cell_sums(memory, tiles.cells.count);
  const SharedStates<Taps> cell_taps(memory + tiles.cells.count, tiles.cells.count);
  const int rows = tiles.cells.rows.divisor(), lanes = tiles.cells.vectors.divisor();
  const WorkGrid::Place block = tiles.blocks.At<kDeep>(blockIdx.x);
  const int first_n = block.n * tiles.groups * kPlanes, first_c = block.vector * lanes;
  const int z = block.slab, top = block.row * rows, height = min(rows, p.h.input - top);
  const int left = block.column * tiles.results.columns.divisor();
  const int first_ow = p.w.Windows(left).begin;
  const Readers slabs = kDeep ? p.d.ReadersOf(z) : Readers{0, 0, 1, 0};

  for (uint32_t item = threadIdx.x; item < tiles.cells.count; item += blockDim.x) {
    const WorkGrid::Place at = tiles.cells.At<false>(item);
    const int n = first_n + at.n * kPlanes, ow = first_ow + at.column, c = first_c + at.vector;
    if (n >= p.outer || at.row >= height || ow >= p.w.output || c >= p.inner) continue;
    const int64_t first = p.OutputAt(n, 0, 0, ow) + c;
    const int plane = p.d.output * p.h.output * p.out_pitch;
    const PlanePointers<T> gradients(static_cast<const T*>(args.out_grad) + first, p.outer - n,
                                     plane);
    const PlanePointers<Tap> offsets(static_cast<const Tap*>(args.offsets) + first, p.outer - n,
                                     plane);
    const Readers windows = p.h.ReadersOf(top + at.row);
    float sums[kPlanes] = {};
    int taps[kPlanes] = {};
#pragma unroll 1
    for (int s = 0; s < slabs.count; ++s) {
      const int od = kDeep ? p.d.Window(slabs, s) : 0, kd = kDeep ? p.d.Tap(slabs, s) : 0;
      InBatches(
          tiles.batch, windows.count,
          [&](int k) {
            const int row = od * p.h.output + p.h.Window(windows, k);
            Fetched fetched;
#pragma unroll
            for (int i = 0; i < kPlanes; ++i) {
              fetched.gradient[i] = gradients.Load(i, row, p.out_pitch);
              if constexpr (kMax) fetched.offset[i] = offsets.Load(i, row, p.out_pitch);
            }
            return fetched;
          },
          [&](const Fetched& fetched, int k, bool repeated) {
            if constexpr (kMax) {
              const int row_tap =
                  repeated ? INT_MAX : (kd * p.h.ksize + p.h.Tap(windows, k)) * p.w.ksize;
#pragma unroll
              for (int i = 0; i < kPlanes; ++i) {
                const int kw = static_cast<int>(fetched.offset[i].words[0]) - row_tap;
                if (!IsBelow(kw, p.w.ksize)) continue;
                sums[i] += fetched.gradient[i].Float(0);
                taps[i] = kw;
              }
            } else {
              const float scale = p.fixed_divisor != 0
                                      ? p.fixed_scale
                                      : __fdividef(1, p.Divisor(od, p.h.Window(windows, k), ow));
#pragma unroll
              for (int i = 0; i < kPlanes; ++i) {
                if (!repeated) sums[i] = fmaf(fetched.gradient[i].Float(0), scale, sums[i]);
              }
            }
          });
    }
    cell_sums.Set(item, Sums::FromFloats(sums));
    if constexpr (kMax) cell_taps.Set(item, Taps::FromInts(taps));
  }
  __syncthreads();

  // A thread's rows lie apart, so that a warp writes one stretch of memory however narrow they are.
  const int apart = tiles.results.rows.divisor(), row_cells = tiles.cells.columns.divisor() * lanes;
  for (uint32_t item = threadIdx.x; item < tiles.results.count; item += blockDim.x) {
    const WorkGrid::Place at = tiles.results.At<false>(item);
    const int n = first_n + at.n * kPlanes, x = left + at.column, c = first_c + at.vector;
    if (n >= p.outer || at.row >= height || x >= p.w.input || c >= p.inner) continue;
    const Readers windows = p.w.ReadersOf(x);
    int lines[kRows];
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      lines[r] = (at.n * rows + min(at.row + r * apart, height - 1)) * row_cells + at.vector;
    }
    float sums[kRows][kPlanes] = {};
#pragma unroll 1
    for (int k = 0; k < windows.count; ++k) {
      const int cell = (p.w.Window(windows, k) - first_ow) * lanes, kw = p.w.Tap(windows, k);
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        const Sums sent = cell_sums.Get(lines[r] + cell);
        const Taps chosen = kMax ? cell_taps.Get(lines[r] + cell) : Taps{};
#pragma unroll
        for (int i = 0; i < kPlanes; ++i) {
          if (!kMax || chosen.Equals(i, kw)) sums[r][i] += sent.Float(i);
        }
      }
    }
    T* first = static_cast<T*>(args.x_grad) + p.InputAt(n, z, top + at.row, x) + c;
#pragma unroll
    for (int i = 0; i < kPlanes; ++i) {
      if (n + i >= p.outer) break;
      T* to = Advance(first, i, p.d.input * p.h.input * p.pitch);
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        if (at.row + r * apart >= height) continue;
        Pack<T, 1>::FromFloats({sums[r][i]}).Store(Advance(to, r * apart, p.pitch));
      }
    }
  }
}

}  // namespace

PlanOr<BackwardPlan> PlanSeparableBackward(const PoolingProblem& problem) {
  if (auto decline = CheckSeparable(problem)) return *decline;
  const bool max = problem.type == PoolingType::kMax;
  if (max && problem.w.ksize > 256) return Decline("the window is over 256 wide");
  const FastProblem p(problem, false);
  if (Max(Max(p.d.MostReaders(), p.h.MostReaders()), p.w.MostReaders()) > 1024) {
    return Decline("over 1024 windows may cover a position on one axis");
  }
  const Axis& w = problem.w;
  const auto tiles =
      CutSeparable({problem.outer, problem.d.input, problem.h.input, w.input, problem.inner, kRows,
                    p.h.MostReaders(), kMostCells},
                   [&](int64_t columns) {
                     return Min(w.output, w.adaptive ? columns * w.output / w.input + 2
                                                     : (columns + w.span() - 2) / w.stride + 1);
                   });
  if (!tiles) return Decline("the windows do not fit in shared memory");
  return OwnPlan<BackwardPlan>(problem, [p, max, tiles = *tiles](const PoolingBackwardArgs& args) {
    TunedTypes::Visit(p.problem.dtype, [&]<typename T>() {
      VisitBool(!p.problem.d.IsAbsent(), [&]<bool kDeep>() {
        const auto of_max = p.problem.offset_bytes == 1 ? SeparableBackward<T, uint8_t, kDeep>
                                                        : SeparableBackward<T, uint16_t, kDeep>;
        Launch(max ? of_max : SeparableBackward<T, void, kDeep>,
               tiles.GridFor(kPlanes * (sizeof(float) + max)), args.stream, p, args, tiles);
      });
    });
  });
}

}  // namespace plo::detail::cuda
