// The gradient as a gather: a thread owns kRows inputs down one column, for V channels, reads the
// outputs whose windows cover them, and writes each sum once.

#include <tuple>

#include "math/cuda/pack.cuh"
#include "math/pooling/cuda/geometry.cuh"
#include "math/pooling/cuda/norms.h"
#include "math/pooling/cuda/paths.h"

namespace plo::detail::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int64_t kMaxOverlap = 1024;

// A policy's Cursor points into the tensors shaped like the output, and its Source is what one
// output offers; an invalid one adds nothing. Add takes it for the input that is the window's tap
// `tap`, at `position` in its plane.
template <typename A, typename B>
struct Cursor {
  __device__ Cursor Advanced(int count, int step) const {
    return {Advance(gradients, count, step), Advance(more, count, step)};
  }

  const A* gradients;
  const B* more;
};

template <typename T, int V, typename Offset>
struct MaxGradient {
  using Element = T;
  static constexpr int kChannels = V;

  struct Source {
    Pack<T, V> gradient;
    Pack<Offset, V> offsets;
  };

  static __device__ Cursor<T, Offset> At(const BackwardCall& call, int64_t at) {
    return {static_cast<const T*>(call.args.out_grad) + at,
            static_cast<const Offset*>(call.args.offsets) + at};
  }

  template <typename Divisor>
  static __device__ Source Fetch(const BackwardCall& /*call*/, Cursor<T, Offset> at,
                                 const Divisor& /*divisor*/) {
    return {Pack<T, V>::Load(at.gradients), Pack<Offset, V>::Load(at.more)};
  }

  static __device__ void Add(float (&sums)[V], const Source& source, bool valid, int tap,
                             int position) {
#pragma unroll
    for (int i = 0; i < V; ++i) {
      if (valid & source.offsets.Equals(i, sizeof(Offset) > 2 ? position : tap)) {
        sums[i] += source.gradient.Float(i);
      }
    }
  }

  static __device__ void Finish(const BackwardCall& /*call*/, int64_t /*at*/,
                                float (& /*sums*/)[V]) {}
};

template <typename T, int V, bool kFixedDivisor>
struct AverageGradient {
  using Element = T;
  static constexpr int kChannels = V;

  struct Source {
    Pack<T, V> gradient;
    float scale;
  };

  static __device__ Cursor<T, T> At(const BackwardCall& call, int64_t at) {
    const T* gradients = static_cast<const T*>(call.args.out_grad) + at;
    return {gradients, gradients};
  }

  template <typename Divisor>
  static __device__ Source Fetch(const BackwardCall& call, Cursor<T, T> at,
                                 const Divisor& divisor) {
    return {Pack<T, V>::Load(at.gradients),
            kFixedDivisor ? call.p.fixed_scale : __fdividef(1, divisor())};
  }

  static __device__ void Add(float (&sums)[V], const Source& source, bool valid, int /*tap*/,
                             int /*position*/) {
#pragma unroll
    for (int i = 0; i < V; ++i) {
      if (valid) sums[i] = fmaf(source.gradient.Float(i), source.scale, sums[i]);
    }
  }

  static __device__ void Finish(const BackwardCall& /*call*/, int64_t /*at*/,
                                float (& /*sums*/)[V]) {}
};

template <typename T>
__device__ __noinline__ float Redo(const BackwardCall& call, int64_t index) {
  return static_cast<float>(reference::NormGradientAt<T, true>(call.p.problem, call.args, index));
}

// For the 1-norm and the 2-norm.
template <typename T, int V>
struct NormGradient {
  using Element = T;
  static constexpr int kChannels = V;

  struct Source {
    Pack<T, V> gradient, norm;
  };

  static __device__ Cursor<T, T> At(const BackwardCall& call, int64_t at) {
    return {static_cast<const T*>(call.args.out_grad) + at,
            static_cast<const T*>(call.args.out) + at};
  }

