// Global pooling, channels-first. Planes may have any size, so memory moves 16 bytes at a time
// without regard to where they begin.

#include <cuda_pipeline.h>

#include "math/loops/axis_view.h"
#include "math/pooling/cuda/paths.h"
#include "math/pooling/cuda/team_policies.cuh"

namespace plo::detail::cuda {
namespace {

constexpr int kThreads = 256;

// Copies elements into shared memory at their own offset from a multiple of 16 bytes.
template <typename T>
__device__ const T* Stage(const T* from, int count, uint4* memory) {
  constexpr int kVector = 16 / sizeof(T);
  const int shift = static_cast<int>(reinterpret_cast<uintptr_t>(from) / sizeof(T) % kVector);
  T* to = reinterpret_cast<T*>(memory) + shift;
  for (int i = static_cast<int>(threadIdx.x) * kVector - shift; i < count;
       i += kThreads * kVector) {
    if (i >= 0 && i + kVector <= count) {
      __pipeline_memcpy_async(to + i, from + i, 16);
      continue;
    }
#pragma unroll
    for (int j = 0; j < kVector; ++j) {
      if (IsBelow(i + j, count)) to[i + j] = from[i + j];
    }
  }
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
  return to;
}

// A block takes `planes` planes, a multiple of its teams.
template <typename Reduction>
__global__ void __launch_bounds__(kThreads, 6)
    GlobalForward(const __grid_constant__ ForwardCall call, int planes, int split_bits) {
  using T = typename Reduction::Element;
  using Bits = std::conditional_t<sizeof(T) == 2, uint16_t, uint32_t>;
  extern __shared__ uint4 memory[];
  const FastProblem& p = call.p;
  const int taps = p.w.input, first = static_cast<int>(blockIdx.x) * planes;
  const int count = min(planes, p.outer - first), thread = static_cast<int>(threadIdx.x);
  const Bits* staged =
      Stage(static_cast<const Bits*>(call.args.x) + int64_t{first} * taps, count * taps, memory);

  const int splits = 1 << split_bits, split = thread & (splits - 1);
  for (int plane = thread >> split_bits; plane < planes; plane += kThreads >> split_bits) {
    Reduction reduction(call);
    auto partial = Reduction::Begin();
    const Bits* from = staged + plane * taps;
#pragma unroll 4
    for (int tap = plane < count ? taps - 1 - split : -1; tap >= 0; tap -= splits) {
      reduction.Prepend(partial, {{from[tap]}}, tap, true);
    }
    const auto state = JoinTeam<Reduction, kThreads>(Reduction::End(partial, 0, 1), 1, splits);
    if (plane >= count || split != 0) continue;
    reduction.Finish(
        state, Column(p, first + plane, 0, 0, 0, 0, 1), [](int tap) { return tap; },
        p.fixed_divisor);
  }
}

constexpr int kStores = 4;  // Per thread.

// An Offset of void stands for the average. A vector lies in at most two planes.
template <typename T, typename Offset>
__global__ void __launch_bounds__(kThreads)
    GlobalBackward(const __grid_constant__ FastProblem p, const PoolingBackwardArgs args) {
  constexpr int V = 16 / sizeof(T);
  const int taps = p.w.input;
  const int64_t size = int64_t{p.outer} * taps;
  const int64_t begin = int64_t{blockIdx.x} * (kThreads * kStores * V);
  const auto first_plane = static_cast<int>(Quotient(begin, taps));
  const auto first_tap = static_cast<int>(begin - int64_t{first_plane} * taps);
  const auto distance = [](int k) { return (k * kThreads + static_cast<int>(threadIdx.x)) * V; };
  int tap[kStores], winner[kStores][2] = {};
  float gradient[kStores][2];
#pragma unroll
  for (int k = 0; k < kStores; ++k) {
    int later = first_tap + distance(k);
    tap[k] = p.w.by_input.Take(later);
#pragma unroll
    for (int j = 0; j < 2; ++j) {
      const int plane = min(first_plane + later + j, p.outer - 1);
      gradient[k][j] = Pack<T, 1>::Load(static_cast<const T*>(args.out_grad) + plane).Float(0);
      if constexpr (!std::is_void_v<Offset>) {
        // No winner must not pass for a tap of the next plane.
        const uint32_t offset = __ldg(static_cast<const Offset*>(args.offsets) + plane);
        winner[k][j] = IsBelow(offset, taps) ? static_cast<int>(offset) + j * taps : -1;
      }
    }
  }
  const bool aligned = reinterpret_cast<uintptr_t>(args.x_grad) % 16 == 0;
#pragma unroll
  for (int k = 0; k < kStores; ++k) {
    float values[V];
#pragma unroll
    for (int i = 0; i < V; ++i) {
      const int at = tap[k] + i;
      if constexpr (std::is_void_v<Offset>) {
        values[i] = fmaf(at < taps ? gradient[k][0] : gradient[k][1], p.fixed_scale, 0);
      } else {
        values[i] = at == winner[k][0] ? gradient[k][0] : (at == winner[k][1] ? gradient[k][1] : 0);
      }
    }
    const int64_t at = begin + distance(k);
    T* to = static_cast<T*>(args.x_grad) + at;
    if (aligned && at + V <= size) {
      Pack<T, V>::FromFloats(values).Store(to);
      continue;
    }
#pragma unroll
    for (int i = 0; i < V; ++i) {
      if (at + i < size) Pack<T, 1>::FromFloats({values[i]}).Store(to + i);
    }
  }
}

std::optional<Decline> CheckGlobal(const PoolingProblem& p) {
  if (auto decline = CheckLimits(p)) return decline;
  if (p.inner != 1 || !p.d.IsAbsent() || !p.h.IsAbsent() || !p.w.IsGlobal()) {
    return Decline("the window is not one whole plane, channels-first");
  }
  if (p.w.input < 8) return Decline("a plane has under 8 elements");
  return std::nullopt;
}

}  // namespace

PlanOr<ForwardPlan> PlanGlobalForward(const PoolingProblem& problem) {
  if (auto decline = CheckGlobal(problem)) return *decline;
  constexpr int64_t kStagedBytes = 24 << 10;
  const int64_t taps = problem.w.input, bytes = taps * static_cast<int64_t>(SizeOf(problem.dtype));
  if (bytes > 32 << 10) return Decline("a plane has over 32 KiB");
  // The fewest threads to a plane that keep the block's planes small, and planes of an even number
  // of words from meeting in the same banks more than twice, as far as each has 8 taps.
  const int even_bits = std::countr_zero(static_cast<uint64_t>(bytes));
  const int to_spread =
      std::min({even_bits - 3 + (SizeOf(problem.dtype) == 2), CeilLog2(taps) - 3, 4});
  const int split_bits =
      std::min(std::max(CeilLog2(CeilDiv(bytes * kThreads, 3 * kStagedBytes / 2)), to_spread), 8);
  const int64_t teams = kThreads >> split_bits;
  const int64_t rounds = Min(kStagedBytes / (teams * bytes), problem.outer / (teams << 10));
  const auto planes = static_cast<int>(teams * (split_bits > 5 ? 1 : Max(rounds, 1)));
  const Grid grid{CeilDiv(problem.outer, planes), kThreads,
                  static_cast<size_t>(planes * bytes + 16)};
  const FastProblem fast(problem, false);
  return OwnPlan<ForwardPlan>(problem, [=](const PoolingForwardArgs& args) {
    TunedTypes::Visit(problem.dtype, [&]<typename T>() {
      VisitTeamReduction<T, 1>(problem, [&]<typename Reduction>() {
        Launch(GlobalForward<Reduction>, grid, args.stream, ForwardCall{fast, args}, planes,
               split_bits);
      });
    });
  });
}

PlanOr<BackwardPlan> PlanGlobalBackward(const PoolingProblem& problem) {
  if (auto decline = CheckGlobal(problem)) return *decline;
  if (problem.type == PoolingType::kLp) return Decline("it does not take Lp pooling");
  const int64_t per_block = kThreads * kStores * 16 / static_cast<int64_t>(SizeOf(problem.dtype));
  const Grid grid{CeilDiv(problem.input_size(), per_block), kThreads};
  const FastProblem fast(problem, false);
  return OwnPlan<BackwardPlan>(problem, [=](const PoolingBackwardArgs& args) {
    TunedTypes::Visit(problem.dtype, [&]<typename T>() {
      const int width = problem.offset_bytes;
      const auto max =
          width == 1 ? GlobalBackward<T, uint8_t>
                     : (width == 2 ? GlobalBackward<T, uint16_t> : GlobalBackward<T, uint32_t>);
      Launch(problem.type == PoolingType::kMax ? max : GlobalBackward<T, void>, grid, args.stream,
             fast, args);
    });
  });
}

}  // namespace plo::detail::cuda
