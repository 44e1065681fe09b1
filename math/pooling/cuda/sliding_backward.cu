// Max pooling's gradient where many windows cover each input, at a cost that hardly depends on the
// window. All outputs of one column that chose the same input row also chose the same tap of it, so
// the scatter splits into one down the columns and one along the rows. Along a line, the windows
// that chose one position are adjacent, so a thread that walks the line needs only a running sum:
// no atomics, and the same bits on every run.

#include "math/cuda/pack.cuh"
#include "math/pooling/cuda/paths.h"
#include "math/pooling/cuda/tiles.cuh"

namespace plo::detail::cuda {
namespace {

constexpr int kMaxThreads = 512;

// A thread owns one segment of a line of the tile.
struct Tiles {
  WorkGrid blocks;  // [plane groups, 1, tile rows, tile columns, lane groups]
  WorkGrid down;    // [planes, 1, segments, output columns, lanes]
  WorkGrid across;  // [planes, 1, segments, rows, lanes]
  WorkGrid store;   // [planes, 1, segments, columns, lanes]
  int planes, down_segment, across_segment;
  Divider row_taps;
};

// An odd pitch spreads a column over the banks.
__host__ __device__ int PitchOf(int64_t columns) { return static_cast<int>(columns | 1); }

class RunningSum {
 public:
  __device__ float Add(int target, float term) {
    sum_ = (target == target_ ? sum_ : 0) + term;
    target_ = target;
    return sum_;
  }

 private:
  int target_ = INT_MIN;
  float sum_ = 0;
};

template <typename T, typename Offset>
__global__ void __launch_bounds__(kMaxThreads, 2)
    SlidingBackward(const __grid_constant__ FastProblem p, const PoolingBackwardArgs args,
                    const __grid_constant__ Tiles tiles) {
  constexpr int kBatch = 10;  // Loads in flight.
  extern __shared__ uint4 memory[];
  const int lanes = tiles.store.vectors.divisor(), rows = tiles.across.columns.divisor();
  const int columns = tiles.store.columns.divisor();
  const int middle_pitch = PitchOf(tiles.down.columns.divisor()) * lanes,
            pitch = PitchOf(columns) * lanes;
  // [planes, rows, output columns, lanes], [planes, rows, columns, lanes], and the first again.
  const int middle_size = tiles.planes * rows * middle_pitch;
  const uint32_t cleared = (middle_size + tiles.planes * rows * pitch + 3) / 4;
  auto* middle = reinterpret_cast<float*>(memory);
  float* sums = middle + middle_size;
  auto* middle_taps = reinterpret_cast<uint8_t*>(memory + cleared);
  for (uint32_t i = threadIdx.x; i < cleared; i += blockDim.x) memory[i] = {};

  const WorkGrid::Place block = tiles.blocks.At<false>(blockIdx.x);
  const int first_n = block.n * tiles.planes, first_c = block.vector * lanes;
  const int top = block.row * rows, left = block.column * columns;
  const int height = min(rows, p.h.input - top), width = min(columns, p.w.input - left);
  const Interval out_columns = p.w.WindowsOver(left, width);
  __syncthreads();

  for (uint32_t item = threadIdx.x; item < tiles.down.count; item += blockDim.x) {
    const WorkGrid::Place at = tiles.down.At<false>(item);
    const int n = first_n + at.n, c = first_c + at.vector, ow = out_columns.begin + at.column;
    const int first_row = at.row * tiles.down_segment,
              owned = min(tiles.down_segment, height - first_row);
    if (n >= p.outer || c >= p.inner || ow >= out_columns.end || owned <= 0) continue;
    const Interval windows = p.h.WindowsOver(top + first_row, owned);
    const int64_t first = p.OutputAt(n, 0, 0, ow) + c;
    const T* gradients = static_cast<const T*>(args.out_grad) + first;
    const Offset* offsets = static_cast<const Offset*>(args.offsets) + first;
    const int line = (at.n * rows + first_row) * middle_pitch + at.column * lanes + at.vector;
    RunningSum sum;
#pragma unroll 1
    for (int oh = windows.begin; oh < windows.end; oh += kBatch) {
      Pack<T, 1> gradient[kBatch];
      int tap[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const int real = min(oh + i, windows.end - 1);
        gradient[i] = Pack<T, 1>::Load(Advance(gradients, real, p.out_pitch));
        tap[i] = Pack<Offset, 1>::Load(Advance(offsets, real, p.out_pitch)).words[0];
      }
      const int start = p.h.Start<true>(oh) - top - first_row;
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const int kw = tiles.row_taps.Take(tap[i]), kh = tap[i];
        const int row = start + i * p.h.stride + kh;
        // An offset that means "no winner" lies below its window.
        if ((oh + i < windows.end) & (kh < p.h.ksize) & IsBelow(row, owned)) {
          middle[line + row * middle_pitch] = sum.Add(row, gradient[i].Float(0));
          middle_taps[line + row * middle_pitch] = kw;
        }
      }
    }
  }
  __syncthreads();

