// The gradient for the windows of blocks.cc. Each input element has one window at most, so a vector
// of gradients is shuffled into kWidth vectors of an input row.

#include "math/pooling/cpu/disjoint_forms.h"
#include "math/pooling/cpu/entry_points.h"

namespace plo::detail::cpu {
namespace {

template <typename T, bool kMax, int kWidth, bool kChannels>
[[gnu::noinline]] void Expand(const PoolingProblem& p, const PoolingBackwardArgs& args,
                              const Tile& tile) {
  const int inner = kChannels ? static_cast<int>(p.inner) : 1;
  const int step = kFloatLanes / inner * inner;
  // For each lane of the input: the lane of its window, and its tap along W.
  IntVector windows[kWidth], taps[kWidth];
  Unrolled<kWidth>([&](int u) PLO_LAMBDA {
    const IntVector element = Iota<IntVector>() + u * kFloatLanes, column = element / inner;
    windows[u] = column / kWidth * inner + element % inner;
    taps[u] = column % kWidth;
  });
  const float share =
      1 / static_cast<float>(p.divisor_override != 0 ? p.divisor_override : p.taps());
  const Reader<T> gradients(args.out_grad, p.output_size());
  const Reader<uint8_t> offsets(args.offsets, p.output_size());

  // Lanes past the last whole window are overwritten by the next vector.
  const int64_t covered = tile.w.size() * kWidth * inner;
  const auto expand_row = [&](int64_t at, int first_tap, T* row) PLO_LAMBDA {
    for (int64_t i = 0; i < covered; i += kWidth * step, at += step) {
      gradients.PrefetchFar(at + kAhead);
      const FloatVector gradient = kMax ? gradients.Read(at) : gradients.Read(at) * share;
      const IntVector winner = kMax ? offsets.Read(at) : IntVector{};
      Unrolled<kWidth>([&](int u) PLO_LAMBDA {
        const int64_t to = i + u * kFloatLanes;
        if (to >= covered) return;
        FloatVector value = Permute(gradient, windows[u]);
        if constexpr (kMax) {
          value =
              AddWhereEqual(FloatVector{}, value, Permute(winner, windows[u]) - taps[u], first_tap);
        }
        Prefetch(row, to + kAhead);
        Store(row + to, value, static_cast<int>(Min(covered - to, kFloatLanes)));
      });
    }
  };

  const int64_t first = tile.w.begin * kWidth * inner;
  const int64_t length = tile.w.end == p.w.output ? p.w.input * inner - first : covered;
  for (int64_t n = tile.outer.begin; n < tile.outer.end; ++n) {
    for (int64_t d = tile.d.begin; d < tile.d.end; ++d) {
      const int64_t od = d / p.d.stride, kd = d % p.d.stride;
      int64_t oh = tile.h.begin / p.h.stride, kh = tile.h.begin % p.h.stride;
      for (int64_t h = tile.h.begin; h < tile.h.end; ++h) {
        T* row = static_cast<T*>(args.x_grad) + first +
                 ((n * p.d.input + d) * p.h.input + h) * p.w.input * inner;
        const bool read = od < p.d.output && kd < p.d.ksize && oh < p.h.output && kh < p.h.ksize;
        if (read) {
          expand_row(
              (((n * p.d.output + od) * p.h.output + oh) * p.w.output + tile.w.begin) * inner,
              static_cast<int>((kd * p.h.ksize + kh) * kWidth), row);
        }
        for (int64_t i = read ? covered : 0; i < length; i += kFloatLanes) {
          Store(row + i, FloatVector{}, static_cast<int>(Min(length - i, kFloatLanes)));
        }
        if (++kh == p.h.stride) {
          kh = 0;
          ++oh;
        }
      }
    }
  }
}

}  // namespace

void ExpandBlocks(const PoolingProblem& p, const PoolingBackwardArgs& args, const Tile& tile,
                  Shifts /*shifts*/) {
  QuickTypes::TryVisit(p.dtype, [&]<typename T>() {
    VisitBool(p.type == PoolingType::kMax, [&]<bool kMax>() {
      VisitBlockForm(p, [&]<int kWidth, bool kChannels>() {
        Expand<T, kMax, kWidth, kChannels>(p, args, tile);
      });
    });
  });
}

}  // namespace plo::detail::cpu
