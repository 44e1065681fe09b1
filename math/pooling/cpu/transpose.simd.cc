// Transposes between planes and pixels, a square of vectors at a time.

#include "math/cpu/simd.h"
#include "math/pooling/cpu/entry_points.h"

namespace plo::detail::cpu {
namespace {

using Words = Vector<int32_t>;
constexpr int kSide = kLanes<int32_t>;

// Swaps the blocks of that size that lie off the diagonal, then the smaller ones within them.
template <int kBlock = kSide / 2>
PLO_INLINE void Transpose(Words (&square)[kSide]) {
  Unrolled<kSide>([&](int row) PLO_LAMBDA {
    if ((row & kBlock) != 0) return;
    [&]<int... I>(std::integer_sequence<int, I...>, Words a, Words b) PLO_LAMBDA {
      square[row] = __builtin_shufflevector(a, b, ((I & kBlock) == 0 ? I : kSide + I - kBlock)...);
      square[row | kBlock] =
          __builtin_shufflevector(a, b, ((I & kBlock) == 0 ? I + kBlock : kSide + I)...);
    }(std::make_integer_sequence<int, kSide>(), square[row], square[row | kBlock]);
  });
  if constexpr (kBlock > 1) Transpose<kBlock / 2>(square);
}

template <typename Word>
void ToPixels(const Turn& turn, const void* planes, int64_t size, void* pixels) {
  const Reader<Word> from(planes, size);
  for (int64_t c = 0; c < turn.width; c += kSide) {
    // Channels past the last plane repeat it.
    const int64_t first = turn.first + Min(c, turn.planes - 1) * turn.plane_size;
    const int64_t spare = Max(turn.planes - c, 1) - 1, pitch = turn.plane_size;
    const int64_t ahead = turn.positions <= 64 ? kSide * pitch : 4 * kSide;
    for (int64_t i = 0; i < turn.positions; i += kSide) {
      Words square[kSide];
      if (spare >= kSide - 1 && first + (kSide - 1) * pitch + i + kSide <= size) [[likely]] {
        Unrolled<kSide>([&](int row) PLO_LAMBDA {
          square[row] = from.ReadInside(first + row * pitch + i);
          from.Prefetch(first + row * pitch + i + ahead);
        });
      } else {
        Unrolled<kSide>([&](int row) PLO_LAMBDA {
          square[row] = from.Read(first + Min(row, spare) * pitch + i);
        });
      }
      Transpose(square);
      Word* to = static_cast<Word*>(pixels) + i * turn.width + c;
      const int64_t step = turn.width;
      Unrolled<kSide>([&](int row) PLO_LAMBDA { Store(to + row * step, square[row], kSide); });
    }
  }
}

template <typename Word, typename Result>
void ToPlanes(const Turn& turn, const void* pixels, void* planes) {
  const int64_t step = turn.width, pitch = turn.plane_size;
  for (int64_t c = 0; c < turn.planes; c += kSide) {
    const int64_t rows = turn.planes - c;
    for (int64_t i = 0; i < turn.positions; i += kSide) {
      Words square[kSide];
      const Word* from = static_cast<const Word*>(pixels) + i * step + c;
      Unrolled<kSide>([&](int row) PLO_LAMBDA { square[row] = Load(from + row * step); });
      Transpose(square);
      Result* to = static_cast<Result*>(planes) + turn.first + c * pitch + i;
      const auto count = static_cast<int>(Min(turn.positions - i, kSide));
      Unrolled<kSide>([&](int row) PLO_LAMBDA {
        if (row >= rows) return;
        Prefetch(to, row * pitch + 4 * kSide);
        if constexpr (sizeof(Result) == 8) {
          StoreWidened(to + row * pitch, square[row], count);
        } else {
          Store(to + row * pitch, square[row], count);
        }
      });
    }
  }
}

}  // namespace

void TurnToPixels(const Turn& turn, size_t word, const void* planes, int64_t size, void* pixels) {
  (word == 1 ? ToPixels<uint8_t> : (word == 2 ? ToPixels<uint16_t> : ToPixels<int32_t>))(
      turn, planes, size, pixels);
}

void TurnToPlanes(const Turn& turn, size_t word, const void* pixels, void* planes) {
  if (word == 1) ToPlanes<uint8_t, uint8_t>(turn, pixels, planes);
  if (word == 2) ToPlanes<uint16_t, uint16_t>(turn, pixels, planes);
  if (word == 4) ToPlanes<int32_t, int32_t>(turn, pixels, planes);
  if (word == 8) ToPlanes<int32_t, int64_t>(turn, pixels, planes);
}

}  // namespace plo::detail::cpu
