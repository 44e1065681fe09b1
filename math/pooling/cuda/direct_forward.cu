// A thread makes kRows outputs down one column, for V channels. Neighbouring threads take
// neighbouring channels and then columns, so the L1 cache serves the overlap between their windows.

#include <tuple>

#include "math/pooling/cuda/paths.h"
#include "math/pooling/cuda/policies.cuh"

namespace plo::detail::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int64_t kMaxTaps = 1024;

// A window whose height, stride along H and width are known: its loops unroll, and each input row
// is reduced once for all the outputs that share it. Coordinates are clamped, so every load is
// unconditional and all are in flight together.
template <int KH, int SH, int KW, int kScalarRows, int kVectorRows>
struct FixedWindow {
  static constexpr bool kPlain = true;
  static constexpr int kTapsPerRow = SH * KW;  // Taps are numbered from the strip's first window.
  template <int V>
  static constexpr int kRows = V == 1 ? kScalarRows : kVectorRows;

  static bool Fits(const PoolingProblem& p) { return UnrolledWindow{KH, SH, KW}.FitsForward(p); }

  // Appends one slab's taps, numbered from first_tap. `slab` points at its row 0 and column 0.
  template <bool kDeep, typename Reduction, typename T, typename State, int R>
  static __device__ void AppendSlab(Reduction& reduction, const FastProblem& p, const T* slab,
                                    int oh, int ow, int first_tap, State (&best)[R]) {
    constexpr int kInputRows = (R - 1) * SH + KH;
    const int y = oh * SH - p.h.pad, x = p.w.Start<true>(ow);
    Pack<T, Reduction::kChannels> packs[kInputRows][KW];
#pragma unroll
    for (int j = 0; j < KW; ++j) {
      const T* column = Advance(slab, Clamp(x + j, p.w.input), p.inner);
#pragma unroll
      for (int r = 0; r < kInputRows; ++r) {
        packs[r][j] = packs[r][j].Load(Advance(column, Clamp(y + r, p.h.input), p.pitch));
      }
    }
#pragma unroll
    for (int r = 0; r < kInputRows; ++r) {
      // Padding is told by IsBelow: nvcc 13.0 gave wrong sums for `Clamp(i, n) != i`.
      const auto single = [&](int j) {
        const int column = Clamp(x + j, p.w.input);
        return reduction.Unless(!IsBelow(x + j, p.w.input),
                                reduction.Single(packs[r][j], column - x));
      };
      State row = reduction.Lead(single(0));
#pragma unroll
      for (int j = 1; j < KW; ++j) row = reduction.Append(row, single(j));
      const int real = Clamp(y + r, p.h.input);
      row = reduction.Unless(!IsBelow(y + r, p.h.input),
                             reduction.Renumbered(row, first_tap + (real - y) * KW));
#pragma unroll
      for (int o = 0; o < R; ++o) {
        const int kh = r - o * SH;
        if (kh >= 0 && kh < KH) best[o] = kh == 0 && !kDeep ? row : reduction.Append(best[o], row);
      }
    }
  }
};

struct AnyWindow {
  static constexpr bool kPlain = false;
  static constexpr int kTapsPerRow = 0;
  template <int V>
  static constexpr int kRows = V == 1 ? 4 : 2;

  template <bool kDeep, typename Reduction, typename T, typename State, int R>
  static __device__ void AppendSlab(Reduction& reduction, const FastProblem& p, const T* slab,
                                    int oh, int ow, int first_tap, State (&best)[R]) {
    constexpr int kBatch = 4;  // Taps of a row whose loads are in flight together.
    const int x = p.w.Start(ow), x_limit = p.w.Limit(ow);
    int y[R], y_limit[R];
#pragma unroll
    for (int o = 0; o < R; ++o) {
      y[o] = p.h.Start(oh + o);
      y_limit[o] = p.h.Limit(oh + o);
    }
#pragma unroll 1
    for (int kh = 0; kh < p.h.ksize; ++kh) {
#pragma unroll 1
      for (int kw = 0; kw < p.w.ksize; kw += kBatch) {
        decltype(reduction.Fetch(slab, true)) packs[R][kBatch];
#pragma unroll
        for (int o = 0; o < R; ++o) {
          const int row = y[o] + kh * p.h.dilation;
#pragma unroll
          for (int j = 0; j < kBatch; ++j) {
            const int column = x + (kw + j) * p.w.dilation;
            const bool valid =
                IsBelow(row, y_limit[o]) && kw + j < p.w.ksize && IsBelow(column, x_limit);
            packs[o][j] =
                reduction.Fetch(Advance(Advance(slab, row, p.pitch), column, p.inner), valid);
          }
        }
        const int tap = first_tap + kh * p.w.ksize + kw;
#pragma unroll
        for (int o = 0; o < R; ++o) {
#pragma unroll
          for (int j = 0; j < kBatch; ++j) {
            best[o] = reduction.Append(best[o], reduction.Single(packs[o][j], tap + j));
          }
        }
      }
    }
  }
};

