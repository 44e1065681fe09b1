#pragma once

// The compiler's vector types at the width of the instruction set being compiled, and the few
// operations that it would otherwise do lane by lane.

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#ifdef __AVX2__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "math/base/dtype.h"
#include "math/base/integer.h"

#define PLO_INLINE inline __attribute__((always_inline))
#define PLO_LAMBDA __attribute__((always_inline))

namespace plo::detail::cpu {

#if defined(__AVX512F__)
inline constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
inline constexpr int kVectorBytes = 32;
#else
inline constexpr int kVectorBytes = 16;
#endif

template <typename S, int N>
struct VectorOf {
  using Type [[gnu::vector_size(sizeof(S) * N)]] = S;
};

template <typename S, int N = kVectorBytes / sizeof(S)>
using Vector = typename VectorOf<S, N>::Type;

// Types narrower than 32 bits are widened in registers, so that values and taps share lanes.
template <typename T>
using Lane = std::conditional_t<std::is_integral_v<T> && sizeof(T) < 4, int32_t, Compute<T>>;

template <typename T>
inline constexpr int kLanes = kVectorBytes / sizeof(Lane<T>);

// The integer as wide as a lane, which is also what comparisons give.
template <typename T>
using LaneInt = std::conditional_t<sizeof(T) == 8, int64_t, int32_t>;

template <typename V>
using ElementOf = std::remove_cvref_t<decltype(std::declval<V>()[0])>;

template <typename V>
inline constexpr int kLengthOf = sizeof(V) / sizeof(ElementOf<V>);

// Calls visit(i) for each i below kCount, as a constant, so that arrays can stay in registers.
template <int kCount, typename F>
PLO_INLINE void Unrolled(const F& visit) {
  [&]<int... I>(std::integer_sequence<int, I...>)
      PLO_LAMBDA { (visit(I), ...); }(std::make_integer_sequence<int, kCount>());
}

template <typename V>
PLO_INLINE V Broadcast(ElementOf<V> value) {
  return value - V{};
}

template <typename V>
PLO_INLINE V Iota() {
  return []<int... I>(std::integer_sequence<int, I...>) {
    return V{I...};
  }(std::make_integer_sequence<int, kLengthOf<V>>());
}

template <typename V>
PLO_INLINE V LoadBits(const void* from) {
  V vector;
  memcpy(&vector, from, sizeof(V));
  return vector;
}

// Converts each lane as static_cast would.
template <typename S, typename V>
PLO_INLINE Vector<S, kLengthOf<V>> Convert(V v) {
  using From = ElementOf<V>;
  using To = Vector<S, kLengthOf<V>>;
  constexpr bool kIntegers = std::is_integral_v<S> && std::is_integral_v<From>;
  [[maybe_unused]] constexpr bool kWidens =
      kIntegers && sizeof(S) == 4 && sizeof(From) < 4 && sizeof(To) == kVectorBytes;
  [[maybe_unused]] constexpr bool kNarrows =
      kIntegers && sizeof(From) == 4 && sizeof(S) < 4 && sizeof(V) == kVectorBytes;
#if defined(__AVX512F__)
  if constexpr (kWidens && sizeof(From) == 2) {
    return BitCast<To>(_mm512_cvtepu16_epi32(BitCast<__m256i>(v)));
  } else if constexpr (kWidens) {
    const auto bytes = BitCast<__m128i>(v);
    return BitCast<To>(std::is_signed_v<From> ? _mm512_cvtepi8_epi32(bytes)
                                              : _mm512_cvtepu8_epi32(bytes));
  } else if constexpr (kNarrows && sizeof(S) == 2) {
    return BitCast<To>(_mm512_cvtepi32_epi16(BitCast<__m512i>(v)));
  } else if constexpr (kNarrows) {
    return BitCast<To>(_mm512_cvtepi32_epi8(BitCast<__m512i>(v)));
  }
#elif defined(__AVX2__)
  if constexpr (kWidens && sizeof(From) == 2) {
    return BitCast<To>(_mm256_cvtepu16_epi32(BitCast<__m128i>(v)));
  } else if constexpr (kWidens) {
    const __m128i bytes = _mm_cvtsi64_si128(BitCast<int64_t>(v));
    return BitCast<To>(std::is_signed_v<From> ? _mm256_cvtepi8_epi32(bytes)
                                              : _mm256_cvtepu8_epi32(bytes));
  } else if constexpr (kNarrows) {
    const auto low = BitCast<__m256i>(v & (sizeof(S) == 2 ? 0xffff : 0xff));
    const __m128i words =
        _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
    if constexpr (sizeof(S) == 2) {
      return BitCast<To>(words);
    } else {
      return BitCast<To>(_mm_cvtsi128_si64(_mm_packus_epi16(words, words)));
    }
  }
#endif
  return __builtin_convertvector(v, To);
}

template <typename T>
PLO_INLINE Vector<Lane<T>> Load(const T* from) {
  using Result = Vector<Lane<T>>;
  if constexpr (std::is_same_v<T, BFloat16>) {
    return BitCast<Result>(Convert<uint32_t>(LoadBits<Vector<uint16_t, kLanes<T>>>(from)) << 16);
  } else if constexpr (std::is_same_v<T, Float16>) {
#if defined(__AVX512F__)
    return _mm512_cvtph_ps(LoadBits<__m256i>(from));
#elif defined(__AVX2__)
    return _mm256_cvtph_ps(LoadBits<__m128i>(from));
#else
    return Result{from[0], from[1], from[2], from[3]};
#endif
  } else {
    return Convert<Lane<T>>(LoadBits<Vector<T, kLanes<T>>>(from));
  }
}

// Writes the first `count` lanes.
template <typename V>
PLO_INLINE void StoreBits(void* to, V v, int count) {
  if (count == kLengthOf<V>) [[likely]] {
    memcpy(to, &v, sizeof(V));
    return;
  }
  const auto bytes = static_cast<unsigned>(count * sizeof(ElementOf<V>));
#ifdef __AVX512F__
  const uint64_t mask = (uint64_t{1} << (bytes % 64)) - 1;
  if constexpr (sizeof(V) == 64) return _mm512_mask_storeu_epi8(to, mask, BitCast<__m512i>(v));
  if constexpr (sizeof(V) == 32) return _mm256_mask_storeu_epi8(to, mask, BitCast<__m256i>(v));
  if constexpr (sizeof(V) == 16) return _mm_mask_storeu_epi8(to, mask, BitCast<__m128i>(v));
#endif
  unsigned done = 0;
#pragma GCC unroll 8
  for (unsigned piece = sizeof(V) / 2; piece >= sizeof(ElementOf<V>); piece /= 2) {
    if ((bytes & piece) == 0) continue;
    memcpy(static_cast<char*>(to) + done, reinterpret_cast<const char*>(&v) + done, piece);
    done += piece;
  }
}

template <typename T>
PLO_INLINE void Store(T* to, Vector<Lane<T>> v, int count) {
  if constexpr (std::is_same_v<T, BFloat16>) {
    const auto bits = BitCast<Vector<uint32_t>>(v);
    const Vector<uint32_t> rounded = (bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16;
    StoreBits(to, Convert<uint16_t>((bits & 0x7fffffffU) > 0x7f800000U ? 0x7fc0U : rounded), count);
  } else if constexpr (std::is_same_v<T, Float16>) {
    using Halves [[maybe_unused]] = Vector<uint16_t, kLanes<T>>;
#if defined(__AVX512F__)
    StoreBits(to, BitCast<Halves>(_mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT)), count);
#elif defined(__AVX2__)
    StoreBits(to, BitCast<Halves>(_mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT)), count);
#else
    for (int i = 0; i < count; ++i) to[i] = Float16(v[i]);
#endif
  } else {
    StoreBits(to, Convert<T>(v), count);
  }
}

