// The gradient as a scatter, which costs instructions for each output and hardly any for an input.
// A block clears one stretch of the result in shared memory, lets each window over it add its
// gradient, and stores it 16 bytes at a time. Windows that overlap take turns, in a fixed order.

#include <bit>

#include "math/cuda/pack.cuh"
#include "math/pooling/cuda/geometry.cuh"

namespace plo::detail::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int64_t kMostTurns = 16, kMostAveraged = 512;

// A tile is cut from one axis. It has the whole of each later one, and one position of each
// earlier.
struct Tiles {
  WorkGrid all;
  int samples, slabs, rows, columns;
  WorkGrid windows;  // That cover a tile, at most.
  Divider row_taps, slab_rows;
  // Windows so many apart on an axis have no input in common.
  Divider slab_turns, row_turns, column_turns;
};

// kPlanar promises one channel, no depth, plain axes, offsets of one byte, turns that are powers of
// two, and that a tile's windows are adjacent in memory.
template <bool kPlanar>
class Tile {
 public:
  __device__ Tile(const FastProblem& p, const Tiles& tiles) : p_(p), tiles_(tiles) {
    const WorkGrid::Place at = tiles.all.At<!kPlanar>(blockIdx.x);
    const auto piece = [](int number, int size, int total) {
      return Interval{number * size, min((number + 1) * size, total)};
    };
    samples_ = piece(at.n, tiles.samples, p.outer);
    z_ = kPlanar ? Interval{0, 1} : piece(at.slab, tiles.slabs, p.d.input);
    y_ = piece(at.row, tiles.rows, p.h.input);
    x_ = piece(at.column, tiles.columns, p.w.input);
    od_ = kPlanar ? Interval{0, 1} : p.d.WindowsOver(z_.begin, Size(z_));
    oh_ = p.h.WindowsOver(y_.begin, Size(y_));
    ow_ = p.w.WindowsOver(x_.begin, Size(x_));
  }

  __device__ int64_t first_input() const {
    return p_.InputAt(samples_.begin, z_.begin, y_.begin, x_.begin);
  }
  __device__ int64_t first_output() const {
    return p_.OutputAt(samples_.begin, 0, kPlanar ? oh_.begin : 0, kPlanar ? ow_.begin : 0);
  }
  __device__ int window_count() const {
    return kPlanar ? Size(samples_) * max(Size(oh_), 0) * Size(ow_)
                   : static_cast<int>(tiles_.windows.count);
  }
  __device__ int size() const { return Size(samples_) * Size(z_) * Size(y_) * Size(x_) * inner(); }

  // Its sample is counted from the tile's first, and its vector is a channel.
  __device__ WorkGrid::Place Window(int number) const {
    const WorkGrid& grid = tiles_.windows;
    WorkGrid::Place at;
    at.vector = kPlanar ? 0 : grid.vectors.Take(number);
    at.column = ow_.begin + grid.columns.Take(number);
    at.row = oh_.begin + grid.rows.Take(number);
    at.slab = kPlanar ? 0 : od_.begin + grid.slabs.Take(number);
    at.n = number;
    return at;
  }

  __device__ bool IsCoveredBy(int number, const WorkGrid::Place& at) const {
    if (kPlanar) return number < window_count();
    return at.n < Size(samples_) && at.slab < od_.end && at.row < oh_.end && at.column < ow_.end;
  }

  // From first_output().
  __device__ int OutputOf(int number, const WorkGrid::Place& at) const {
    if (kPlanar) return number;
    const int slab = at.n * p_.d.output + at.slab;
    return ((slab * p_.h.output + at.row) * p_.w.output + at.column) * p_.inner + at.vector;
  }

  __device__ int TurnOf(WorkGrid::Place at) const {
    const int rows = tiles_.row_turns.divisor(), columns = tiles_.column_turns.divisor();
    if (kPlanar) return (at.row & (rows - 1)) * columns + (at.column & (columns - 1));
    return (tiles_.slab_turns.Take(at.slab) * rows + tiles_.row_turns.Take(at.row)) * columns +
           tiles_.column_turns.Take(at.column);
  }

  // From first_input(), as the next is.
  __device__ int WinnerOf(const WorkGrid::Place& at, int offset) const {
    if (!kPlanar && p_.problem.offset_bytes > 2) return InputOf(at, 0, 0, offset);
    const int x = p_.w.Start<kPlanar>(at.column), y = p_.h.Start<kPlanar>(at.row);
    if (kPlanar) return InputOf(at, 0, y, x) + p_.Distance<false>(offset);
    const int kw = tiles_.row_taps.Take(offset), kh = tiles_.slab_rows.Take(offset);
    return InputOf(at, p_.d.Start(at.slab) + offset * p_.d.dilation, y + kh * p_.h.dilation,
                   x + kw * p_.w.dilation);
  }

