#pragma once

// How the tuned forward kernels address and write their results.

#include "math/cuda/pack.cuh"
#include "math/pooling/cuda/geometry.cuh"

namespace plo::detail::cuda {

struct ForwardCall {
  FastProblem p;
  PoolingForwardArgs args;
};

// Where results go: `count` rows of one column of the output, V channels each.
struct Column {
  __device__ Column(const FastProblem& p, int n, int od, int oh, int ow, int c, int count)
      : n(n),
        od(od),
        oh(oh),
        ow(ow),
        c(c),
        count(count),
        index(p.OutputAt(n, od, oh, ow) + c),
        step(p.out_pitch) {}

  int n, od, oh, ow, c, count;
  int64_t index;  // Of the first.
  int step;       // From one to the next.
  // If not zero, the threads of the warp that write together; each odd one has the channels that
  // follow its neighbour's.
  uint32_t in_pairs = 0;
};

// The slow path: calls redo(element, for_each_tap) for each element of the column, as a Column of
// its own; for_each_tap(visit) calls visit(value, tap, position) in row-major order. It is inlined
// and in 32 bits because a call to the reference would double the kernels' registers.
template <typename T, int V, typename F>
__device__ void ForEachElement(const ForwardCall& call, Column column, const F& redo) {
  const FastProblem& p = call.p;
#pragma unroll 1
  for (int i = 0; i < column.count * V; ++i) {
    const Column at(p, column.n, column.od, column.oh + i / V, column.ow, column.c + i % V, 1);
    redo(at, [&](const auto& visit) {
#pragma unroll 1
      for (int row = 0; row < p.d.ksize * p.h.ksize; ++row) {
        const int z = p.d.Start(at.od) + row / p.h.ksize * p.d.dilation;
        const int y = p.h.Start(at.oh) + row % p.h.ksize * p.h.dilation;
        if (!IsBelow(z, p.d.Limit(at.od)) || !IsBelow(y, p.h.Limit(at.oh))) continue;
        const T* from = static_cast<const T*>(call.args.x) + p.InputAt(at.n, z, y, 0) + at.c;
#pragma unroll 1
        for (int kw = 0, x = p.w.Start(at.ow); kw < p.w.ksize; ++kw, x += p.w.dilation) {
          if (!IsBelow(x, p.w.Limit(at.ow))) continue;
          visit(Pack<T, 1>::Load(from + x * p.inner).Float(0), row * p.w.ksize + kw,
                p.Position(z, y, x));
        }
      }
    });
  }
}

// Two threads with adjacent values trade half of them, so that each store fills 32-byte sectors.
template <typename Word, int V>
__device__ void StoreInPairs(uint32_t threads, const int (&values)[V], Word* to, bool valid) {
  constexpr int kPiece = 16 / sizeof(Word);
  const bool odd = threadIdx.x % 2 == 1;
  Word* first = to + (odd ? kPiece - V : 0);
#pragma unroll
  for (int at = 0; at < V; at += 2 * kPiece) {
    int of_even[kPiece], of_odd[kPiece];
#pragma unroll
    for (int i = 0; i < kPiece; ++i) {
      const int low = values[at + i], high = values[at + kPiece + i];
      const int traded = __shfl_xor_sync(threads, odd ? low : high, 1);
      of_even[i] = odd ? traded : low;
      of_odd[i] = odd ? high : traded;
    }
    if (!valid) continue;
    Pack<Word, kPiece>::FromInts(of_even).Store(first + at);
    Pack<Word, kPiece>::FromInts(of_odd).Store(first + V + at);
  }
}

// Writes values_of(row, channel).
template <int R, int V, typename Word, typename F>
__device__ void WriteInts(Word* tensor, Column column, const F& values_of) {
  Word* first = tensor + column.index;
#pragma unroll
  for (int o = 0; o < R; ++o) {
    int values[V];
#pragma unroll
    for (int i = 0; i < V; ++i) values[i] = values_of(o, i);
    if constexpr (sizeof(Word) * V > 32) {
      if (column.in_pairs != 0) {
        StoreInPairs(column.in_pairs, values, Advance(first, o, column.step), o < column.count);
        continue;
      }
    }
    if (o < column.count) Pack<Word, V>::FromInts(values).Store(Advance(first, o, column.step));
  }
}

// Writes the mask and the offsets, given the winner's tap number and position for each row and
// channel.
template <int R, int V, typename Tap, typename Position>
__device__ void WriteWinners(const ForwardCall& call, Column column, const Tap& tap,
                             const Position& position) {
  const FastProblem& p = call.p;
  if (p.problem.offset_bytes == 1) {
    WriteInts<R, V>(static_cast<uint8_t*>(call.args.offsets), column, tap);
  } else if (p.problem.offset_bytes == 2) {
    WriteInts<R, V>(static_cast<uint16_t*>(call.args.offsets), column, tap);
  }
  if (p.problem.mask_bytes == 4) {
    WriteInts<R, V>(static_cast<int32_t*>(call.args.mask), column, position);
  } else if (p.problem.mask_bytes == 8) {
    WriteInts<R, V>(static_cast<int64_t*>(call.args.mask), column, position);
  }
}

// By the definition.
template <typename T, int V, bool kIndex>
__device__ void RedoMaxima(const ForwardCall& call, Column column) {
  ForEachElement<T, V>(call, column, [&](Column at, const auto& for_each_tap) {
    Compute<T> best = -INFINITY;
    int best_tap = -1, best_position = -1;
    for_each_tap([&](Compute<T> value, int tap, int position) {
      if (isnan(value) ? call.p.problem.propagate_nan : value > best || best_tap < 0) {
        best = value;
        best_tap = tap;
        best_position = position;
      }
    });
    Pack<T, 1>::FromFloats({best}).Store(static_cast<T*>(call.args.out) + at.index);
    if constexpr (kIndex) {
      WriteWinners<1, 1>(
          call, at, [&](int, int) { return best_tap; }, [&](int, int) { return best_position; });
    }
  });
}

}  // namespace plo::detail::cuda
