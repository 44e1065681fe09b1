// Global averages and their gradients; see runs.h.

#include <algorithm>
#include <array>

#include "math/pooling/cpu/entry_points.h"
#include "math/pooling/cpu/runs.h"

namespace plo::detail::cpu {
namespace {

// The sums of kCount planes, each spread over the lanes whose number modulo kCount is its own.
// sum_of(first) gives that for kLeaf planes.
template <int kCount, int kLeaf, typename F>
PLO_INLINE FloatVector SumPlanes(int64_t first, const F& sum_of) {
  if constexpr (kCount == kLeaf) {
    return sum_of(first);
  } else {
    constexpr int kHalf = kCount / 2;
    const FloatVector a = SumPlanes<kHalf, kLeaf>(first, sum_of),
                      b = SumPlanes<kHalf, kLeaf>(first + kHalf, sum_of);
    const IntVector upper = (Iota<IntVector>() & kHalf) != 0;
    return (upper ? b : a) + SwapLanes<kHalf>(upper ? a : b);
  }
}

// Short planes go a vector of them at a time, which shares the folding and the division.
template <typename T>
void AverageShort(const PoolingProblem& p, const PoolingForwardArgs& args, Range planes) {
  const Reader<T> input(args.x, p.input_size());
  const int64_t length = p.w.input, whole = length / kFloatLanes * kFloatLanes,
                last = planes.end - 1;
  const auto divisor = static_cast<float>(p.divisor_override != 0 ? p.divisor_override : length);
  // The last vector ends with the plane, and so repeats some elements.
  const IntVector fresh = Iota<IntVector>() >= static_cast<int>(kFloatLanes - (length - whole));
  // Four planes go through one loop, which is too short to predict well.
  const auto sums_of_four = [&](int64_t n) PLO_LAMBDA {
    int64_t at[4];
    FloatVector sums[4];
    Unrolled<4>([&](int u) PLO_LAMBDA {
      at[u] = Min(n + u, last) * length;
      sums[u] = fresh ? input.ReadInside(at[u] + length - kFloatLanes) : 0;
    });
    for (int64_t i = 0; i < whole; i += kFloatLanes) {
      Unrolled<4>([&](int u) PLO_LAMBDA { sums[u] += input.ReadInside(at[u] + i); });
    }
    for (int64_t i = 0; i < 4 * length; i += 64 / sizeof(T))
      input.PrefetchFar(at[0] + kFarAhead + i);
    return SumPlanes<4, 1>(0, [&](int64_t u) PLO_LAMBDA { return sums[u]; });
  };
  for (int64_t n = planes.begin; n < planes.end; n += kFloatLanes) {
    Store(static_cast<T*>(args.out) + n, SumPlanes<kFloatLanes, 4>(n, sums_of_four) / divisor,
          static_cast<int>(Min(planes.end - n, kFloatLanes)));
  }
}

template <typename T>
void Average(const PoolingProblem& p, const PoolingForwardArgs& args, Range planes) {
  constexpr int64_t kStretch = 64 * kChains * kFloatLanes;
  const Reader<T> input(args.x, p.input_size());
  const int64_t length = p.w.input;
  const auto divisor = static_cast<double>(p.divisor_override != 0 ? p.divisor_override : length);
  const auto add = [](FloatVector a, FloatVector b, int = 0) PLO_LAMBDA { return a + b; };
  for (int64_t n = planes.begin; n < planes.end; ++n) {
    double sum = 0;
    for (int64_t at = n * length, end = at + length; at < end; at += kStretch) {
      sum += FoldLanes(Fold<false>(input, at, Min(at + kStretch, end), 0, add), add);
    }
    static_cast<T*>(args.out)[n] = Narrow<T>(sum / divisor);
  }
}

template <typename T>
void AveragePixels(const PoolingProblem& p, const PoolingForwardArgs& args, Range images) {
  constexpr int64_t kPeriodsOfStretch = 64 * kChains;
  const Reader<T> input(args.x, p.input_size());
  const int64_t inner = p.inner, period = PeriodOf(inner);
  const auto divisor =
      static_cast<double>(p.divisor_override != 0 ? p.divisor_override : p.w.input);
  std::array<float, kMaxRunChannels * kChains * kFloatLanes> lanes;
  for (int64_t n = images.begin; n < images.end; ++n) {
    std::array<double, kMaxRunChannels> sums{};
    for (int64_t at = n * p.w.input * inner, end = at + p.w.input * inner; at < end;) {
      const int64_t periods = Min((end - at) / period, kPeriodsOfStretch);
      // Several chains of additions run side by side, each down a column of the stretch.
      for (int64_t column = 0; periods > 0 && column < period; column += kChains * kFloatLanes) {
        FloatVector chains[kChains] = {};
        for (int64_t k = 0; k < periods; ++k) {
          Unrolled<kChains>([&](int u) PLO_LAMBDA {
            chains[u] += input.ReadInside(at + k * period + column + u * kFloatLanes);
          });
        }
        memcpy(&lanes[column], static_cast<const void*>(chains), sizeof(chains));
      }
      const int64_t count = periods > 0 ? period : end - at;
      if (periods == 0) std::copy_n(static_cast<const T*>(args.x) + at, count, lanes.begin());
      for (int64_t i = 0; i < count; i += inner) {
        for (int64_t c = 0; c < inner; ++c) sums[c] += lanes[i + c];
      }
      at += Max(periods * period, count);
    }
    for (int64_t c = 0; c < inner; ++c)
      static_cast<T*>(args.out)[n * inner + c] = Narrow<T>(sums[c] / divisor);
  }
}

template <typename T>
void FillPixels(const PoolingProblem& p, const PoolingBackwardArgs& args, const Tile& tile,
                Lane<T> divisor) {
  for (int64_t n = tile.outer.begin; n < tile.outer.end; ++n) {
    const T* gradients = static_cast<const T*>(args.out_grad) + n * p.inner;
    T* first = static_cast<T*>(args.x_grad) + (n * p.w.input + tile.w.begin) * p.inner;
    for (int64_t c = 0; c < p.inner; ++c) first[c] = Narrow<T>(gradients[c] / divisor);
    Repeat(first + p.inner, p.inner, tile.w.size() - 1);
  }
}

}  // namespace

bool AverageRuns(const QuickJob& job, const PoolingForwardArgs& args, const Tile& tile,
                 Shifts /*shifts*/, void* /*scratch*/) {
  const PoolingProblem& p = job.problem;
  QuickTypes::TryVisit(p.dtype, [&]<typename T>() {
    if (p.inner > 1) return AveragePixels<T>(p, args, tile.outer);
    (p.w.input <= 16 * kFloatLanes ? AverageShort<T> : Average<T>)(p, args, tile.outer);
  });
  return true;
}

void FillRuns(const PoolingProblem& p, const PoolingBackwardArgs& args, const Tile& tile,
              Shifts /*shifts*/) {
  const int64_t length = p.w.input;
  Floats::TryVisit(p.dtype, [&]<typename T>() {
    const auto divisor =
        static_cast<Lane<T>>(p.divisor_override != 0 ? p.divisor_override : length);
    if (p.inner > 1) return FillPixels<T>(p, args, tile, divisor);
    constexpr int64_t kCount = kVectorBytes / sizeof(T);
    using Word = std::conditional_t<sizeof(T) == 2, uint16_t, std::make_unsigned_t<LaneInt<T>>>;
    Word* const last = static_cast<Word*>(args.x_grad) + tile.outer.end * length;
    for (int64_t n = tile.outer.begin; n < tile.outer.end; ++n) {
      const auto share = Broadcast<Vector<Word>>(
          BitCast<Word>(Narrow<T>(static_cast<const T*>(args.out_grad)[n] / divisor)));
      // A vector may run into the next plane, which comes later.
      Word* at = static_cast<Word*>(args.x_grad) + n * length;
      for (const Word* end = at + length; at < end; at += kCount) {
        Prefetch(at, kAhead);
        StoreBits(at, share, static_cast<int>(Min(last - at, kCount)));
      }
    }
  });
}

}  // namespace plo::detail::cpu
