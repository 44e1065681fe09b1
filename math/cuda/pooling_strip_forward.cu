// A thread makes kRows outputs down one column, for V channels. Neighbouring threads take
// neighbouring channels and then columns, so the L1 cache serves the overlap between their windows.

#include "math/cuda/pooling.h"
#include "math/cuda/pooling_reductions.cuh"

namespace plo::detail::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int64_t kMaxTaps = 1024;

// A window whose height, stride along H and width are known: its loops unroll, and each input row
// is reduced once for all the outputs that share it.
template <int KH, int SH, int KW, int kScalarRows, int kVectorRows>
struct FixedWindow {
  static constexpr bool kPlain = true;
  template <int V>
  static constexpr int kRows = V == 1 ? kScalarRows : kVectorRows;

  static bool Fits(const PoolingProblem& p) {
    return IsPlain(p.h) && IsPlain(p.w) && p.h.ksize == KH && p.h.stride == SH && p.w.ksize == KW;
  }

  // Appends one slab's taps, numbered from first_tap. `slab` points at its row 0 and column 0.
  template <typename Reduction, typename T, typename State, int R>
  static __device__ void AppendSlab(Reduction& reduction, const FastProblem& p, const T* slab,
                                    int oh, int ow, int first_tap, State (&best)[R]) {
    constexpr int kInputRows = (R - 1) * SH + KH;
    const int y = oh * SH - p.h.pad, x = p.w.Start<true>(ow);
    const T* corner = slab + int64_t{y} * p.pitch + x * p.inner;
    decltype(reduction.Fetch(slab, true)) packs[kInputRows][KW];
#pragma unroll
    for (int r = 0; r < kInputRows; ++r) {
#pragma unroll
      for (int j = 0; j < KW; ++j) {
        const bool valid = IsBelow(y + r, p.h.input) && IsBelow(x + j, p.w.input);
        packs[r][j] = reduction.Fetch(corner + int64_t{r} * p.pitch + j * p.inner, valid);
      }
    }
#pragma unroll
    for (int r = 0; r < kInputRows; ++r) {
      State row = reduction.Lead(reduction.Single(packs[r][0], 0));
#pragma unroll
      for (int j = 1; j < KW; ++j) row = reduction.Append(row, reduction.Single(packs[r][j], j));
#pragma unroll
      for (int o = 0; o < R; ++o) {
        const int kh = r - o * SH;
        if (kh < 0 || kh >= KH) continue;
        best[o] = reduction.Append(best[o], reduction.Renumbered(row, first_tap + kh * KW));
      }
    }
  }
};

struct AnyWindow {
  static constexpr bool kPlain = false;
  template <int V>
  static constexpr int kRows = V == 1 ? 4 : 2;

  static bool Fits(const PoolingProblem& /*p*/) { return true; }

  template <typename Reduction, typename T, typename State, int R>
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
            packs[o][j] = reduction.Fetch(slab + int64_t{row} * p.pitch + column * p.inner, valid);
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

template <typename Reduction, typename Window>
__global__ void __launch_bounds__(kThreads)
    StripForward(const __grid_constant__ ForwardCall call, const __grid_constant__ Strips strips) {
  using T = typename Reduction::Element;
  constexpr int V = Reduction::kChannels;
  constexpr int kRows = Window::template kRows<V>;
  constexpr bool kPlain = Window::kPlain;
  const FastProblem& p = call.p;
  if (!strips.IsMine()) return;
  const auto [n, od, strip, ow, vector] = strips.Mine();
  const int oh = strip * kRows, c = vector * V;

  Reduction reduction(call);
  typename Reduction::State best[kRows];
#pragma unroll
  for (auto& state : best) state = Reduction::Empty();
  const int z = p.d.Start(od), z_limit = p.d.Limit(od);
#pragma unroll 1
  for (int kd = 0; kd < p.d.ksize; ++kd) {
    const int depth = z + kd * p.d.dilation;
    if (!IsBelow(depth, z_limit)) continue;
    const T* slab = static_cast<const T*>(call.args.x) + p.InputAt(n, depth, 0, 0) + c;
    Window::AppendSlab(reduction, p, slab, oh, ow, kd * p.h.ksize * p.w.ksize, best);
  }

  const int64_t first = p.OutputAt(n, od, oh, ow) + c;
  const int rows = min(kRows, p.h.output - oh);
#pragma unroll
  for (int o = 0; o < kRows; ++o) {
    if (o >= rows) break;
    reduction.Write(best[o], {first + int64_t{o} * p.out_pitch,
                              p.Position(z, p.h.Start<kPlain>(oh + o), p.w.Start<kPlain>(ow)),
                              p.Divisor<kPlain>(od, oh + o, ow)});
  }
  if (!reduction.unsound()) return;
#pragma unroll 1
  for (int o = 0; o < rows; ++o) Reduction::Redo(call, first + int64_t{o} * p.out_pitch);
}

// Launches the first of the windows that fits.
template <typename Reduction, typename... Windows>
void LaunchStrips(const ForwardCall& call) {
  const FastProblem& p = call.p;
  const auto launch = [&]<typename Window>() {
    constexpr int V = Reduction::kChannels;
    const Strips strips(p.outer, p.d.output, CeilDiv(p.h.output, Window::template kRows<V>),
                        p.w.output, p.inner / V);
    Launch(StripForward<Reduction, Window>, {CeilDiv(strips.count, kThreads), kThreads},
           call.args.stream, call, strips);
    return true;
  };
  ((Windows::Fits(p.exact) && launch.template operator()<Windows>()) || ...);
}

}  // namespace

PlanOr<ForwardPlan> PlanStripForward(const PoolingProblem& problem) {
  if (auto decline = CheckLimits(problem)) return *decline;
  if (problem.taps() > kMaxTaps) return Decline("the window has over {} taps", kMaxTaps);
  const FastProblem fast(problem, true);
  if (!Strips::CanCount(problem.output_size() / fast.h.output * CeilDiv(fast.h.output, 2))) {
    return Decline("it would need over 2^31 threads");
  }
  return OwnPlan<ForwardPlan>(problem, [fast](const PoolingForwardArgs& args) {
    const ForwardCall call{fast, args};
    VisitElements(fast.exact, args, [&]<typename T, int V>() {
      if (fast.exact.type == PoolingType::kLp) {
        LaunchStrips<SumReduction<T, V, true>, AnyWindow>(call);
        return;
      }
      VisitMaxOrAverage<T, V>(fast.exact, [&]<typename Reduction>() {
        LaunchStrips<Reduction, FixedWindow<2, 2, 2, 4, 2>, FixedWindow<3, 2, 3, 4, 2>,
                     FixedWindow<3, 1, 3, 7, 4>, AnyWindow>(call);
      });
    });
  });
}

}  // namespace plo::detail::cuda