  for (uint32_t item = threadIdx.x; item < tiles.across.count; item += blockDim.x) {
    const WorkGrid::Place at = tiles.across.At<false>(item);
    const int first_column = at.row * tiles.across_segment,
              owned = min(tiles.across_segment, width - first_column);
    if (owned <= 0) continue;
    const Interval windows = p.w.WindowsOver(left + first_column, owned);
    const int row = at.n * rows + at.column;
    const int from = row * middle_pitch - out_columns.begin * lanes + at.vector;
    float* line = sums + row * pitch + first_column * lanes + at.vector;
    RunningSum sum;
    constexpr int kAhead = 5;  // The compiler cannot move loads past the stores by itself.
#pragma unroll 1
    for (int ow = windows.begin; ow < windows.end; ow += kAhead) {
      float gradient[kAhead];
      int tap[kAhead];
#pragma unroll
      for (int i = 0; i < kAhead; ++i) {
        gradient[i] = ow + i < windows.end ? middle[from + (ow + i) * lanes] : 0;
        // A cell that no output chose is zero, and its tap was never written.
        tap[i] = gradient[i] != 0 ? middle_taps[from + (ow + i) * lanes] : INT_MIN / 2;
      }
      const int start = p.w.Start<true>(ow) - left - first_column;
#pragma unroll
      for (int i = 0; i < kAhead; ++i) {
        const int column = start + i * p.w.stride + tap[i];
        if (IsBelow(column, owned)) line[column * lanes] = sum.Add(column, gradient[i]);
      }
    }
  }
  __syncthreads();

  for (uint32_t item = threadIdx.x; item < tiles.store.count; item += blockDim.x) {
    const WorkGrid::Place at = tiles.store.At<false>(item);
    const int n = first_n + at.n, c = first_c + at.vector, first_row = at.row * tiles.down_segment;
    if (n >= p.outer || c >= p.inner || at.column >= width) continue;
    const float* from = sums + (at.n * rows + first_row) * pitch + at.column * lanes + at.vector;
    T* to = static_cast<T*>(args.x_grad) + p.InputAt(n, 0, top + first_row, left + at.column) + c;
    const int owned = min(tiles.down_segment, height - first_row);
#pragma unroll 4
    for (int r = 0; r < owned; ++r)
      Pack<T, 1>::FromFloats({from[r * pitch]}).Store(Advance(to, r, p.pitch));
  }
}

// Cuts lines until there is work for a block, but not below two windows, as each segment walks one
// window's worth more than it owns.
int64_t SegmentOf(int64_t length, int64_t lines, int64_t ksize) {
  return EvenPiece(length, Max(CeilDiv(length, Max(320 / lines, 1)), Max(2 * ksize, 8)));
}

// At stride 1 and with one divisor, the average's gradient is an average of the output's.
PlanOr<BackwardPlan> PlanAverage(const PoolingProblem& problem) {
  PoolingProblem mirrored = problem;
  mirrored.divisor_override =
      problem.divisor_override != 0 ? problem.divisor_override : problem.taps();
  if (FastProblem(problem, false).fixed_divisor == 0) return Decline("the divisor varies");
  for (Axis* axis : {&mirrored.d, &mirrored.h, &mirrored.w}) {
    if (axis->stride != 1 || axis->pad_begin >= axis->ksize || axis->pad_end >= axis->ksize) {
      return Decline("the stride is not 1, or a window is all padding");
    }
    std::swap(axis->input, axis->output);
    axis->pad_begin = axis->ksize - 1 - axis->pad_begin;
    axis->pad_end = axis->ksize - 1 - axis->pad_end;
  }
  const auto forward = PlanSlidingForward(mirrored).plan();
  if (!forward) return Decline("the window is too small or too large");
  return OwnPlan<BackwardPlan>(problem, [forward](const PoolingBackwardArgs& args) {
    forward->run({.x = args.out_grad, .out = args.x_grad, .stream = args.stream});
  });
}

}  // namespace

