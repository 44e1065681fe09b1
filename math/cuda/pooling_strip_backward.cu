// The gradient as a gather: a thread owns kRows inputs down one column, for V channels, reads the
// outputs whose windows cover them, and writes each sum once.

#include "math/cuda/pack.cuh"
#include "math/cuda/pooling.h"
#include "math/cuda/pooling_geometry.cuh"

namespace plo::detail::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int64_t kMaxOverlap = 1024;

struct BackwardCall {
  FastProblem p;
  PoolingBackwardArgs args;
};

// A policy's Source is what one output offers; an invalid one adds nothing. Add takes it for the
// input that is the window's tap `tap`, at `position` in its plane.
template <typename T, int V, typename Offset>
struct MaxGradient {
  using Element = T;
  static constexpr int kChannels = V;

  struct Source {
    Pack<T, V> gradient;
    Pack<Offset, V> offsets;
  };

  static __device__ Source Fetch(const BackwardCall& call, int64_t at, bool valid,
                                 float /*divisor*/) {
    return {Pack<T, V>::Load(static_cast<const T*>(call.args.out_grad) + at, valid),
            Pack<Offset, V>::Load(static_cast<const Offset*>(call.args.offsets) + at, valid)};
  }

  static __device__ void Add(float (&sums)[V], const Source& source, int tap, int position) {
#pragma unroll
    for (int i = 0; i < V; ++i) {
      if (source.offsets.Equals(i, sizeof(Offset) > 2 ? position : tap)) {
        sums[i] += source.gradient.Float(i);
      }
    }
  }

  static __device__ void Finish(const BackwardCall& /*call*/, int64_t /*at*/,
                                float (& /*sums*/)[V]) {}
};

template <typename T, int V>
struct AverageGradient {
  using Element = T;
  static constexpr int kChannels = V;

  struct Source {
    Pack<T, V> gradient;
    float scale;
  };

  static __device__ Source Fetch(const BackwardCall& call, int64_t at, bool valid, float divisor) {
    return {Pack<T, V>::Load(static_cast<const T*>(call.args.out_grad) + at, valid),
            __fdividef(1, divisor)};
  }

  static __device__ void Add(float (&sums)[V], const Source& source, int /*tap*/,
                             int /*position*/) {
#pragma unroll
    for (int i = 0; i < V; ++i) sums[i] = fmaf(source.gradient.Float(i), source.scale, sums[i]);
  }

  static __device__ void Finish(const BackwardCall& /*call*/, int64_t /*at*/,
                                float (& /*sums*/)[V]) {}
};

// For the 1-norm and the 2-norm.
template <typename T, int V>
struct NormGradient {
  using Element = T;
  static constexpr int kChannels = V;

  struct Source {
    Pack<T, V> gradient, norm;
  };

  static __device__ Source Fetch(const BackwardCall& call, int64_t at, bool valid,
                                 float /*divisor*/) {
    return {Pack<T, V>::Load(static_cast<const T*>(call.args.out_grad) + at, valid),
            Pack<T, V>::Load(static_cast<const T*>(call.args.out) + at,
                             valid && call.p.exact.norm_type == 2)};
  }

  // The norm reads as zero when it is not needed, and a zero norm has only zero taps.
  static __device__ void Add(float (&sums)[V], const Source& source, int /*tap*/,
                             int /*position*/) {
#pragma unroll
    for (int i = 0; i < V; ++i) {
      const float norm = source.norm.Float(i);
      sums[i] += source.gradient.Float(i) / (norm == 0 ? 1 : norm);
    }
  }

  static __device__ void Finish(const BackwardCall& call, int64_t at, float (&sums)[V]) {
    const auto inputs = Pack<T, V>::Load(static_cast<const T*>(call.args.x) + at);
#pragma unroll
    for (int i = 0; i < V; ++i) {
      const float x = inputs.Float(i);
      sums[i] = x == 0 ? 0 : sums[i] * (call.p.exact.norm_type == 2 ? x : copysignf(1, x));
    }
  }
};

// The inputs that a thread owns, and one slab of outputs that covers them.
struct Patch {
  int n, z, y, x, c;
  int od, first_tap;
};

