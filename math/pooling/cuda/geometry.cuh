#pragma once

// A problem as the tuned kernels see it: 32-bit coordinates, and multiplication for division.

#include <numeric>
#include <optional>

#include "math/cuda/launch.cuh"
#include "math/pooling/cuda/paths.h"

namespace plo::detail::cuda {

using TunedTypes = Types<float, Float16, BFloat16>;

struct Interval {
  int begin, end;
};

// The windows that read one position: `count` of them, an axis's window_step apart.
struct Readers {
  int position, first, count;
  int tap;  // In the first.
};

// Whether 0 <= i < limit.
inline __device__ bool IsBelow(int i, int limit) {
  return static_cast<uint32_t>(i) < static_cast<uint32_t>(limit);
}

// The nearest to i in [0, limit).
inline __device__ int Clamp(int i, int limit) { return max(min(i, limit - 1), 0); }

// Axis, made cheap.
struct FastAxis {
  explicit FastAxis(const Axis& axis)
      : input(static_cast<int>(axis.input)),
        output(static_cast<int>(axis.output)),
        ksize(static_cast<int>(axis.ksize)),
        stride(static_cast<int>(axis.stride)),
        dilation(static_cast<int>(axis.dilation)),
        pad(static_cast<int>(axis.pad_begin)),
        span(static_cast<int>(axis.span())),
        padded_end(static_cast<int>(axis.input + axis.pad_end)),
        window_step(dilation / std::gcd(stride, dilation)),
        tap_step(stride / std::gcd(stride, dilation)),
        adaptive(axis.adaptive),
        by_input(axis.input),
        by_output(axis.output),
        by_stride(axis.stride),
        by_dilation(axis.dilation),
        by_window_step(window_step) {}

  // kPlain promises that the axis is neither adaptive nor dilated.
  template <bool kPlain = false>
  __device__ int Start(int o) const {
    return !kPlain && adaptive ? by_output.Divide(o * input) : o * stride - pad;
  }

  // Window o's real taps are those at positions in [0, Limit(o)).
  __device__ int Limit(int o) const {
    return adaptive ? min(by_output.Divide((o + 1) * input + output - 1), input) : input;
  }

  template <bool kPlain = false>
  __device__ int TapsBefore(int start, int position) const {
    const int distance = max(position - start, 0);
    return min(ksize, kPlain ? distance : by_dilation.Divide(distance + dilation - 1));
  }

  template <bool kPlain = false>
  __device__ Interval RealTaps(int o) const {
    const int start = Start<kPlain>(o);
    if (!kPlain && adaptive) return {0, Limit(o) - start};
    return {TapsBefore<kPlain>(start, 0), TapsBefore<kPlain>(start, input)};
  }

  template <bool kPlain = false>
  __device__ int Count(int o, bool exclusive) const {
    if (!exclusive && (kPlain || !adaptive)) return TapsBefore<kPlain>(Start<true>(o), padded_end);
    const Interval taps = RealTaps<kPlain>(o);
    return taps.end - taps.begin;
  }

  __device__ Interval Windows(int i) const {
    if (adaptive) {
      return {by_input.Divide(i * output), by_input.Divide((i + 1) * output + input - 1)};
    }
    return {by_stride.Divide(max(i + pad - span + stride, 0)),
            min(by_stride.Divide(i + pad) + 1, output)};
  }

  // Those that cover any of `count` positions from `first`.
  __device__ Interval WindowsOver(int first, int count) const {
    return {Windows(first).begin, Windows(first + count - 1).end};
  }

  __device__ Readers ReadersOf(int i) const {
    const Interval windows = Windows(i);
    const int distance = i - Start(windows.begin);
    if (dilation == 1) return {i, windows.begin, windows.end - windows.begin, distance};
    // Some windows step over the position. The highest tap that meets it belongs to the first.
#pragma unroll 1
    for (int tap = distance < 0 ? -1 : by_dilation.Divide(distance); tap >= 0; --tap) {
      int later = distance - tap * dilation;
      if (by_stride.Take(later) != 0) continue;
      const int first = windows.begin + later;
      return {i, first, by_window_step.Divide(max(windows.end - first + window_step - 1, 0)), tap};
    }
    return {i, 0, 0, 0};
  }

  // The k-th of the readers, and the tap by which it reads.
  __device__ int Window(const Readers& readers, int k) const {
    return readers.first + k * window_step;
  }
  __device__ int Tap(const Readers& readers, int k) const {
    return adaptive ? readers.position - Start(readers.first + k) : readers.tap - k * tap_step;
  }

