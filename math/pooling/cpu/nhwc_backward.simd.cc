// The quick gradient for channels-last: each input pixel gathers from the windows that read it, in
// their order, and is written once.

#include <algorithm>
#include <array>
#include <span>

#include "math/pooling/cpu/entry_points.h"
#include "math/pooling/cpu/fast_policies.h"
#include "math/pooling/cpu/readers.h"

namespace plo::detail::cpu {
namespace {

// An average gives the same to all the cells that the same windows read.
bool ReadAlike(std::span<const Reading> a, std::span<const Reading> b) {
  return std::ranges::equal(a, b, {}, &Reading::at, &Reading::at);
}

// Offset is void for an average.
template <typename T, typename Offset>
[[gnu::noinline]] void Gather(const PoolingProblem& p, const PoolingBackwardArgs& args,
                              const Tile& tile, Shifts shifts) {
  constexpr bool kMax = !std::is_void_v<Offset>;
  using Tap = std::conditional_t<kMax, Offset, uint8_t>;
  const int64_t inner = p.inner, width = tile.w.size();
  const Range channels = tile.inner;
  const Reader<T> gradients(args.out_grad, p.output_size());
  const Reader<Tap> offsets(args.offsets, p.output_size());
  T* const result = static_cast<T*>(args.x_grad);

  std::array<Reading, kMaxColumnReadings> along;
  std::array<int, kMaxTileColumns + 1> firsts;
  firsts[0] = 0;
  for (int64_t i = 0; i < width; ++i) {
    int& count = firsts[i + 1] = firsts[i];
    ForEachReader(p, p.w, tile.w.begin + i, [&](int64_t o, int64_t tap, int64_t factor) {
      along[count++] = {o * inner, static_cast<int>(tap), 1 / static_cast<float>(factor)};
    });
  }

  // A run of pixels is contiguous only with all their channels. Wide ones repay the loops below.
  const bool copies = !kMax && channels.size() == inner && inner <= 64;
  std::array<int, kMaxTileColumns> repeats;  // The columns after each that are read alike.
  const auto readings = [&](int64_t i) {
    return std::span(along.data() + firsts[i], along.data() + firsts[i + 1]);
  };
  for (int64_t i = width; copies && i-- > 0;)
    repeats[i] = i + 1 < width && ReadAlike(readings(i), readings(i + 1)) ? repeats[i + 1] + 1 : 0;

  std::array<Reading, kMaxGatheredWindows> rows, rows_above;
  for (int64_t n = tile.outer.begin; n < tile.outer.end; ++n) {
    for (int64_t d = tile.d.begin; d < tile.d.end; ++d) {
      Reading* above_end = rows_above.data();
      for (int64_t h = tile.h.begin; h < tile.h.end; ++h) {
        Reading* rows_end = rows.data();
        ForEachReader(p, p.d, d, [&](int64_t od, int64_t kd, int64_t depth) {
          ForEachReader(p, p.h, h, [&](int64_t oh, int64_t kh, int64_t height) {
            *rows_end++ = {
                (((n * p.d.output + od) * p.h.output + oh) * p.w.output - shifts.output) * inner,
                static_cast<int>((kd * p.h.ksize + kh) * p.w.ksize),
                1 / static_cast<float>(Max(p.divisor_override, depth * height))};
          });
        });
        int64_t index =
            (((n * p.d.input + d) * p.h.input + h) * p.w.input + tile.w.begin - shifts.input) *
            inner;
        if (copies) {
          if (h != tile.h.begin &&
              ReadAlike({rows.data(), rows_end}, {rows_above.data(), above_end})) {
            memcpy(result + index, result + index - p.w.input * inner, width * inner * sizeof(T));
            continue;
          }
          above_end = std::copy(rows.data(), rows_end, rows_above.data());
        }
        for (int64_t i = 0; i < width; ++i, index += inner) {
          const Reading *first = along.data() + firsts[i], *last = along.data() + firsts[i + 1];
          ForEachChannelBlock(channels, [&]<int kCount>(int64_t c, int lanes) PLO_LAMBDA {
            FloatVector sums[kCount];
            Unrolled<kCount>([&](int u) PLO_LAMBDA { sums[u] = FloatVector{}; });
            for (const Reading* row = rows.data(); row != rows_end; ++row) {
              for (const Reading* column = first; column != last; ++column) {
                const int64_t at = row->at + column->at + c;
                const int tap = row->tap + column->tap;
                [[maybe_unused]] const float share = row->share * column->share;
                // A window's first tap is the first to read its gradient.
                if (tap == 0) {
                  PrefetchBlock<kCount>(gradients, at + kFarAhead);
                  if constexpr (kMax) PrefetchBlock<kCount>(offsets, at + kFarAhead);
                }
                Unrolled<kCount>([&](int u) PLO_LAMBDA {
                  const FloatVector gradient = ReadInBlock<kCount>(gradients, at, u, lanes);
                  if constexpr (kMax) {
                    sums[u] = AddWhereEqual(sums[u], gradient,
                                            ReadInBlock<kCount>(offsets, at, u, lanes), tap);
                  } else {
                    sums[u] += gradient * share;
                  }
                });
              }
            }
            Unrolled<kCount>([&](int u) PLO_LAMBDA {
              Prefetch(result, index + c + u * kFloatLanes + kAhead);
              Store(result + index + c + u * kFloatLanes, sums[u],
                    u + 1 == kCount ? lanes : kFloatLanes);
            });
          });
          if (copies && repeats[i] >= 3) {
            Repeat(result + index + inner, inner, repeats[i]);
            index += repeats[i] * inner;
            i += repeats[i];
          }
        }
      }
    }
  }
}

}  // namespace

void GatherPixels(const PoolingProblem& p, const PoolingBackwardArgs& args, const Tile& tile,
                  Shifts shifts) {
  QuickTypes::TryVisit(p.dtype, [&]<typename T>() {
    const auto of_max = p.offset_bytes == 1 ? Gather<T, uint8_t> : Gather<T, uint16_t>;
    (p.type == PoolingType::kMax ? of_max : Gather<T, void>)(p, args, tile, shifts);
  });
}

}  // namespace plo::detail::cpu
