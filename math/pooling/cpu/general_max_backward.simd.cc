// Max pooling's gradient. A thread owns a band of the input and adds to it in the outputs'
// row-major order, so the sums do not depend on how the bands are cut.

#include "math/cpu/simd.h"
#include "math/pooling/cpu/entry_points.h"

namespace plo::detail::cpu {
namespace {

// The windows that touch a range of input positions.
Range WindowsOver(const Axis& axis, Range inputs) {
  return {axis.Windows(inputs.begin).begin, axis.Windows(inputs.end - 1).end};
}

template <typename T, typename Offset>
void Scatter(const BackwardJob& job, const PoolingBackwardArgs& args, const Tile& tile,
             void* scratch) {
  using Sum = Lane<T>;
  constexpr bool kNarrow = !std::is_same_v<Sum, T>;
  const PoolingProblem p = job.problem;
  const int64_t* distances = job.tap_distances;
  const auto no_winner = static_cast<uint64_t>(p.taps());
  const int64_t band =
      ((tile.d.begin * p.h.input + tile.h.begin) * p.w.input + tile.w.begin) * p.inner;
  const auto size = static_cast<uint64_t>(tile.d.size() * tile.h.size() * tile.w.size() * p.inner);
  const Range depth = WindowsOver(p.d, tile.d), height = WindowsOver(p.h, tile.h);
  const Range width = WindowsOver(p.w, tile.w);
  const bool by_vectors = sizeof(Offset) == 1 && p.taps() <= 2 * kLanes<T>;
  const auto* gradients = static_cast<const T*>(args.out_grad);
  const auto* offsets = static_cast<const Offset*>(args.offsets);

  for (int64_t n = tile.outer.begin; n < tile.outer.end; ++n) {
    T* result = static_cast<T*>(args.x_grad) + n * p.input_plane() * p.inner + band;
    Sum* sums = kNarrow ? static_cast<Sum*>(scratch) : reinterpret_cast<Sum*>(result);
    memset(sums, 0, size * sizeof(Sum));
    // `start` is the window's tap 0 in this channel, counted from the band. The range check also
    // keeps arbitrary offsets from writing elsewhere.
    const auto add = [&](int64_t index, int64_t start, int64_t c) PLO_LAMBDA {
      const uint64_t offset = offsets[index];
      const uint64_t at = sizeof(Offset) > 2
                              ? offset * p.inner + c - band
                              : start + distances[offset < no_winner ? offset : no_winner];
      if (at < size) sums[at] += static_cast<Sum>(gradients[index]);
    };
    // For a small window it is quicker to offer a vector of channels to every tap.
    const auto add_vector = [&](int64_t index, int64_t start) PLO_LAMBDA {
      const auto gradient = Load(gradients + index);
      const auto tap = Convert<LaneInt<T>>(LoadBits<Vector<uint8_t, kLanes<T>>>(offsets + index));
      for (int i = 0; i < static_cast<int>(no_winner); ++i) {
        const auto at = static_cast<uint64_t>(start + distances[i]);
        if (at >= size) continue;
        const auto sum = Load(sums + at);
        Store(sums + at, tap == i ? sum + gradient : sum, kLanes<T>);
      }
    };
    for (int64_t od = depth.begin; od < depth.end; ++od) {
      for (int64_t oh = height.begin; oh < height.end; ++oh) {
        const int64_t row = ((n * p.d.output + od) * p.h.output + oh) * p.w.output;
        const int64_t origin = (p.d.Start(od) * p.h.input + p.h.Start(oh)) * p.w.input;
        if (p.inner == 1 && !p.w.adaptive) {
          int64_t start = origin + p.w.Start(width.begin) - band;
          for (int64_t ow = width.begin; ow < width.end; ++ow, start += p.w.stride) {
            add(row + ow, start, 0);
          }
          continue;
        }
        for (int64_t ow = width.begin; ow < width.end; ++ow) {
          const int64_t start = (origin + p.w.Start(ow)) * p.inner - band;
          int64_t c = 0;
          for (; by_vectors && c + kLanes<T> <= p.inner; c += kLanes<T>) {
            add_vector((row + ow) * p.inner + c, start + c);
          }
          for (; c < p.inner; ++c) add((row + ow) * p.inner + c, start + c, c);
        }
      }
    }
    if constexpr (kNarrow) {
      for (uint64_t i = 0; i < size; i += kLanes<T>) {
        Store(result + i, Load(sums + i),
              static_cast<int>(std::min<uint64_t>(kLanes<T>, size - i)));
      }
    }
  }
}

}  // namespace

void ScatterTile(const BackwardJob& job, const PoolingBackwardArgs& args, const Tile& tile,
                 void* scratch) {
  Floats::TryVisit(job.problem.dtype, [&]<typename T>() {
    VisitWord(job.problem.offset_bytes,
              [&]<typename Offset>() { Scatter<T, Offset>(job, args, tile, scratch); });
  });
}

}  // namespace plo::detail::cpu