// A window whose height and stride along H are known, and of which at most NW cover a column. A
// strip then starts where a window does, so which output row reaches which input row is static.
template <int KH, int SH, int NW, int kScalarRows, int kVectorRows>
struct FixedWindow {
  template <int V>
  static constexpr int kRows = V == 1 ? kScalarRows : kVectorRows;

  static bool Fits(const PoolingProblem& p) {
    return IsPlain(p.h) && IsPlain(p.w) && p.h.ksize == KH && p.h.stride == SH &&
           CeilDiv(p.w.ksize, p.w.stride) <= NW;
  }

  static __host__ __device__ int FirstRow(const FastProblem& p) { return -(p.h.pad % SH); }

  template <typename Gradient, int R, int V>
  static __device__ void AddSlab(const BackwardCall& call, const Patch& at, float (&sums)[R][V]) {
    static_assert(R % SH == 0);
    constexpr int kAbove = (KH - 1) / SH;
    constexpr int kOutputRows = kAbove + R / SH;
    const FastProblem& p = call.p;
    const int top = (at.y + p.h.pad) / SH - kAbove;
    const int left = p.w.by_stride.Divide(at.x + p.w.pad) - (NW - 1);
    const int64_t corner = p.OutputAt(at.n, at.od, top, left) + at.c;
    const int left_tap = at.x - p.w.Start<true>(left);
    typename Gradient::Source sources[kOutputRows][NW];
#pragma unroll
    for (int r = 0; r < kOutputRows; ++r) {
#pragma unroll
      for (int j = 0; j < NW; ++j) {
        const bool valid = IsBelow(top + r, p.h.output) && IsBelow(left + j, p.w.output) &&
                           left_tap - j * p.w.stride < p.w.ksize;
        sources[r][j] = Gradient::Fetch(call, corner + int64_t{r} * p.out_pitch + j * p.inner,
                                        valid, p.Divisor<true>(at.od, top + r, left + j));
      }
    }
#pragma unroll
    for (int r = 0; r < kOutputRows; ++r) {
#pragma unroll
      for (int j = 0; j < NW; ++j) {
#pragma unroll
        for (int kh = 0; kh < KH; ++kh) {
          const int row = (r - kAbove) * SH + kh;
          if (row < 0 || row >= R) continue;
          const int tap = at.first_tap + kh * p.w.ksize + left_tap - j * p.w.stride;
          Gradient::Add(sums[row], sources[r][j], tap, 0);
        }
      }
    }
  }
};

struct AnyWindow {
  template <int V>
  static constexpr int kRows = V == 1 ? 8 : 4;

  static bool Fits(const PoolingProblem& /*p*/) { return true; }
  static __host__ __device__ int FirstRow(const FastProblem& /*p*/) { return 0; }

  template <typename Gradient, int R, int V>
  static __device__ void AddSlab(const BackwardCall& call, const Patch& at, float (&sums)[R][V]) {
    const FastProblem& p = call.p;
    const Interval columns = p.w.Windows(at.x);
    Interval rows[R];
    int most = 0;
#pragma unroll
    for (int r = 0; r < R; ++r) {
      rows[r] = p.h.Windows(min(at.y + r, p.h.input - 1));
      most = max(most, rows[r].end - rows[r].begin);
    }
#pragma unroll 1
    for (int i = 0; i < most; ++i) {
#pragma unroll 1
      for (int ow = columns.begin; ow < columns.end; ++ow) {
        const int kw = p.w.TapAt(ow, at.x);
        if (kw < 0) continue;
        typename Gradient::Source sources[R];
        int kh[R];
#pragma unroll
        for (int r = 0; r < R; ++r) {
          const int oh = rows[r].begin + i;
          kh[r] = p.h.TapAt(oh, at.y + r);
          sources[r] = Gradient::Fetch(call, p.OutputAt(at.n, at.od, oh, ow) + at.c,
                                       oh < rows[r].end && kh[r] >= 0, p.Divisor(at.od, oh, ow));
        }
#pragma unroll
        for (int r = 0; r < R; ++r) {
          Gradient::Add(sums[r], sources[r], at.first_tap + kh[r] * p.w.ksize + kw,
                        p.Position(at.z, at.y + r, at.x));
        }
      }
    }
  }
};

