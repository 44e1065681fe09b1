// Several rows go through each step together, so that one loop takes all their exponentials.

#include "math/reduction/softmax_rows.h"

#include <cmath>

#include "math/cpu/simd.h"
#include "math/loops/functions.h"

namespace plo::detail::cpu {
namespace {

using Values = Vector<float>;
using Integers = Vector<int32_t>;

constexpr int kWidth = kLanes<float>, kChains = 4, kCells = 1024;
// Every exponential is so much too large, so that none is subnormal before the division.
constexpr int kZoom = 64;
constexpr float kOfPeak = 0x1p64F;

// For distances of at most 0.
PLO_INLINE void Exponentiate(float* cells) {
  const auto all = [](float value) { return Broadcast<Values>(value); };
  constexpr float kBiased = branchless::kIntegerRounder + 127 + kZoom;
  Values x[kChains], rounded[kChains], r[kChains], fraction[kChains];
  Unrolled<kChains>([&](int u) PLO_LAMBDA {
    x[u] = Larger(all(-branchless::kExpReach), Load(cells + u * kWidth));
    rounded[u] = MultiplyAdd(x[u], all(branchless::kLog2E), all(kBiased));
    const Values n = rounded[u] - kBiased;
    r[u] =
        MultiplyAdd(n, all(-branchless::kLn2Low), MultiplyAdd(n, all(-branchless::kLn2High), x[u]));
    fraction[u] = all(branchless::kExpSeries[0]);
  });
  Unrolled<branchless::kExpSeries.size() - 1>([&](int k) PLO_LAMBDA {
    Unrolled<kChains>([&](int u) PLO_LAMBDA {
      fraction[u] = MultiplyAdd(fraction[u], r[u], all(branchless::kExpSeries[k + 1]));
    });
  });
  Unrolled<kChains>([&](int u) PLO_LAMBDA {
    const auto power = BitCast<Values>(BitCast<Vector<uint32_t>>(rounded[u]) << 23);
    const Integers counts = x[u] != -branchless::kExpReach;
    Store(cells + u * kWidth, BitCast<Values>(BitCast<Integers>(fraction[u] * power) & counts),
          kWidth);
  });
}

// The peaks are counted apart, as they would round away the others when they are near certain.
PLO_INLINE float SumOf(const float* terms, int count) {
  Values others{};
  Integers peaks{};
  for (int at = 0; at < count; at += kWidth) {
    const Values term = Load(terms + at);
    const Integers is_peak = term == kOfPeak;
    others += BitCast<Values>(BitCast<Integers>(term) & ~is_peak);
    peaks -= is_peak;
  }
  const auto add = [](auto a, auto b) { return a + b; };
  return FoldLanes(others, add) + static_cast<float>(FoldLanes(peaks, add)) * kOfPeak;
}

template <typename T>
void Forward(const SoftmaxProblem& p, const SoftmaxArgs& args, int64_t begin, int64_t end) {
  const auto length = static_cast<int>(p.view.length);
  const int pitch = static_cast<int>(RoundUp(length, kWidth)), last = pitch - kWidth;
  const int64_t together = Max(kCells / pitch, 1);
  const Reader<T> x(args.given, p.view.size());
  T* const out = static_cast<T*>(args.result);
  const Integers is_real = Iota<Integers>() < length - last;
  alignas(kVectorBytes) float cells[kLongestSoftmaxRow + kChains * kWidth];
  for (int64_t first = begin; first < end; first += together) {
    const auto count = static_cast<int>(Min(together, end - first));
    for (int i = 0; i < count; ++i) {
      const int64_t start = (first + i) * length;
      const Values tail = is_real ? x.Read(start + last) : -INFINITY;
      Values peaks[2] = {tail, tail};
      int at = 0;
      for (; at + 2 * kWidth <= last; at += 2 * kWidth) {
        Unrolled<2>([&](int u) PLO_LAMBDA {
          peaks[u] = Larger(x.ReadInside(start + at + u * kWidth), peaks[u]);
        });
      }
      if (at < last) peaks[0] = Larger(x.ReadInside(start + at), peaks[0]);
      const float peak = FoldLanes(Larger(peaks[0], peaks[1]),
                                   [](Values a, Values b) PLO_LAMBDA { return Larger(a, b); });
      for (at = 0; at < last; at += kWidth)
        Store(cells + i * pitch + at, x.ReadInside(start + at) - peak, kWidth);
      Store(cells + i * pitch + last, tail - peak, kWidth);
    }
    Unrolled<kChains>(
        [&](int u) PLO_LAMBDA { Store(cells + count * pitch + u * kWidth, Values{}, kWidth); });
    for (int at = 0; at < count * pitch; at += kChains * kWidth) {
      Unrolled<(kChains * kWidth * sizeof(T) + 63) / 64>([&](int line) PLO_LAMBDA {
        const int64_t ahead = first * length + at + line * static_cast<int>(64 / sizeof(T));
        x.Prefetch(ahead + together * length);
        Prefetch(out, ahead);
      });
      Exponentiate(cells + at);
    }
    // A vector may run into a later row.
    const int64_t stop = (first + count) * length;
    for (int i = 0; i < count; ++i) {
      const float* const terms = cells + i * pitch;
      const float share = 1 / SumOf(terms, pitch);
      const int64_t start = (first + i) * length;
      for (int at = 0; at < last; at += kWidth)
        Store(out + start + at, Load(terms + at) * share, kWidth);
      Store(out + start + last, Load(terms + last) * share,
            static_cast<int>(Min(stop - start - last, kWidth)));
    }
  }
}

void ForwardAny(const SoftmaxProblem& p, const SoftmaxArgs& args, int64_t begin, int64_t end) {
  Types<float, Float16, BFloat16>::TryVisit(p.dtype,
                                            [&]<typename T>() { Forward<T>(p, args, begin, end); });
}

}  // namespace

PLO_SIMD_TABLE(SoftmaxRowKernels) = {.forward = ForwardAny};

}  // namespace plo::detail::cpu
