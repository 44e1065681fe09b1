// The quick path for whole windows that stand side by side, as in halving an image. An output
// vector comes from kWidth adjacent vectors of each input row, which are loaded once and shuffled
// into taps. With a few channels last, a vector holds as many whole pixels as fit.

#include <array>

#include "math/pooling/cpu/disjoint_forms.h"
#include "math/pooling/cpu/entry_points.h"

namespace plo::detail::cpu {
namespace {

// Lane i gets element index[i] of the vectors laid end to end.
template <int kWidth>
PLO_INLINE FloatVector Pick(const FloatVector (&from)[kWidth], IntVector index) {
  const FloatVector early = Permute(from[0], from[1], index);
  if constexpr (kWidth == 2) {
    return early;
  } else {
    const FloatVector late =
        kWidth == 3 ? Permute(from[2], index) : Permute(from[2], from[kWidth - 1], index);
    return index < 2 * kFloatLanes ? early : late;
  }
}

template <typename Policy, int kWidth, bool kChannels>
[[gnu::noinline]] bool PoolBlocksWith(const PoolingProblem& p, const PoolingForwardArgs& args,
                                      const Tile& tile) {
  using T = typename Policy::Element;
  using State = typename Policy::State;
  const int inner = kChannels ? static_cast<int>(p.inner) : 1;
  const int pixels = kFloatLanes / inner, step = pixels * inner;
  const IntVector column = Iota<IntVector>() / inner * kWidth;
  const IntVector first_tap = column * inner + Iota<IntVector>() % inner;
  const auto divisor = Broadcast<FloatVector>(
      static_cast<float>(p.divisor_override != 0 ? p.divisor_override : p.taps()));

  const int64_t pitch = p.w.input * inner, length = tile.w.size() * inner;
  const int64_t ahead = Max(kFarAhead, p.h.ksize > 1 ? p.h.stride * pitch : 0);
  const auto rows = static_cast<int>(p.d.ksize * p.h.ksize);
  std::array<int64_t, kMaxBlockRows> distances;
  std::array<int, kMaxBlockRows> labels;
  for (int r = 0; r < rows; ++r) {
    const int64_t kd = r / p.h.ksize, kh = r % p.h.ksize;
    distances[r] = (kd * p.h.input + kh) * pitch;
    labels[r] = TapLabels(p).OfRow(kd, kh);
  }
  const int64_t last_inside = p.input_size() - distances[rows - 1] - kWidth * kFloatLanes;

  const Reader<T> input(args.x, p.input_size());
  Policy policy(p, args);
  const auto reduce = [&]<bool kGuarded>(int64_t at) PLO_LAMBDA {
    FloatVector sums[kWidth];
    State state;
    const auto take_row = [&](int r, bool first) PLO_LAMBDA {
      FloatVector values[kWidth];
      Unrolled<kWidth>([&](int u) PLO_LAMBDA {
        const int64_t from = at + distances[r] + u * kFloatLanes;
        if (u * kFloatLanes * sizeof(T) % 64 == 0) input.PrefetchFar(from + ahead);
        values[u] = kGuarded ? input.Read(from) : input.ReadInside(from);
        sums[u] = first ? values[u] : sums[u] + values[u];
      });
      if constexpr (!Policy::kSums) {
        Unrolled<kWidth>([&](int j) PLO_LAMBDA {
          const FloatVector value = Pick(values, first_tap + j * inner);
          if (first && j == 0) state = Policy::Lead(value, 0);
          if (!first || j > 0) Policy::Append(state, value, labels[r] + j);
        });
      }
    };
    take_row(0, true);
    for (int r = 1; r < rows; ++r) take_row(r, false);
    if constexpr (Policy::kSums) {
      state = Pick(sums, first_tap);
      Unrolled<kWidth - 1>([&](int j)
                               PLO_LAMBDA { state += Pick(sums, first_tap + (j + 1) * inner); });
    } else {
      Unrolled<kWidth - 1>([&](int u) PLO_LAMBDA { sums[0] += sums[u + 1]; });
      policy.Witness(sums[0]);
    }
    return state;
  };

  for (int64_t n = tile.outer.begin; n < tile.outer.end; ++n) {
    for (int64_t od = tile.d.begin; od < tile.d.end; ++od) {
      for (int64_t oh = tile.h.begin; oh < tile.h.end; ++oh) {
        const int64_t position =
            (od * p.d.stride * p.h.input + oh * p.h.stride) * p.w.input + tile.w.begin * kWidth;
        const int64_t index =
            (((n * p.d.output + od) * p.h.output + oh) * p.w.output + tile.w.begin) * inner;
        int64_t at = (n * p.input_plane() + position) * inner;
        IntVector origin = column + static_cast<int32_t>(position);
        // Lanes past the last whole pixel are overwritten by the next vector.
        for (int64_t i = 0; i < length; i += step, at += kWidth * step) {
          const State state = at <= last_inside ? reduce.template operator()<false>(at)
                                                : reduce.template operator()<true>(at);
          policy.Write(state, index + i, static_cast<int>(Min(length - i, kFloatLanes)), origin,
                       divisor);
          origin += kWidth * pixels;
        }
      }
    }
  }
  return policy.Settle();
}

}  // namespace

bool PoolBlocks(const QuickJob& job, const PoolingForwardArgs& args, const Tile& tile,
                Shifts /*shifts*/, void* /*scratch*/) {
  bool ordinary = true;
  VisitQuickPolicy(job.problem, [&]<typename Policy>() {
    VisitBlockForm(job.problem, [&]<int kWidth, bool kChannels>() {
      ordinary = PoolBlocksWith<Policy, kWidth, kChannels>(job.problem, args, tile);
    });
  });
  return ordinary;
}

}  // namespace plo::detail::cpu