template <typename Gradient, typename Window>
__global__ void __launch_bounds__(kThreads) StripBackward(const __grid_constant__ BackwardCall call,
                                                          const __grid_constant__ Strips strips) {
  using T = typename Gradient::Element;
  constexpr int V = Gradient::kChannels;
  constexpr int kRows = Window::template kRows<V>;
  const FastProblem& p = call.p;
  if (!strips.IsMine()) return;
  const auto [n, z, strip, x, vector] = strips.Mine();
  const int y = strip * kRows + Window::FirstRow(p), c = vector * V;

  float sums[kRows][V] = {};
  const Interval slabs = p.d.Windows(z);
#pragma unroll 1
  for (int od = slabs.begin; od < slabs.end; ++od) {
    const int kd = p.d.TapAt(od, z);
    if (kd < 0) continue;
    Window::template AddSlab<Gradient>(call, {n, z, y, x, c, od, kd * p.h.ksize * p.w.ksize}, sums);
  }

  const int64_t first = p.InputAt(n, z, y, x) + c;
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    if (!IsBelow(y + r, p.h.input)) continue;
    const int64_t at = first + int64_t{r} * p.pitch;
    Gradient::Finish(call, at, sums[r]);
    Pack<T, V>::FromFloats(sums[r]).Store(static_cast<T*>(call.args.x_grad) + at);
  }
}

// Launches the first of the windows that fits.
template <typename Gradient, typename... Windows>
void LaunchStrips(const BackwardCall& call) {
  const FastProblem& p = call.p;
  const auto launch = [&]<typename Window>() {
    constexpr int V = Gradient::kChannels;
    const Strips strips(p.outer, p.d.input,
                        CeilDiv(p.h.input - Window::FirstRow(p), Window::template kRows<V>),
                        p.w.input, p.inner / V);
    Launch(StripBackward<Gradient, Window>, {CeilDiv(strips.count, kThreads), kThreads},
           call.args.stream, call, strips);
    return true;
  };
  ((Windows::Fits(p.exact) && launch.template operator()<Windows>()) || ...);
}

template <typename Gradient>
void LaunchCommon(const BackwardCall& call) {
  LaunchStrips<Gradient, FixedWindow<1, 1, 1, 8, 4>, FixedWindow<2, 2, 1, 8, 4>,
               FixedWindow<3, 2, 2, 8, 4>, FixedWindow<3, 1, 3, 7, 4>, AnyWindow>(call);
}

}  // namespace

PlanOr<BackwardPlan> PlanStripBackward(const PoolingProblem& problem) {
  if (auto decline = CheckLimits(problem)) return *decline;
  if (problem.overlap() > kMaxOverlap) {
    return Decline("over {} windows may cover an element", kMaxOverlap);
  }
  const FastProblem fast(problem, true);
  if (!Strips::CanCount(problem.input_size() / fast.h.input * CeilDiv(fast.h.input + 1, 4))) {
    return Decline("it would need over 2^31 threads");
  }
  return OwnPlan<BackwardPlan>(problem, [fast](const PoolingBackwardArgs& args) {
    const BackwardCall call{fast, args};
    const PoolingProblem& p = fast.exact;
    VisitElements(p, args, [&]<typename T, int V>() {
      if (p.type == PoolingType::kAvg) {
        LaunchCommon<AverageGradient<T, V>>(call);
      } else if (p.type == PoolingType::kLp) {
        LaunchStrips<NormGradient<T, V>, AnyWindow>(call);
      } else if (p.offset_bytes == 1) {
        LaunchCommon<MaxGradient<T, V, uint8_t>>(call);
      } else if (p.offset_bytes == 2) {
        LaunchStrips<MaxGradient<T, V, uint16_t>, FixedWindow<1, 1, 1, 8, 4>, AnyWindow>(call);
      } else {
        LaunchStrips<MaxGradient<T, V, uint32_t>, AnyWindow>(call);
      }
    });
  });
}

}  // namespace plo::detail::cuda
