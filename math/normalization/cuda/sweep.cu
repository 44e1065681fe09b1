// A chunk is one thread's four elements, or its one where four would not be aligned. A pass that
// sums goes forward through memory, and the pass after it backward, so that it starts on what is
// still in the L2 cache.

#include <bit>

#include "math/base/unroll.h"
#include "math/cuda/launch.cuh"
#include "math/normalization/passes.h"
#include "math/normalization/sweep.h"

namespace plo::detail::cuda {
namespace {

constexpr int kThreads = 256, kWide = 4;
// Of one thread, in float32.
constexpr int64_t kMostTerms = 1024;

// The registers allow so many blocks on a multiprocessor.
constexpr int BlocksFor(int inputs) { return inputs == 3 ? 3 : 4; }
// The chunks that a thread loads before it uses any.
constexpr int AheadFor(size_t chunk_bytes, int inputs) {
  return chunk_bytes == 16 ? (inputs == 1 ? 4 : 2) : (inputs == 1 ? 8 : 4);
}

// Where the inner axis is 1, a block is some rows of threads, each of which keeps its channels. The
// blocks are all resident at once, and take turns at a sample's rows. Otherwise a team within a
// warp takes a piece of one slot's chunks.
struct Tiling {
  Tiling(const SweepView& v, DType dtype, int inputs) {
    const int64_t length = v.inner == 1 ? v.channels : v.inner;
    width = dtype != DType::kFloat64 && length % kWide == 0 ? kWide : 1;
    line = length / width;
    const int64_t ahead = AheadFor(width * SizeOf(dtype), inputs);
    if (v.inner == 1) {
      team = static_cast<int>(line <= 128 && line % kWarp != 0 ? line : kWarp);
      threads = kThreads / team * team;
      tiles = CeilDiv(line, team);
      steps = CeilDiv(v.rows, threads / team * ahead);
      const int64_t resident = CurrentDevice(cudaDevAttrMultiProcessorCount) * BlocksFor(inputs);
      pieces = Min(Max(resident / (v.samples * tiles), CeilDiv(steps * ahead, kMostTerms)), steps);
      pieces = CeilDiv(steps, CeilDiv(steps, pieces));
      blocks = v.samples * tiles * pieces;
    } else {
      const int64_t chunks = v.rows * line;
      team = static_cast<int>(Min(std::bit_ceil<uint64_t>(CeilDiv(chunks, ahead)), kWarp));
      steps = Min(CeilDiv(chunks, team * ahead), 16 / ahead);
      pieces = CeilDiv(chunks, team * ahead * steps);
      blocks = CeilDiv(v.slots() * pieces, kThreads / team);
      rows_apart = team / line;
      chunks_apart = team % line;
    }
    PLO_ENFORCE(blocks <= INT32_MAX, "a tensor has too many channels and images to normalize");
  }

  int width, team, threads = kThreads;
  int64_t line;  // The chunks in a row, or on the inner axis.
  int64_t tiles = 1, steps, pieces, blocks;
  int64_t rows_apart = 0, chunks_apart = 0;  // Between a thread's chunks, in a team.
};

template <typename T, int kWidth, bool kAcross, typename Pass>
class Chunk {
 public:
  using Real = Compute<T>;
  static constexpr int kSlots = kAcross ? kWidth : 1;
  static constexpr int kAhead = AheadFor(kWidth * sizeof(T), Pass::kInputs);

  __device__ Chunk(const SweepArgs& args, const Pass& pass, int64_t slot) : args_(args) {
    if constexpr (Pass::kSums) {
      decltype(pass.source.Find(slot)) found[kSlots];
#pragma unroll
      for (int i = 0; i < kSlots; ++i) found[i] = pass.source.Find(slot + i);
#pragma unroll
      for (int i = 0; i < kSlots; ++i) {
        const auto own = pass.source.template Of<T>(found[i]);
#pragma unroll
        for (int k = 0; k < Pass::kFactors; ++k) factors_[k][i] = own[k];
      }
    } else {
      const Real* first = static_cast<const Real*>(args.factors) + slot;
#pragma unroll
      for (int k = 0; k < Pass::kFactors; ++k) {
#pragma unroll
        for (int i = 0; i < kSlots; ++i) factors_[k][i] = first[k * args.view.slots() + i];
      }
    }
  }