  template <typename Divisor>
  static __device__ Source Fetch(const BackwardCall& call, Cursor<T, T> at,
                                 const Divisor& /*divisor*/) {
    return {Pack<T, V>::Load(at.gradients),
            Pack<T, V>::Load(at.more, call.p.problem.norm_type == 2)};
  }

  // The norm reads as zero when it is not needed, and a zero norm has only zero taps.
  static __device__ void Add(float (&sums)[V], const Source& source, bool valid, int /*tap*/,
                             int /*position*/) {
#pragma unroll
    for (int i = 0; i < V; ++i) {
      const float norm = source.norm.Float(i), gradient = source.gradient.Float(i);
      const float quotient = gradient / (norm == 0 ? 1 : norm);
      // Where digits were lost, a NaN tells Finish so. An overflow tells it by itself.
      const bool lost = norm != 0 && (norm < reference::kLeastNormal<T> ||
                                      (gradient != 0 && fabsf(quotient) < FLT_MIN));
      if (valid) sums[i] += lost ? NAN : quotient;
    }
  }

  static __device__ void Finish(const BackwardCall& call, int64_t at, float (&sums)[V]) {
    const auto inputs = Pack<T, V>::Load(static_cast<const T*>(call.args.x) + at);
#pragma unroll
    for (int i = 0; i < V; ++i) {
      const float x = inputs.Float(i);
      sums[i] = x == 0 ? 0 : sums[i] * (call.p.problem.norm_type == 2 ? x : copysignf(1, x));
      if (!isfinite(sums[i]) && call.p.problem.norm_type == 2) sums[i] = Redo<T>(call, at + i);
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
  static constexpr int kScalarBlocks = NW < 3 ? 8 : 6;  // To a multiprocessor, without spills.
  template <int V>
  static constexpr int kRows = V == 1 ? kScalarRows : kVectorRows;

  static bool Fits(const PoolingProblem& p) { return UnrolledWindow{KH, SH, NW}.FitsBackward(p); }

  static __host__ __device__ int FirstRow(const FastProblem& p) { return -(p.h.pad % SH); }

  template <typename Gradient, int R, int V>
  static __device__ void AddSlab(const BackwardCall& call, const Patch& at, float (&sums)[R][V]) {
    static_assert(R % SH == 0);
    constexpr int kAbove = (KH - 1) / SH;
    constexpr int kOutputRows = kAbove + R / SH;
    const FastProblem& p = call.p;
    const int top = (at.y + p.h.pad) / SH - kAbove;
    const int left = p.w.by_stride.Divide(at.x + p.w.pad) - (NW - 1);
    const auto slab = Gradient::At(call, p.OutputAt(at.n, at.od, 0, 0) + at.c);
    const int left_tap = at.x - p.w.Start<true>(left);
    // Coordinates are clamped, so every load is unconditional and all are in flight together.
    typename Gradient::Source sources[kOutputRows][NW];
    const bool exclusive = p.problem.exclusive;
    const int depth = p.d.Count(at.od, exclusive);
    int heights[kOutputRows];
#pragma unroll
    for (int r = 0; r < kOutputRows; ++r) heights[r] = p.h.Count<true>(top + r, exclusive);
#pragma unroll
    for (int j = 0; j < NW; ++j) {
      const auto column = slab.Advanced(Clamp(left + j, p.w.output), p.inner);
      const int others = depth * p.w.Count<true>(left + j, exclusive);
#pragma unroll
      for (int r = 0; r < kOutputRows; ++r) {
        sources[r][j] =
            Gradient::Fetch(call, column.Advanced(Clamp(top + r, p.h.output), p.out_pitch),
                            [&] { return static_cast<float>(max(heights[r] * others, 1)); });
      }
    }
#pragma unroll
    for (int r = 0; r < kOutputRows; ++r) {
#pragma unroll
      for (int j = 0; j < NW; ++j) {
        const bool valid = IsBelow(top + r, p.h.output) & IsBelow(left + j, p.w.output) &
                           (left_tap - j * p.w.stride < p.w.ksize);
#pragma unroll
        for (int kh = 0; kh < KH; ++kh) {
          const int row = (r - kAbove) * SH + kh;
          if (row < 0 || row >= R) continue;
          const int tap = at.first_tap + kh * p.w.ksize + left_tap - j * p.w.stride;
          Gradient::Add(sums[row], sources[r][j], valid, tap, 0);
        }
      }
    }
  }
};

struct AnyWindow {
  static constexpr int kScalarBlocks = 6;
  template <int V>
  static constexpr int kRows = V == 1 ? 8 : 4;

  static __host__ __device__ int FirstRow(const FastProblem& /*p*/) { return 0; }

  template <typename Gradient, int R, int V>
  static __device__ void AddSlab(const BackwardCall& call, const Patch& at, float (&sums)[R][V]) {
    const FastProblem& p = call.p;
    const Readers columns = p.w.ReadersOf(at.x);
    Readers rows[R];
    int most = 0;
#pragma unroll
    for (int r = 0; r < R; ++r) {
      rows[r] = p.h.ReadersOf(min(at.y + r, p.h.input - 1));
      most = max(most, rows[r].count);
    }
#pragma unroll 1
    for (int i = 0; i < most; ++i) {
      // Each row's i-th window: which it is, the row's tap in it or -1, and its share of a divisor.
      int oh[R], kh[R], count[R];
#pragma unroll
      for (int r = 0; r < R; ++r) {
        oh[r] = min(p.h.Window(rows[r], i), p.h.output - 1);
        kh[r] = i < rows[r].count ? p.h.Tap(rows[r], i) : -1;
        count[r] = p.h.Count(oh[r], p.problem.exclusive);
      }
#pragma unroll 1
      for (int j = 0; j < columns.count; ++j) {
        const int ow = p.w.Window(columns, j), kw = p.w.Tap(columns, j);
        const auto column = Gradient::At(call, p.OutputAt(at.n, at.od, 0, ow) + at.c);
        const int others =
            p.d.Count(at.od, p.problem.exclusive) * p.w.Count(ow, p.problem.exclusive);
        typename Gradient::Source sources[R];
#pragma unroll
        for (int r = 0; r < R; ++r) {
          sources[r] = Gradient::Fetch(call, column.Advanced(oh[r], p.out_pitch),
                                       [&] { return static_cast<float>(count[r] * others); });
        }
#pragma unroll
        for (int r = 0; r < R; ++r) {
          Gradient::Add(sums[r], sources[r], kh[r] >= 0, at.first_tap + kh[r] * p.w.ksize + kw,
                        p.Position(at.z, at.y + r, at.x));
        }
      }
    }
  }
};

template <typename Gradient, typename Window, bool kDeep>
__global__ void __launch_bounds__(kThreads, Gradient::kChannels == 1 ? Window::kScalarBlocks : 4)
    StripBackward(const __grid_constant__ BackwardCall call,
                  const __grid_constant__ WorkGrid strips) {
  using T = typename Gradient::Element;
  constexpr int V = Gradient::kChannels;
  constexpr int kRows = Window::template kRows<V>;
  const FastProblem& p = call.p;
  if (!strips.IsMine()) return;
  const auto [n, z, strip, x, vector] = strips.Mine<kDeep>();
  const int y = strip * kRows + Window::FirstRow(p), c = vector * V;

  float sums[kRows][V] = {};
  const Readers slabs = kDeep ? p.d.ReadersOf(z) : Readers{0, 0, 1, 0};
#pragma unroll 1
  for (int i = 0; i < slabs.count; ++i) {
    const int od = kDeep ? p.d.Window(slabs, i) : 0, kd = kDeep ? p.d.Tap(slabs, i) : 0;
    Window::template AddSlab<Gradient>(call, {n, z, y, x, c, od, kd * p.h.ksize * p.w.ksize}, sums);
  }

  const int64_t first = p.InputAt(n, z, y, x) + c;
  T* result = static_cast<T*>(call.args.x_grad) + first;
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    if (!IsBelow(y + r, p.h.input)) continue;
    Gradient::Finish(call, first + int64_t{r} * p.pitch, sums[r]);
    Pack<T, V>::FromFloats(sums[r]).Store(Advance(result, r, p.pitch));
  }
}

template <size_t I>
using Listed = FixedWindow<kUnrolledBackward[I].height, kUnrolledBackward[I].stride,
                           kUnrolledBackward[I].width, kUnrolledBackward[I].rows,
                           kUnrolledBackward[I].rows_of_vectors>;
using FixedWindows = std::tuple<Listed<0>, Listed<1>, Listed<2>, Listed<3>>;
static_assert(std::tuple_size_v<FixedWindows> == kUnrolledBackward.size());
using OneRow = Listed<0>;

// Launches the first of the windows that fits, or else the one for any.
template <typename Gradient, typename... Windows>
void LaunchStrips(const BackwardCall& call, std::tuple<Windows...> /*windows*/ = {}) {
  const FastProblem& p = call.p;
  const auto launch = [&]<typename Window>() {
    constexpr int V = Gradient::kChannels;
    const WorkGrid strips(p.outer, p.d.input,
                          CeilDiv(p.h.input - Window::FirstRow(p), Window::template kRows<V>),
                          p.w.input, p.inner / V);
    // Only single channels gain much from knowing that there is no depth.
    constexpr bool kAlwaysDeep = V > 1 || std::is_same_v<Window, AnyWindow>;
    Launch(p.problem.d.IsAbsent() ? StripBackward<Gradient, Window, kAlwaysDeep>
                                  : StripBackward<Gradient, Window, true>,
           {CeilDiv(strips.count, kThreads), kThreads}, call.args.stream, call, strips);
    return true;
  };
  if (((Windows::Fits(p.problem) && launch.template operator()<Windows>()) || ...)) return;
  launch.template operator()<AnyWindow>();
}

}  // namespace