  int MostReaders() const {
    return static_cast<int>(Min(output, adaptive ? output / input + 2 : CeilDiv(ksize, tap_step)));
  }

  int input, output, ksize, stride, dilation, pad, span, padded_end, window_step, tap_step;
  bool adaptive;
  Divider by_input, by_output, by_stride, by_dilation, by_window_step;
};

struct FastProblem {
  // With `stack_planes`, planes of a single row become the rows of one plane, so that kernels that
  // work down columns have rows to work on.
  FastProblem(const PoolingProblem& p, bool stack_planes)
      : FastProblem(p, stack_planes && p.d.IsAbsent() && p.h.IsAbsent(), 0) {}

  __device__ int64_t InputAt(int n, int z, int y, int x) const {
    return int64_t{(n * d.input + z) * h.input + y} * pitch + x * inner;
  }

  __device__ int64_t OutputAt(int n, int z, int y, int x) const {
    return int64_t{(n * d.output + z) * h.output + y} * out_pitch + x * inner;
  }

  // The mask's number for an input position.
  __device__ int Position(int z, int y, int x) const { return (z * h.input + y) * mask_pitch + x; }

  // The position of a tap, counted from its window's tap 0. The quotients are exact for up to 1024
  // taps, or for one slab of up to 128 x 128.
  template <bool kDeep>
  __device__ int Distance(uint32_t tap) const {
    const uint32_t in_slab = tap * w.dilation + (tap * per_row >> kScale) * row_step;
    return static_cast<int>(kDeep ? in_slab + (tap * per_slab >> kScale) * slab_step : in_slab);
  }

  // For when there is no fixed_divisor.
  template <bool kPlain = false>
  __device__ float Divisor(int od, int oh, int ow) const {
    const int count = d.Count(od, problem.exclusive) * h.Count<kPlain>(oh, problem.exclusive) *
                      w.Count<kPlain>(ow, problem.exclusive);
    return static_cast<float>(max(count, 1));
  }

  __device__ double ExactDivisor(int od, int oh, int ow) const {
    if (problem.divisor_override != 0) return static_cast<double>(problem.divisor_override);
    return max(d.Count(od, problem.exclusive) * h.Count(oh, problem.exclusive) *
                   w.Count(ow, problem.exclusive),
               1);
  }

  // The two factors of a divisor, fixed or not.
  __device__ float PlaneDivisor(int oh, int ow) const {
    if (fixed_divisor != 0) return fixed_divisor;
    return static_cast<float>(
        max(h.Count(oh, problem.exclusive) * w.Count(ow, problem.exclusive), 1));
  }
  __device__ float DepthDivisor(int od) const {
    return fixed_divisor != 0 ? 1 : static_cast<float>(max(d.Count(od, problem.exclusive), 1));
  }

  static constexpr int kScale = 21;  // The bits of per_row's and per_slab's fractions.

  PoolingProblem problem;
  FastAxis d, h, w;
  int outer, inner, pitch, out_pitch, mask_pitch;
  float fixed_divisor;  // Zero if it varies by window.
  float fixed_scale;
  uint32_t per_row, per_slab, row_step, slab_step;

 private:
  FastProblem(const PoolingProblem& p, bool stack, int /*tag*/)
      : problem(p),
        d(p.d),
        h(stack ? Axis{.input = p.outer, .output = p.outer} : p.h),
        w(p.w),
        outer(stack ? 1 : static_cast<int>(p.outer)),
        inner(static_cast<int>(p.inner)),
        pitch(w.input * inner),
        out_pitch(w.output * inner),
        mask_pitch(stack ? 0 : w.input),
        fixed_divisor(FixedDivisor(p)),
        fixed_scale(fixed_divisor == 0 ? 0 : 1 / fixed_divisor),
        per_row(p.taps() == p.w.ksize ? 0 : Reciprocal(p.w.ksize)),
        per_slab(p.d.ksize == 1 ? 0 : Reciprocal(p.h.ksize * p.w.ksize)),
        row_step(p.h.dilation * p.w.input - p.w.ksize * p.w.dilation),
        slab_step((p.d.dilation * p.h.input - p.h.ksize * p.h.dilation) * p.w.input) {}

  static uint32_t Reciprocal(int64_t divisor) { return (1 << kScale) / divisor + 1; }