  // The chunks are numbered through the tensor. Those from `count` on are not touched.
  template <typename Index, typename Position>
  __device__ void Run(const Pass& pass, int count, const Index& index, const Position& position) {
    Stored loaded[kAhead][Pass::kInputs] = {};
#pragma unroll
    for (int k = 0; k < Pass::kInputs; ++k) {
      const auto* tensor = static_cast<const Stored*>(args_.inputs[k]);
      if (k == kNormResidual && tensor == nullptr) continue;
#pragma unroll
      for (int j = 0; j < kAhead; ++j) {
        if (j < count) loaded[j][k] = tensor[index(j)];
      }
    }
#pragma unroll
    for (int j = 0; j < kAhead; ++j) {
      if (j >= count) return;
#pragma unroll
      for (int k = 0; k < Pass::kInputs; ++k) {
        const auto values = BitCast<std::array<T, kWidth>>(loaded[j][k]);
        Each([&](int i) { in_[k][i] = values[i]; });
      }
      position_ = position(j);
      pass(*this);
      if (Pass::kInputs == 1 || (Pass::kSums && args_.output == nullptr)) continue;
      std::array<T, kWidth> results;
      Each([&](int i) { results[i] = Narrow<T>(out_[i]); });
      static_cast<Stored*>(args_.output)[index(j)] = BitCast<Stored>(results);
    }
  }

  template <typename F>
  PLO_HOST_DEVICE void Each(const F& step) const {
    PLO_UNROLL
    for (int i = 0; i < kWidth; ++i) step(i);
  }

  PLO_HOST_DEVICE const Real* in(int k) const { return in_[k]; }
  PLO_HOST_DEVICE Real* out() { return out_; }
  PLO_HOST_DEVICE Real factor(int k, int i) const { return factors_[k][kAcross ? i : 0]; }
  PLO_HOST_DEVICE int64_t position(int i) const { return kAcross ? 0 : position_ + i; }

  PLO_HOST_DEVICE void Add(int i, Real a, Real b) {
    sums[0][kAcross ? i : 0] += a;
    sums[1][kAcross ? i : 0] += b;
  }

  PLO_HOST_DEVICE void Round(Real* values) const {
#if __CUDA_ARCH__ >= 800
    // Converting one takes a unit that is several times slower than that which converts a pair.
    if constexpr (std::is_same_v<T, BFloat16> && kWidth % 2 == 0) {
      PLO_UNROLL
      for (int i = 0; i < kWidth; i += 2) {
        uint32_t pair = 0;
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(values[i + 1]), "f"(values[i]));
        values[i] = BitCast<float>(pair << 16);
        values[i + 1] = BitCast<float>(pair & 0xffff0000U);
      }
      return;
    }
#endif
    Each([&](int i) { values[i] = Narrow<T>(values[i]); });
  }

  Real sums[2][kSlots] = {};

 private:
  static constexpr size_t kBytes = kWidth * sizeof(T);
  // Whole words, so that two 16-bit values share a register.
  using Stored = std::conditional_t<kBytes == 16, uint4, std::conditional_t<kWidth == 1, T, uint2>>;

