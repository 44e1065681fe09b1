// The quick gradient for regular windows, channels-first. The columns of an input row fall into
// kStride phases; a vector of each gathers from the windows that read it, and together they are
// interleaved and written once.

#include <array>

#include "math/pooling/cpu/entry_points.h"
#include "math/pooling/cpu/fast_policies.h"
#include "math/pooling/cpu/readers.h"

namespace plo::detail::cpu {
namespace {

// The tile's column q * kStride + phase is read by window q + shift, as its tap taps[phase].
template <int kStride>
struct Shift {
  static constexpr int kNoTap = -(1 << 20);

  int shift;
  std::array<int, kStride> taps;
};

// In ascending order, so that no sum depends on where a tile starts. Returns their end.
template <int kStride>
Shift<kStride>* FindShifts(const Axis& w, int64_t first_column, Shift<kStride>* shifts) {
  const int64_t padded = first_column + w.pad_begin;
  for (int64_t shift = padded / kStride - w.span(); shift <= padded / kStride + 1; ++shift) {
    bool reads = false;
    for (int phase = 0; phase < kStride; ++phase) {
      const int64_t distance = padded + phase - shift * kStride;
      const bool real = distance >= 0 && distance < w.span() && distance % w.dilation == 0;
      shifts->taps[phase] = real ? static_cast<int>(distance / w.dilation) : Shift<kStride>::kNoTap;
      reads |= real;
    }
    shifts->shift = static_cast<int>(shift);
    shifts += reads ? 1 : 0;
  }
  return shifts;
}

// Lanes from a and b in turn, beginning at lane kFrom of each.
template <int kFrom>
PLO_INLINE FloatVector Zip(FloatVector a, FloatVector b) {
  return [&]<int... I>(std::integer_sequence<int, I...>) {
    return __builtin_shufflevector(a, b, (kFrom + I / 2 + I % 2 * kFloatLanes)...);
  }(std::make_integer_sequence<int, kFloatLanes>());
}

// From one vector for each phase to the same columns in order.
template <int kStride>
PLO_INLINE void Interleave(FloatVector (&vectors)[kStride]) {
  for (int round = 1; round < kStride; round *= 2) {
    FloatVector zipped[kStride];
    Unrolled<kStride / 2>([&](int i) PLO_LAMBDA {
      zipped[2 * i] = Zip<0>(vectors[i], vectors[i + kStride / 2]);
      zipped[2 * i + 1] = Zip<kFloatLanes / 2>(vectors[i], vectors[i + kStride / 2]);
    });
    Unrolled<kStride>([&](int i) PLO_LAMBDA { vectors[i] = zipped[i]; });
  }
}

// The windows along one axis that read a position.
struct Readers {
  Readers() = default;

  // `pitch` and `taps` are what one window and one tap further add.
  Readers(const PoolingProblem& p, const Axis& axis, int64_t position, int64_t pitch, int64_t taps)
      : count(0) {
    ForEachReader(p, axis, position, [&](int64_t window, int64_t tap, int64_t factor) {
      readings[count++] = {window * pitch, static_cast<int>(tap * taps),
                           1 / static_cast<float>(factor)};
    });
  }

  const Reading* begin() const { return readings.data(); }
  const Reading* end() const { return readings.data() + count; }

