// Max pooling's gradient where many windows cover each input, at a cost that does not depend on the
// window. All outputs of one column that chose the same input row also chose the same tap of it, so
// the scatter splits into one down the columns and one along the rows. In each, a thread owns the
// line that it adds to and walks it in order: no atomics, and the same bits on every run.

#include "math/cuda/pack.cuh"
#include "math/cuda/pooling.h"
#include "math/cuda/pooling_tiles.cuh"

namespace plo::detail::cuda {
namespace {

struct Tiles {
  Strips blocks;  // [plane groups, 1, tile rows, tile columns, lane groups]
  Strips down;    // [planes, 1, 1, output columns, lanes]
  Strips across;  // [planes, 1, rows, 1, lanes]
  Strips cells;   // [planes, 1, rows, columns, lanes]
  Divider row_taps;
  int planes;
};

// An odd pitch spreads a column over the banks.
__host__ __device__ int64_t PitchOf(int64_t columns) { return columns | 1; }

template <typename T, typename Offset>
__global__ void __launch_bounds__(kTileThreads)
    SlidingBackward(const __grid_constant__ FastProblem p, const PoolingBackwardArgs args,
                    const __grid_constant__ Tiles tiles) {
  constexpr int kBatch = 8;  // Loads in flight.
  extern __shared__ uint4 memory[];
  const int lanes = tiles.cells.vectors.divisor(), rows = tiles.cells.rows.divisor();
  const int columns = tiles.cells.columns.divisor();
  const int middle_pitch = static_cast<int>(PitchOf(tiles.down.columns.divisor())) * lanes;
  const int pitch = static_cast<int>(PitchOf(columns)) * lanes;
  // [planes, input rows, output columns, lanes] twice, and [planes, input rows, input columns,
  // lanes].
  const int middle_size = tiles.planes * rows * middle_pitch;
  const int floats = middle_size + tiles.planes * rows * pitch;
  auto* __restrict__ middle = reinterpret_cast<float*>(memory);
  float* __restrict__ sums = middle + middle_size;
  auto* __restrict__ middle_taps = reinterpret_cast<uint8_t*>(memory + (floats + 3) / 4);
  for (int i = static_cast<int>(threadIdx.x); i < (floats + 3) / 4;
       i += static_cast<int>(blockDim.x)) {
    memory[i] = {};
  }

  const Strips::Place block = tiles.blocks[static_cast<int>(blockIdx.x)];
  const int first_n = block.n * tiles.planes, first_c = block.vector * lanes;
  const int top = block.row * rows, left = block.column * columns;
  const int height = min(rows, p.h.input - top), width = min(columns, p.w.input - left);
  const Interval out_rows{p.h.Windows(top).begin, p.h.Windows(top + height - 1).end};
  const int first_ow = p.w.Windows(left).begin;
  const int out_columns = p.w.Windows(left + width - 1).end - first_ow;
  __syncthreads();

  for (uint32_t item = threadIdx.x; item < tiles.down.count; item += blockDim.x) {
    const Strips::Place at = tiles.down[static_cast<int>(item)];
    const int n = first_n + at.n, c = first_c + at.vector;
    if (n >= p.outer || c >= p.inner || at.column >= out_columns) continue;
    const int64_t first = p.OutputAt(n, 0, 0, first_ow + at.column) + c;
    const T* gradients = static_cast<const T*>(args.out_grad) + first;
    const Offset* offsets = static_cast<const Offset*>(args.offsets) + first;
    const int line = at.n * rows * middle_pitch + at.column * lanes + at.vector;
#pragma unroll 1
    for (int oh = out_rows.begin; oh < out_rows.end; oh += kBatch) {
      Pack<T, 1> gradient[kBatch];
      int tap[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const bool valid = oh + i < out_rows.end;
        gradient[i] = Pack<T, 1>::Load(gradients + (oh + i) * p.out_pitch, valid);
        tap[i] = Pack<Offset, 1>::Load(offsets + (oh + i) * p.out_pitch, valid, 0xffff).words[0];
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const int kw = tiles.row_taps.Take(tap[i]), kh = tap[i];
        const int row = p.h.Start<true>(oh + i) + kh * p.h.dilation - top;
        if (kh >= p.h.ksize || !IsBelow(row, height)) continue;
        middle[line + row * middle_pitch] += gradient[i].Float(0);
        middle_taps[line + row * middle_pitch] = kw;
      }
    }
  }
  __syncthreads();

  for (uint32_t item = threadIdx.x; item < tiles.across.count; item += blockDim.x) {
    const Strips::Place at = tiles.across[static_cast<int>(item)];
    const int from = (at.n * rows + at.row) * middle_pitch + at.vector;
    float* line = sums + (at.n * rows + at.row) * pitch + at.vector;
    const int start = p.w.Start<true>(first_ow) - left;
#pragma unroll 4
    for (int i = 0; i < out_columns; ++i) {
      // A cell that no output chose is zero, and its tap was never written.
      const float gradient = middle[from + i * lanes];
      const int column = start + i * p.w.stride + middle_taps[from + i * lanes] * p.w.dilation;
      if (gradient != 0 && IsBelow(column, width)) line[column * lanes] += gradient;
    }
  }
  __syncthreads();

  for (uint32_t item = threadIdx.x; item < tiles.cells.count; item += blockDim.x) {
    const Strips::Place at = tiles.cells[static_cast<int>(item)];
    const int n = first_n + at.n, c = first_c + at.vector;
    if (n >= p.outer || c >= p.inner || at.row >= height || at.column >= width) continue;
    const float sum = sums[(at.n * rows + at.row) * pitch + at.column * lanes + at.vector];
    Pack<T, 1>::FromFloats({sum}).Store(static_cast<T*>(args.x_grad) +
                                        p.InputAt(n, 0, top + at.row, left + at.column) + c);
  }
}

}  // namespace

PlanOr<BackwardPlan> PlanSlidingBackward(const PoolingProblem& p) {
  if (auto decline = CheckLimits(p)) return *decline;
  if (p.type != PoolingType::kMax) return Decline("it takes only max pooling");
  if (!p.d.IsAbsent() || p.h.IsAbsent()) return Decline("the input does not have two spatial axes");
  if (p.h.adaptive || p.w.adaptive) return Decline("the windows are adaptive");
  if (p.overlap() <= 9) return Decline("at most 9 windows cover an element");
  if (p.w.ksize > 256 || p.offset_bytes > 2) return Decline("the window is over 256 wide");

  const auto out_columns = [&](const TileShape& tile) {
    return Min(p.w.output, (tile.columns + p.w.span() - 2) / p.w.stride + 1);
  };
  const auto bytes = [&](const TileShape& tile) {
    const int64_t per_row = PitchOf(out_columns(tile)) * 5 + PitchOf(tile.columns) * 4;
    return tile.planes * (tile.rows * tile.lanes * per_row + 16);
  };
  const auto tile =
      FitTile({1, p.h.input, p.w.input, EvenPiece(p.inner, 16)}, p.outer, 1, 4096, bytes);
  if (!tile) return Decline("the window does not fit in shared memory");
  const int64_t plane_groups = CeilDiv(p.outer, tile->planes),
                down = CeilDiv(p.h.input, tile->rows);
  const int64_t across = CeilDiv(p.w.input, tile->columns), groups = CeilDiv(p.inner, tile->lanes);
  if (!Strips::CanCount(plane_groups * down * across * groups)) {
    return Decline("it would need too many blocks");
  }
  const Tiles tiles{{plane_groups, 1, down, across, groups},
                    {tile->planes, 1, 1, out_columns(*tile), tile->lanes},
                    {tile->planes, 1, tile->rows, 1, tile->lanes},
                    {tile->planes, 1, tile->rows, tile->columns, tile->lanes},
                    Divider(p.w.ksize),
                    static_cast<int>(tile->planes)};
  const Grid grid{tiles.blocks.count, ThreadsForItems(Max(tiles.down.count, kTileThreads)),
                  static_cast<size_t>(bytes(*tile))};
  return OwnPlan<BackwardPlan>(
      p, [fast = FastProblem(p, false), tiles, grid](const PoolingBackwardArgs& args) {
        TunedTypes::Visit(fast.exact.dtype, [&]<typename T>() {
          Launch(fast.exact.offset_bytes == 1 ? SlidingBackward<T, uint8_t>
                                              : SlidingBackward<T, uint16_t>,
                 grid, args.stream, fast, args, tiles);
        });
      });
}

}  // namespace plo::detail::cuda