  // Of a window on plain axes, those in the tile.
  template <typename F>
  __device__ void ForEachTap(const WorkGrid::Place& at, const F& visit) const {
    const auto within = [](const FastAxis& axis, int window, Interval own) {
      const int start = axis.Start<true>(window);
      return Interval{max(start, own.begin), min(start + axis.ksize, own.end)};
    };
    const Interval slabs = kPlanar ? z_ : within(p_.d, at.slab, z_),
                   rows = within(p_.h, at.row, y_), columns = within(p_.w, at.column, x_);
#pragma unroll 1
    for (int z = slabs.begin; z < slabs.end; ++z) {
      int row = InputOf(at, z, rows.begin, columns.begin);
#pragma unroll 1
      for (int y = rows.begin; y < rows.end; ++y, row += p_.pitch) {
#pragma unroll 1
        for (int x = 0; x < Size(columns); x += 4) {
#pragma unroll
          for (int i = x; i < x + 4; ++i) {
            if (i < Size(columns)) visit(row + i * inner());
          }
        }
      }
    }
  }

 private:
  static __device__ int Size(Interval interval) { return interval.end - interval.begin; }
  __device__ int inner() const { return kPlanar ? 1 : p_.inner; }

  __device__ int InputOf(const WorkGrid::Place& at, int z, int y, int x) const {
    const int slab = kPlanar ? at.n : at.n * p_.d.input + z - z_.begin;
    return ((slab * p_.h.input + y - y_.begin) * p_.w.input + x - x_.begin) * inner() + at.vector;
  }

  const FastProblem& p_;
  const Tiles& tiles_;
  Interval samples_, z_, y_, x_, od_, oh_, ow_;
};

// All ones means no winner.
__device__ uint32_t LoadOffset(const uint8_t* offsets, int bytes, int at, bool valid) {
  if (bytes == 1) return Pack<uint8_t, 1>::Load(offsets + at, valid, UINT8_MAX).words[0];
  if (bytes == 2)
    return Pack<uint16_t, 1>::Load(Advance(offsets, at, 2), valid, UINT16_MAX).words[0];
  return Pack<uint32_t, 1>::Load(Advance(offsets, at, 4), valid, UINT32_MAX).words[0];
}

// Both pointers are the same count of elements past a multiple of 16 bytes of `to`.
template <typename T, typename Cell>
__device__ void StoreRun(const Cell* from, T* to, int count) {
  constexpr int V = 16 / sizeof(T);
  const auto store = [&]<int kCount>(int at) {
    Pack<Cell, kCount> cells{};
    memcpy(&cells, __builtin_assume_aligned(from + at, Min(sizeof(Cell) * kCount, 16)),
           sizeof(Cell) * kCount);
    if constexpr (std::is_same_v<T, Cell>) {
      cells.Store(to + at);
    } else {
      Cell sums[kCount];
      memcpy(sums, &cells, sizeof(sums));
      Pack<T, kCount>::FromFloats(sums).Store(to + at);
    }
  };
  const auto thread = static_cast<int>(threadIdx.x);
  const int head = min(static_cast<int>(-reinterpret_cast<uintptr_t>(to) / sizeof(T) % V), count);
  const int tail = head + (count - head) / V * V;
#pragma unroll 2
  for (int at = head + thread * V; at < tail; at += kThreads * V) store.template operator()<V>(at);
  const int single = thread < head ? thread : tail + thread - head;
  if (single < count) store.template operator()<1>(single);
}

enum class Gift : uint8_t { kToWinner, kAddedToWinner, kToEachTap };

template <typename T, Gift kGift>
using CellOf = std::conditional_t<kGift == Gift::kAddedToWinner, Compute<T>, T>;