  std::array<Reading, kMaxRowReaders> readings;
  int count;
};

template <typename T, bool kMax, int kStride>
[[gnu::noinline]] void Gather(const PoolingProblem& p, const PoolingBackwardArgs& args,
                              const Tile& tile) {
  const Reader<T> gradients(args.out_grad, p.output_size());
  const Reader<uint8_t> offsets(args.offsets, p.output_size());
  T* const result = static_cast<T*>(args.x_grad);
  const auto width = static_cast<int>(tile.w.size());
  const auto outputs = static_cast<uint32_t>(p.w.output);

  std::array<Shift<kStride>, kMaxGatheredSpan + 1> shifts;
  const Shift<kStride>* shifts_end = FindShifts(p.w, tile.w.begin, shifts.data());
  const int least = shifts[0].shift;
  const int64_t reach = RoundUp(CeilDiv(width, kStride), kFloatLanes) + shifts_end[-1].shift;
  // For an average, each window's share from `least` on.
  std::array<float, kMax ? 1 : kMaxGatheredColumns + kMaxGatheredSpan + kFloatLanes> shares;
  if constexpr (!kMax) {
    for (int64_t i = 0; i < reach - least; ++i) {
      const int64_t window = Min(Max(least + i, 0), p.w.output - 1);
      shares[i] = 1 / static_cast<float>(Max(p.divisor_override, DivisorFactor(p, p.w, window)));
    }
  }

  // Each reading counts from `base`. kGuarded is for the rows whose vectors may overhang the
  // output.
  const auto gather_row = [&]<bool kGuarded>(const Reading base, const Reading* first,
                                             const Reading* last, int64_t index) PLO_LAMBDA {
    const auto read = [](const auto& tensor, int64_t at)
                          PLO_LAMBDA { return kGuarded ? tensor.Read(at) : tensor.ReadInside(at); };
    for (int q = 0; q * kStride < width; q += kFloatLanes) {
      FloatVector sums[kStride];
      Unrolled<kStride>([&](int phase) PLO_LAMBDA { sums[phase] = FloatVector{}; });
      for (const Shift<kStride>* by = shifts.data(); by != shifts_end; ++by) {
        const int window = q + by->shift;
        const IntVector real = BitCast<Vector<uint32_t>>(Iota<IntVector>() + window) < outputs;
        std::array<int, kStride> taps;
        Unrolled<kStride>(
            [&](int phase) PLO_LAMBDA { taps[phase] = by->taps[phase] + (kMax ? base.tap : 0); });
        for (const Reading* row = first; row != last; ++row) {
          const int64_t at = base.at + row->at + window;
          const auto gradient = BitCast<IntVector>(read(gradients, at)) & real;
          if constexpr (kMax) {
            const IntVector tap = read(offsets, at) - row->tap;
            Unrolled<kStride>([&](int phase) PLO_LAMBDA {
              sums[phase] =
                  AddWhereEqual(sums[phase], BitCast<FloatVector>(gradient), tap, taps[phase]);
            });
          } else {
            const FloatVector term = BitCast<FloatVector>(gradient) *
                                     (Load(&shares[window - least]) * (base.share * row->share));
            Unrolled<kStride>([&](int phase) PLO_LAMBDA {
              sums[phase] = AddWhereEqual(sums[phase], term, IntVector{}, taps[phase] >> 31);
            });
          }
        }
      }
      if (first != last) gradients.Prefetch(base.at + last[-1].at + least + q + kAhead);
      Interleave(sums);
      Unrolled<kStride>([&](int u) PLO_LAMBDA {
        const int column = q * kStride + u * kFloatLanes;
        if (column >= width) return;
        Prefetch(result, index + column + kAhead);
        Store(result + index + column, sums[u], std::min(width - column, kFloatLanes));
      });
    }
  };

  std::array<Readers, kMaxGatheredRows> lines;
  for (int64_t i = 0; i < tile.h.size(); ++i) {
    lines[i] = Readers(p, p.h, tile.h.begin + i, p.w.output, p.w.ksize);
  }
  const int64_t size = p.output_size();
  Readers slabs;
  std::array<Reading, kMaxRowReaders> rows;
  for (int64_t n = tile.outer.begin; n < tile.outer.end; ++n) {
    const int64_t plane = n * p.output_plane();
    for (int64_t d = tile.d.begin; d < tile.d.end; ++d) {
      if (n == tile.outer.begin || tile.d.size() > 1) {
        slabs = Readers(p, p.d, d, p.h.output * p.w.output, p.h.ksize * p.w.ksize);
      }
      int64_t index = ((n * p.d.input + d) * p.h.input + tile.h.begin) * p.w.input + tile.w.begin;
      for (int64_t i = 0; i < tile.h.size(); ++i, index += p.w.input) {
        Reading base{plane, 0, 1};
        const Reading *first = lines[i].begin(), *last = lines[i].end();
        if (slabs.count == 1) {
          base = *slabs.begin();
          base.at += plane;
        } else {
          Reading* end = rows.data();
          for (const Reading& slab : slabs) {
            for (const Reading& line : lines[i]) {
              *end++ = {slab.at + line.at, slab.tap + line.tap, slab.share * line.share};
            }
          }
          first = rows.data();
          last = end;
        }
        if (first != last && (base.at + first->at + least < 0 ||
                              base.at + last[-1].at + reach > size)) [[unlikely]] {
          gather_row.template operator()<true>(base, first, last, index);
        } else {
          gather_row.template operator()<false>(base, first, last, index);
        }
      }
    }
  }
}

template <typename T, bool kMax>
auto ChooseKernel(int64_t stride) {
  return stride == 1 ? Gather<T, kMax, 1> : (stride == 2 ? Gather<T, kMax, 2> : Gather<T, kMax, 4>);
}

}  // namespace

void GatherRows(const PoolingProblem& p, const PoolingBackwardArgs& args, const Tile& tile,
                Shifts /*shifts*/) {
  QuickTypes::TryVisit(p.dtype, [&]<typename T>() {
    VisitBool(p.type == PoolingType::kMax,
              [&]<bool kMax>() { ChooseKernel<T, kMax>(p.w.stride)(p, args, tile); });
  });
}

}  // namespace plo::detail::cpu