PlanOr<BackwardPlan> PlanDirectBackward(const PoolingProblem& problem) {
  if (auto decline = CheckLimits(problem)) return *decline;
  if (problem.overlap() > kMaxOverlap) {
    return Decline("over {} windows may cover an element", kMaxOverlap);
  }
  const FastProblem fast(problem, true);
  if (!WorkGrid::CanCount(problem.input_size() / fast.h.input * CeilDiv(fast.h.input + 1, 4))) {
    return Decline("it would need over 2^31 threads");
  }
  const auto run = [fast](const PoolingBackwardArgs& args) {
    const BackwardCall call{fast, args};
    const PoolingProblem& p = fast.problem;
    VisitElements(p, args, [&]<typename T, int V>() {
      if (p.type == PoolingType::kAvg) {
        VisitBool(fast.fixed_divisor != 0, [&]<bool kFixed>() {
          LaunchStrips<AverageGradient<T, V, kFixed>>(call, FixedWindows{});
        });
      } else if (p.type == PoolingType::kLp) {
        MeasureNorms(p, args);
        LaunchStrips<NormGradient<T, V>>(call);
      } else if (p.offset_bytes == 1) {
        LaunchStrips<MaxGradient<T, V, uint8_t>>(call, FixedWindows{});
      } else if (p.offset_bytes == 2) {
        LaunchStrips<MaxGradient<T, V, uint16_t>>(call, std::tuple<OneRow>{});
      } else {
        LaunchStrips<MaxGradient<T, V, uint32_t>>(call);
      }
    });
  };
  return OwnPlan<BackwardPlan>(problem, run, reference::NormBytes(problem));
}

}  // namespace plo::detail::cuda