PlanOr<BackwardPlan> PlanSlidingBackward(const PoolingProblem& problem) {
  if (auto decline = CheckLimits(problem)) return *decline;
  if (problem.type == PoolingType::kLp) return Decline("it does not take Lp pooling");
  if (!problem.d.IsAbsent()) return Decline("the input has three spatial axes");
  if (!problem.h.IsPlain() || !problem.w.IsPlain())
    return Decline("the window is adaptive or dilated");
  if (problem.type == PoolingType::kAvg) return PlanAverage(problem);
  if (problem.w.ksize > 256 || problem.offset_bytes > 2)
    return Decline("the window is over 256 wide");

  const FastProblem p(problem, true);
  const auto out_columns = [&](const TileShape& tile) {
    return Min(p.w.output, (tile.columns + p.w.ksize - 2) / p.w.stride + 1);
  };
  const auto bytes = [&](const TileShape& tile) {
    const int64_t per_row = PitchOf(out_columns(tile)) * 5 + PitchOf(tile.columns) * 4;
    return tile.planes * (tile.rows * tile.lanes * per_row + 16);
  };
  const auto tile =
      FitTile({1, p.h.input, p.w.input, EvenPiece(p.inner, 16)}, p.outer, 1, 6144, bytes);
  if (!tile) return Decline("the window does not fit in shared memory");
  const auto [planes, rows, columns, lanes] = *tile;
  const int64_t groups = CeilDiv(p.outer, planes), tile_rows = CeilDiv(p.h.input, rows);
  const int64_t tile_columns = CeilDiv(p.w.input, columns), lane_groups = CeilDiv(p.inner, lanes);
  if (!WorkGrid::CanCount(groups * tile_rows * tile_columns * lane_groups)) {
    return Decline("it would need too many blocks");
  }
  const int64_t down = SegmentOf(rows, planes * out_columns(*tile) * lanes, p.h.ksize);
  const int64_t across = SegmentOf(columns, planes * rows * lanes, p.w.ksize);
  const Tiles tiles{{groups, 1, tile_rows, tile_columns, lane_groups},
                    {planes, 1, CeilDiv(rows, down), out_columns(*tile), lanes},
                    {planes, 1, CeilDiv(columns, across), rows, lanes},
                    {planes, 1, CeilDiv(rows, down), columns, lanes},
                    static_cast<int>(planes),
                    static_cast<int>(down),
                    static_cast<int>(across),
                    Divider(p.w.ksize)};
  const Grid grid{tiles.blocks.count,
                  ThreadsForItems(Max(tiles.down.count, tiles.across.count), kMaxThreads),
                  static_cast<size_t>(bytes(*tile))};
  return OwnPlan<BackwardPlan>(problem, [p, tiles, grid](const PoolingBackwardArgs& args) {
    TunedTypes::Visit(p.problem.dtype, [&]<typename T>() {
      Launch(
          p.problem.offset_bytes == 1 ? SlidingBackward<T, uint8_t> : SlidingBackward<T, uint16_t>,
          grid, args.stream, p, args, tiles);
    });
  });
}

}  // namespace plo::detail::cuda