template <typename T, Gift kGift, bool kPlanar>
__global__ void __launch_bounds__(kThreads, 8)
    ScatterBackward(const __grid_constant__ BackwardCall call,
                    const __grid_constant__ Tiles tiles) {
  using Cell = CellOf<T, kGift>;
  using Real = Compute<T>;
  constexpr int kBatch = kPlanar ? 6 : 4;  // Outputs whose loads are in flight together.
  extern __shared__ uint4 memory[];
  const FastProblem& p = call.p;
  const Tile<kPlanar> tile(p, tiles);
  const int thread = static_cast<int>(threadIdx.x), size = tile.size();
  T* const result = static_cast<T*>(call.args.x_grad) + tile.first_input();
  const auto shift = static_cast<int>(reinterpret_cast<uintptr_t>(result) % 16 / sizeof(T));
  Cell* const cells = reinterpret_cast<Cell*>(memory) + shift;
  const int vectors = ((shift + size) * static_cast<int>(sizeof(Cell)) + 15) / 16;
#pragma unroll 4
  for (int i = thread; i < vectors; i += kThreads) memory[i] = {};

  const T* const gradients = static_cast<const T*>(call.args.out_grad) + tile.first_output();
  const int offset_bytes = kPlanar ? 1 : p.problem.offset_bytes;
  const auto* const offsets =
      static_cast<const uint8_t*>(call.args.offsets) + tile.first_output() * offset_bytes;
  const int turns =
      tiles.slab_turns.divisor() * tiles.row_turns.divisor() * tiles.column_turns.divisor();
  const auto put = [&](int cell, Real value) {
    Pack<T, 1>::FromFloats({value}).Store(cells + cell);
  };
#pragma unroll 1
  for (int first = 0; first < tile.window_count(); first += kThreads * kBatch) {
    WorkGrid::Place windows[kBatch];
    Pack<T, 1> packs[kBatch];
    bool covers[kBatch];
    uint32_t records[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int number = first + i * kThreads + thread;
      windows[i] = tile.Window(number);
      covers[i] = tile.IsCoveredBy(number, windows[i]);
      const int output = tile.OutputOf(number, windows[i]);
      packs[i] = Pack<T, 1>::Load(gradients + output, covers[i]);
      if (kGift != Gift::kToEachTap)
        records[i] = LoadOffset(offsets, offset_bytes, output, covers[i]);
    }
    if (kGift != Gift::kAddedToWinner && first == 0) __syncthreads();
    int winners[kBatch], own_turns[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const WorkGrid::Place& at = windows[i];
      if constexpr (kGift == Gift::kToEachTap) {
        if (!covers[i]) continue;
        Real scale = 0;
        if constexpr (sizeof(T) == 8) {
          scale = 1 / p.ExactDivisor(at.slab, at.row, at.column);
        } else {
          scale = p.fixed_divisor != 0 ? p.fixed_scale
                                       : __fdividef(1, p.Divisor<true>(at.slab, at.row, at.column));
        }
        const Real share = fma(packs[i].Float(0), scale, Real{0});
        tile.ForEachTap(at, [&](int cell) { put(cell, share); });
      } else {
        winners[i] = tile.WinnerOf(at, static_cast<int>(records[i]));
        const bool gives =
            (records[i] != UINT32_MAX >> (32 - 8 * offset_bytes)) & IsBelow(winners[i], size);
        own_turns[i] = tile.TurnOf(at) | (gives ? 0 : -1);
        // As a sum from 0 does, this drops the sign of -0.
        if (kGift == Gift::kToWinner && gives) put(winners[i], packs[i].Float(0) + 0);
      }
    }
    if constexpr (kGift == Gift::kAddedToWinner) {
#pragma unroll 1
      for (int turn = 0; turn < turns; ++turn) {
        __syncthreads();
        Real sums[kBatch];
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
          if (own_turns[i] == turn) sums[i] = cells[winners[i]];
        }
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
          if (own_turns[i] == turn) cells[winners[i]] = sums[i] + packs[i].Float(0);
        }
      }
    }
  }
  __syncthreads();
  StoreRun(cells, result, size);
}