  const SweepArgs& args_;
  Real factors_[Pass::kFactors][kSlots], in_[Pass::kInputs][kWidth], out_[kWidth];
  int64_t position_ = 0;
};

template <typename Real>
__device__ void StoreSum(const SweepArgs& args, const Tiling& t, int k, int64_t slot, int64_t piece,
                         Real sum) {
  static_cast<Real*>(args.sums)[(k * args.view.slots() + slot) * t.pieces + piece] = sum;
}

// Calls work(pass). Choosing the steps anew for each chunk takes 16-bit tensors longer than memory
// does, so the commonest chain, a ReLU, has code of its own.
template <bool kPays, typename Pass, typename F>
__device__ void WithKnownChain(const Pass& pass, const F& work) {
  if constexpr (kPays && Pass::kInputs > 1) {
    if (pass.chain.activation.kind == FusedActivation::kRelu) {
      Pass known = pass;
      known.chain = {{FusedActivation::kRelu}, pass.chain.adds_residual, nullptr, nullptr};
      return work(known);
    }
  }
  work(pass);
}

template <typename T, int kWidth, typename Pass>
__global__ void __launch_bounds__(kThreads, sizeof(T) == 8 ? 1 : BlocksFor(Pass::kInputs))
    AcrossKernel(const __grid_constant__ SweepArgs args, const __grid_constant__ Pass pass,
                 const __grid_constant__ Tiling t) {
  using Own = Chunk<T, kWidth, true, Pass>;
  using Real = typename Own::Real;
  const SweepView& v = args.view;
  const auto thread = static_cast<int>(threadIdx.x);
  const int rows = t.threads / t.team, row = thread / t.team;
  const int64_t rest = Quotient(blockIdx.x, t.tiles), sample = Quotient(rest, t.pieces);
  const int64_t piece = rest - sample * t.pieces;
  const int64_t column = (blockIdx.x - rest * t.tiles) * t.team + (thread - row * t.team);
  const bool has_column = column < t.line;
  const int64_t slot = sample * v.channels + (has_column ? column * kWidth : 0);
  Own chunk(args, pass, slot);
  WithKnownChain<sizeof(T) == 2 && kWidth == kWide>(pass, [&](const Pass& known) {
    for (int64_t step = piece; has_column && step < t.steps; step += t.pieces) {
      const int64_t first = (Pass::kSums ? step : t.steps - 1 - step) * (rows * Own::kAhead) + row;
      const int64_t left = v.rows - first, start = (sample * v.rows + first) * t.line + column;
      int count = Own::kAhead;
      if (left <= rows * (Own::kAhead - 1)) count = (static_cast<int>(left) + rows - 1) / rows;
      chunk.Run(
          known, count, [&](int j) { return start + j * (rows * t.line); }, [](int) { return 0; });
    }
  });
  if constexpr (Pass::kSums) {
    __shared__ Real shared[2 * kWidth][kThreads];
#pragma unroll
    for (int k = 0; k < 2 * kWidth; ++k) shared[k][thread] = chunk.sums[k / kWidth][k % kWidth];
    __syncthreads();
    for (int k = row; has_column && k < 2 * kWidth; k += rows) {
      Real sum = 0;
      for (int other = thread - row * t.team; other < t.threads; other += t.team)
        sum += shared[k][other];
      StoreSum(args, t, k / kWidth, slot + k % kWidth, piece, sum);
    }
  }
}

template <typename T, int kWidth, typename Pass>
__global__ void __launch_bounds__(kThreads, sizeof(T) == 8 ? 1 : BlocksFor(Pass::kInputs))
    AlongKernel(const __grid_constant__ SweepArgs args, const __grid_constant__ Pass pass,
                const __grid_constant__ Tiling t) {
  using Own = Chunk<T, kWidth, false, Pass>;
  const SweepView& v = args.view;
  const int64_t block = Pass::kSums ? blockIdx.x : gridDim.x - 1 - blockIdx.x;
  const int64_t task = (block * kThreads + threadIdx.x) >> (__ffs(t.team) - 1);
  const int rank = static_cast<int>(threadIdx.x) & (t.team - 1);
  const int64_t piece = Quotient(task, v.channels), slot = task - piece * v.channels;
  const int64_t first = piece * t.steps * Own::kAhead * t.team + rank;
  int64_t row = Quotient(first, t.line), column = first - row * t.line;
  Own chunk(args, pass, slot);
  for (int step = 0; step < t.steps && row < v.rows; ++step) {
    int64_t indices[Own::kAhead], columns[Own::kAhead];
    int count = 0;
#pragma unroll
    for (int j = 0; j < Own::kAhead; ++j) {
      count += row < v.rows;
      indices[j] = (row * v.channels + slot) * t.line + column;
      columns[j] = column;
      column += t.chunks_apart;
      row += t.rows_apart + (column >= t.line);
      if (column >= t.line) column -= t.line;
    }
    chunk.Run(
        pass, count, [&](int j) { return indices[j]; }, [&](int j) { return columns[j] * kWidth; });
  }
  if constexpr (Pass::kSums) {
#pragma unroll
    for (int k = 0; k < 2; ++k) {
      auto sum = chunk.sums[k][0];
      for (int apart = 1; apart < t.team; apart *= 2) sum += __shfl_xor_sync(~0U, sum, apart);
      if (rank == 0 && piece < t.pieces) StoreSum(args, t, k, slot, piece, sum);
    }
  }
}

}  // namespace

int64_t PiecesOfSweep(const SweepView& view, DType dtype, int inputs) {
  return Tiling(view, dtype, inputs).pieces;
}

template <typename Pass>
void Sweep(const SweepArgs& args, const Pass& pass, Stream stream) {
  const Tiling t(args.view, args.dtype, Pass::kInputs);
  Floats::Visit(args.dtype, [&]<typename T>() {
    constexpr int kWidth = sizeof(T) == 8 ? 1 : kWide;
    const auto across = t.width == 1 ? AcrossKernel<T, 1, Pass> : AcrossKernel<T, kWidth, Pass>;
    const auto along = t.width == 1 ? AlongKernel<T, 1, Pass> : AlongKernel<T, kWidth, Pass>;
    Launch(args.view.inner == 1 ? across : along, {t.blocks, t.threads}, stream, args, pass, t);
  });
}

template void Sweep(const SweepArgs&, const MomentsPass&, Stream);
template void Sweep(const SweepArgs&, const ResultPass&, Stream);
template void Sweep(const SweepArgs&, const GradientSumsPass&, Stream);
template void Sweep(const SweepArgs&, const GradientPass&, Stream);

}  // namespace plo::detail::cuda