template <typename Ints>
PLO_INLINE void StoreWidened(int64_t* to, Ints values, int count) {
  constexpr int kPiece = kLanes<int64_t>;
#pragma GCC unroll 2
  for (int i = 0; i < kLengthOf<Ints>; i += kPiece) {
    if (i >= count) break;
    const auto piece = LoadBits<Vector<int32_t, kPiece>>(reinterpret_cast<int32_t*>(&values) + i);
    StoreBits(to + i, Convert<int64_t>(piece), count - i < kPiece ? count - i : kPiece);
  }
}

// a > b ? a : b, so b if they are equal or unordered. The compiler does not always see the
// instruction.
PLO_INLINE Vector<float> Larger(Vector<float> a, Vector<float> b) {
#if defined(__AVX512F__)
  return _mm512_max_ps(a, b);
#elif defined(__AVX2__)
  return _mm256_max_ps(a, b);
#else
  return a > b ? a : b;
#endif
}

PLO_INLINE Vector<double> Larger(Vector<double> a, Vector<double> b) { return a > b ? a : b; }

PLO_INLINE Vector<float> Smaller(Vector<float> a, Vector<float> b) {
#if defined(__AVX512F__)
  return _mm512_min_ps(a, b);
#elif defined(__AVX2__)
  return _mm256_min_ps(a, b);
#else
  return a < b ? a : b;
#endif
}

// a * b + c, rounded once if the instruction set can. The build lets the compiler fuse nothing
// else, so an element's bits do not depend on which copy of a loop computes it.
template <typename V>
PLO_INLINE V MultiplyAdd(V a, V b, V c) {
  static_assert(sizeof(V) == kVectorBytes);
  if constexpr (std::is_same_v<ElementOf<V>, float>) {
#if defined(__AVX512F__)
    return _mm512_fmadd_ps(a, b, c);
#elif defined(__AVX2__)
    return _mm256_fmadd_ps(a, b, c);
#elif defined(__aarch64__)
    return vfmaq_f32(c, a, b);
#endif
  } else {
#if defined(__AVX512F__)
    return _mm512_fmadd_pd(a, b, c);
#elif defined(__AVX2__)
    return _mm256_fmadd_pd(a, b, c);
#elif defined(__aarch64__)
    return vfmaq_f64(c, a, b);
#endif
  }
  return a * b + c;
}