// Of at most so many cells, and fewer where that gives the GPU more blocks.
Tiles CutIntoTiles(const PoolingProblem& p, int64_t most_cells) {
  const int64_t to_fill = p.input_size() / (8 * CurrentGpu().multiprocessors);
  int64_t room = Max(Min(most_cells, Max(to_fill, most_cells / 4)) / p.inner, 1);
  const auto cut = [&](int64_t total, int64_t step) {
    const int64_t piece = EvenPiece(total, room);
    const int64_t whole_steps = EvenPiece(CeilDiv(total, step), room / step) * step;
    const int64_t size = room < total && room >= step ? whole_steps : piece;
    room = size == total ? room / total : 1;
    return size;
  };
  const int64_t columns = cut(p.w.input, p.w.stride), rows = cut(p.h.input, p.h.stride),
                slabs = cut(p.d.input, p.d.stride), samples = cut(p.outer, 1);
  const auto windows = [](const Axis& axis, int64_t size) {
    int64_t most = 1;
    for (int64_t first = 0; first < axis.input; first += size) {
      const Range over{axis.Windows(first).begin,
                       axis.Windows(Min(first + size, axis.input) - 1).end};
      most = Max(most, over.size());
    }
    return most;
  };
  return {{CeilDiv(p.outer, samples), CeilDiv(p.d.input, slabs), CeilDiv(p.h.input, rows),
           CeilDiv(p.w.input, columns), 1},
          static_cast<int>(samples),
          static_cast<int>(slabs),
          static_cast<int>(rows),
          static_cast<int>(columns),
          {samples, windows(p.d, slabs), windows(p.h, rows), windows(p.w, columns), p.inner},
          Divider(p.w.ksize),
          Divider(p.h.ksize),
          Divider(p.d.MaxWindows()),
          Divider(p.h.MaxWindows()),
          Divider(p.w.MaxWindows())};
}

template <typename T, Gift kGift>
PlanOr<BackwardPlan> PlanTiles(const PoolingProblem& p) {
  constexpr int64_t kCell = sizeof(CellOf<T, kGift>);
  constexpr int64_t kSmallTile = (20 << 10) / kCell, kLargeTile = (36 << 10) / kCell;
  if (p.inner > kSmallTile) return Decline("a position's channels overfill a tile");
  const auto is_simple = [](const Axis& axis) {
    return axis.IsClampable() && std::has_single_bit(static_cast<uint64_t>(axis.MaxWindows()));
  };
  const bool is_flat =
      p.inner == 1 && p.d.IsAbsent() && p.offset_bytes <= 1 && is_simple(p.h) && is_simple(p.w);
  // Small tiles leave room for more blocks; large ones have fewer windows in common.
  const bool is_small = is_flat ? p.h.ksize * p.w.input <= kSmallTile / 4 || p.h.IsAbsent()
                                : p.overlap() == 1 && p.inner == 1;
  const Tiles tiles = CutIntoTiles(p, is_small ? kSmallTile : kLargeTile);
  if (tiles.samples * p.output_plane() * p.inner > INT32_MAX)
    return Decline("a tile's samples have over 2^31 outputs");
  const bool is_planar = is_flat && (tiles.columns == p.w.input || p.h.IsAbsent());
  const auto kernel =
      is_planar ? ScatterBackward<T, kGift, true> : ScatterBackward<T, kGift, false>;
  // The cells begin up to 7 past the start of the memory.
  const int64_t cells = p.inner * tiles.samples * tiles.slabs * tiles.rows * tiles.columns + 8;
  const Grid grid{tiles.all.count, kThreads, static_cast<size_t>(RoundUp(cells * kCell, 16))};
  const FastProblem fast(p, false);
  return OwnPlan<BackwardPlan>(p, [=](const PoolingBackwardArgs& args) {
    Launch(kernel, grid, args.stream, BackwardCall{fast, args}, tiles);
  });
}

}  // namespace

PlanOr<BackwardPlan> PlanScatteringBackward(const PoolingProblem& problem) {
  if (problem.type == PoolingType::kLp) return Decline("it does not take Lp pooling");
  if (auto decline = CheckCoordinates(problem)) return *decline;
  if (!WorkGrid::CanCount(problem.input_size() / kWarp))
    return Decline("it would need over 2^31 blocks");
  const bool is_max = problem.type == PoolingType::kMax;
  const bool is_plain = problem.d.IsPlain() && problem.h.IsPlain() && problem.w.IsPlain();
  if (!is_max && (!is_plain || problem.overlap() > 1 || problem.taps() > kMostAveraged))
    return Decline("an average's windows overlap, are uneven or dilated, or have over {} taps",
                   kMostAveraged);
  if (problem.overlap() > kMostTurns)
    return Decline("over {} windows may cover an element", kMostTurns);
  PlanOr<BackwardPlan> answer = Decline("it does not take {}", problem.dtype);
  Types<float, double, Float16, BFloat16>::Visit(problem.dtype, [&]<typename T>() {
    if (!is_max) {
      answer = PlanTiles<T, Gift::kToEachTap>(problem);
    } else {
      answer = problem.overlap() > 1 ? PlanTiles<T, Gift::kAddedToWinner>(problem)
                                     : PlanTiles<T, Gift::kToWinner>(problem);
    }
  });
  return answer;
}

}  // namespace plo::detail::cuda