  static float FixedDivisor(const PoolingProblem& p) {
    if (p.divisor_override != 0) return static_cast<float>(p.divisor_override);
    for (const Axis& axis : {p.d, p.h, p.w}) {
      if (axis.adaptive || axis.Count(0, p.exclusive) != axis.ksize ||
          axis.Count(axis.output - 1, p.exclusive) != axis.ksize) {
        return 0;
      }
    }
    return static_cast<float>(p.taps());
  }
};

struct BackwardCall {
  FastProblem p;
  PoolingBackwardArgs args;
};

// Numbers pieces of work in [outer, slabs, rows, columns, vectors], the last fastest.
struct WorkGrid {
  struct Place {
    int n, slab, row, column, vector;
  };

  static bool CanCount(int64_t count) { return count < INT32_MAX - 1024; }

  WorkGrid(int64_t outer, int64_t slabs, int64_t rows, int64_t columns, int64_t vectors)
      : count(static_cast<uint32_t>(outer * slabs * rows * columns * vectors)),
        slabs(slabs),
        rows(rows),
        columns(columns),
        vectors(vectors) {}

  // Without kDeep there must be one slab.
  template <bool kDeep = true>
  __device__ Place At(uint32_t number) const {
    Place place;
    int item = static_cast<int>(number);
    place.vector = vectors.Take(item);
    place.column = columns.Take(item);
    place.row = rows.Take(item);
    place.slab = kDeep ? slabs.Take(item) : 0;
    place.n = item;
    return place;
  }

  // With one piece to a thread.
  __device__ bool IsMine() const { return blockIdx.x * blockDim.x + threadIdx.x < count; }
  template <bool kDeep>
  __device__ Place Mine() const {
    return At<kDeep>(blockIdx.x * blockDim.x + threadIdx.x);
  }

  uint32_t count;
  Divider slabs, rows, columns, vectors;
};

// What a FastProblem cannot hold.
inline std::optional<Decline> CheckCoordinates(const PoolingProblem& p) {
  // Strips and tiles may run this far past an axis's end.
  constexpr double kOverhang = 16;
  constexpr double kLimit = 2e9;
  const auto reach = [](const Axis& axis) {
    if (axis.IsAbsent()) return 1.0;
    const auto start = static_cast<double>(axis.Start(axis.output - 1));
    return std::max({start, static_cast<double>(axis.input), static_cast<double>(axis.output)}) +
           static_cast<double>(axis.pad_begin + axis.pad_end + axis.span());
  };
  for (const Axis& axis : {p.d, p.h, p.w}) {
    if (axis.IsMostlyPadding()) return Decline("the window is mostly padding");
    const double scaled =
        static_cast<double>(axis.input + 1024) * static_cast<double>(axis.output + 1024);
    if ((axis.adaptive && scaled > kLimit) ||
        reach(axis) + kOverhang * static_cast<double>(axis.stride) > kLimit) {
      return Decline("an axis needs 64-bit coordinates");
    }
  }
  const double rows = reach(p.d) * reach(p.h);
  if (rows * reach(p.w) * static_cast<double>(p.inner) > kLimit ||
      rows * static_cast<double>(p.outer) > kLimit) {
    return Decline("a sample, or the count of rows, needs 64-bit coordinates");
  }
  if (Max(p.w.input, p.w.output) * p.inner >= 1 << 28)
    return Decline("a row has over 2^28 elements");
  return std::nullopt;
}

// What no kernel of the TunedTypes takes.
inline std::optional<Decline> CheckLimits(const PoolingProblem& p) {
  if (!TunedTypes::Contains(p.dtype)) return Decline("it does not take {}", p.dtype);
  if (NeedsPow(p)) return Decline("norm_type is neither 1 nor 2");
  return CheckCoordinates(p);
}

template <typename... Pointers>
bool AreAligned(const Pointers*... pointers) {
  return ((reinterpret_cast<uintptr_t>(pointers) % 16 == 0) && ...);
}

inline bool AreAligned(const PoolingForwardArgs& args) {
  return AreAligned(args.x, args.out, args.mask, args.offsets);
}

inline bool AreAligned(const PoolingBackwardArgs& args) {
  return AreAligned(args.x, args.out, args.offsets, args.out_grad, args.x_grad);
}

// Calls visit<T, V>() with the element type and the channels per thread.
template <typename Args, typename F>
void VisitElements(const PoolingProblem& p, const Args& args, const F& visit) {
  TunedTypes::Visit(p.dtype, [&]<typename T>() {
    if (HasWholeVectors(p) && AreAligned(args)) {
      visit.template operator()<T, 16 / sizeof(T)>();
    } else {
      visit.template operator()<T, 1>();
    }
  });
}

}  // namespace plo::detail::cuda