// Adds the terms whose key is the one wanted. Adding a masked term is quicker than a selection.
PLO_INLINE Vector<float> AddWhereEqual(Vector<float> sum, Vector<float> terms, Vector<int32_t> keys,
                                       int wanted) {
#if defined(__AVX512F__)
  return _mm512_mask_add_ps(
      sum, _mm512_cmpeq_epi32_mask(BitCast<__m512i>(keys), _mm512_set1_epi32(wanted)), sum, terms);
#else
  return sum + BitCast<Vector<float>>(BitCast<Vector<int32_t>>(terms) & (keys == wanted));
#endif
}

// The even lanes of a, then those of b.
template <typename V>
PLO_INLINE V EvenLanes(V a, V b) {
  return [&]<int... I>(std::integer_sequence<int, I...>) {
    return __builtin_shufflevector(a, b, (2 * I)...);
  }(std::make_integer_sequence<int, kLengthOf<V>>());
}

// Lane i gets lane i ^ kDistance.
template <int kDistance, typename V>
PLO_INLINE V SwapLanes(V v) {
  return [&]<int... I>(std::integer_sequence<int, I...>) {
    return __builtin_shufflevector(v, v, (I ^ kDistance)...);
  }(std::make_integer_sequence<int, kLengthOf<V>>());
}

// Combines all the lanes, in pairs.
template <int kDistance = 0, typename V, typename F>
PLO_INLINE ElementOf<V> FoldLanes(V v, const F& combine) {
  if constexpr (kDistance == 1) {
    return v[0];
  } else {
    constexpr int kHalf = (kDistance == 0 ? kLengthOf<V> : kDistance) / 2;
    return FoldLanes<kHalf>(combine(v, SwapLanes<kHalf>(v)), combine);
  }
}

// Lane i gets v[index[i]].
template <typename V, typename Indices>
PLO_INLINE V Permute(V v, Indices index) {
#ifdef __clang__
  V result;
  for (int i = 0; i < kLengthOf<V>; ++i) result[i] = v[index[i] % kLengthOf<V>];
  return result;
#else
  return __builtin_shuffle(v, index);
#endif
}

// Likewise, from a and b laid end to end.
template <typename V, typename Indices>
PLO_INLINE V Permute(V a, V b, Indices index) {
#ifdef __clang__
  return (index & kLengthOf<V>) == 0 ? Permute(a, index) : Permute(b, index);
#else
  return __builtin_shuffle(a, b, index);
#endif
}

template <typename V>
PLO_INLINE bool AnyLane(V mask) {
#if defined(__AVX512F__)
  return _mm512_test_epi32_mask(BitCast<__m512i>(mask), BitCast<__m512i>(mask)) != 0;
#elif defined(__AVX2__)
  return _mm256_movemask_epi8(BitCast<__m256i>(mask)) != 0;
#else
  const auto halves = BitCast<Vector<uint64_t>>(mask);
  return (halves[0] | halves[1]) != 0;
#endif
}

// Any position will do. With kFar it comes only as far as the L2 cache.
template <bool kFar = false, typename T>
PLO_INLINE void Prefetch(const T* data, int64_t at) {
  __builtin_prefetch(
      reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(data) + at * sizeof(T)), 0,
      kFar ? 2 : 3);
}

// Reads vectors that may overhang the tensor; lanes outside it hold anything.
template <typename T>
class Reader {
 public:
  using Value = Vector<Lane<T>>;

  Reader(const void* data, int64_t size) : data_(static_cast<const T*>(data)), size_(size) {}

  // Lane i gets element at + i * kStride.
  template <int kStride = 1>
  PLO_INLINE Value Read(int64_t at) const {
    if (at < 0 || at > size_ - kStride * kLanes<T>) [[unlikely]] {
      return GatherSlowly(at, Iota<Vector<LaneInt<T>>>() * kStride);
    }
    return ReadInside<kStride>(at);
  }

  template <int kStride = 1>
  PLO_INLINE Value ReadInside(int64_t at) const {
    if constexpr (kStride == 1) {
      return Load(data_ + at);
    } else {
      return EvenLanes(ReadInside<kStride / 2>(at),
                       ReadInside<kStride / 2>(at + kStride / 2 * kLanes<T>));
    }
  }

  PLO_INLINE void Prefetch(int64_t at) const { cpu::Prefetch(data_, at); }
  PLO_INLINE void PrefetchFar(int64_t at) const { cpu::Prefetch<true>(data_, at); }

  // Lane i gets element at + distances[i].
  PLO_INLINE Value Gather(int64_t at, Vector<LaneInt<T>> distances) const {
    Value value{};
    for (int i = 0; i < kLanes<T>; ++i) value[i] = data_[Min(Max(at + distances[i], 0), size_ - 1)];
    return value;
  }

 private:
  [[gnu::noinline, gnu::cold]] Value GatherSlowly(int64_t at, Vector<LaneInt<T>> distances) const {
    return Gather(at, distances);
  }

  const T* data_;
  int64_t size_;
};

}  // namespace plo::detail::cpu