template <typename Reduction, typename Window, bool kDeep>
__global__ void __launch_bounds__(kThreads, Reduction::kChannels == 1 ? 8 : 4)
    StripForward(const __grid_constant__ ForwardCall call,
                 const __grid_constant__ WorkGrid strips) {
  using T = typename Reduction::Element;
  constexpr int V = Reduction::kChannels;
  constexpr int kRows = Window::template kRows<V>;
  constexpr bool kPlain = Window::kPlain;
  const FastProblem& p = call.p;
  const uint32_t working = V > 4 ? __ballot_sync(~0U, strips.IsMine()) : 0;
  if (!strips.IsMine()) return;
  const WorkGrid::Place at = strips.Mine<kDeep>();
  const int oh = at.row * kRows, ow = at.column, c = at.vector * V;

  Reduction reduction(call);
  typename Reduction::State best[kRows];
#pragma unroll
  for (auto& state : best) state = Reduction::Empty();
  const int z = kDeep ? p.d.Start(at.slab) : 0, z_limit = kDeep ? p.d.Limit(at.slab) : 1;
#pragma unroll 1
  for (int kd = 0; kd < (kDeep ? p.d.ksize : 1); ++kd) {
    const int depth = z + kd * p.d.dilation;
    if (!IsBelow(depth, z_limit)) continue;
    const T* slab = static_cast<const T*>(call.args.x) + p.InputAt(at.n, depth, 0, 0) + c;
    Window::template AppendSlab<kDeep>(reduction, p, slab, oh, ow, kd * p.h.ksize * p.w.ksize,
                                       best);
  }
#pragma unroll
  for (int o = 0; o < kRows; ++o)
    best[o] = Reduction::Renumbered(best[o], -o * Window::kTapsPerRow);

  Column column(p, at.n, at.slab, oh, ow, c, min(kRows, p.h.output - oh));
  if (p.problem.mask_bytes == 8 && strips.vectors.divisor() % 2 == 0) column.in_pairs = working;
  reduction.template Write<kDeep>(
      best, column,
      [&](int o) { return p.Position(z, p.h.Start<kPlain>(oh + o), p.w.Start<kPlain>(ow)); },
      [&](int o) { return p.Divisor<kPlain>(at.slab, oh + o, ow); });
  if (column.in_pairs != 0) __syncwarp(working);  // Redo overwrites what a neighbour stored.
  if (reduction.unsound()) Reduction::Redo(call, column);
}

template <size_t I>
using Listed =
    FixedWindow<kUnrolledForward[I].height, kUnrolledForward[I].stride, kUnrolledForward[I].width,
                kUnrolledForward[I].rows, kUnrolledForward[I].rows_of_vectors>;
using FixedWindows = std::tuple<Listed<0>, Listed<1>, Listed<2>, Listed<3>>;
static_assert(std::tuple_size_v<FixedWindows> == kUnrolledForward.size());

// Launches the first of the windows that fits, or else the one for any.
template <typename Reduction, typename... Windows>
void LaunchStrips(const ForwardCall& call, std::tuple<Windows...> /*windows*/ = {}) {
  const FastProblem& p = call.p;
  const auto launch = [&]<typename Window>() {
    constexpr int V = Reduction::kChannels;
    const WorkGrid strips(p.outer, p.d.output, CeilDiv(p.h.output, Window::template kRows<V>),
                          p.w.output, p.inner / V);
    // The run-time window gains little from knowing that there is no depth.
    Launch(p.problem.d.IsAbsent() ? StripForward<Reduction, Window, !Window::kPlain>
                                  : StripForward<Reduction, Window, true>,
           {CeilDiv(strips.count, kThreads), kThreads}, call.args.stream, call, strips);
    return true;
  };
  if (((Windows::Fits(p.problem) && launch.template operator()<Windows>()) || ...)) return;
  launch.template operator()<AnyWindow>();
}

}  // namespace

PlanOr<ForwardPlan> PlanDirectForward(const PoolingProblem& problem) {
  if (auto decline = CheckLimits(problem)) return *decline;
  if (problem.taps() > kMaxTaps) return Decline("the window has over {} taps", kMaxTaps);
  const FastProblem fast(problem, true);
  if (!WorkGrid::CanCount(problem.output_size() / fast.h.output * CeilDiv(fast.h.output, 2))) {
    return Decline("it would need over 2^31 threads");
  }
  return OwnPlan<ForwardPlan>(problem, [fast](const PoolingForwardArgs& args) {
    const ForwardCall call{fast, args};
    VisitElements(fast.problem, args, [&]<typename T, int V>() {
      if (fast.problem.type == PoolingType::kLp) {
        LaunchStrips<SumReduction<T, V, true>>(call);
        return;
      }
      VisitMaxOrAverage<T, V>(fast.problem, [&]<typename Reduction>() {
        LaunchStrips<Reduction>(call, FixedWindows{});
      });
    });
  });
}

}  // namespace plo::detail::cuda
