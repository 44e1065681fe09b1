#pragma once

// The CPU's side of loops.h.

#include <concepts>
#include <utility>

#include "math/cpu/threads.h"
#include "math/cpu/widest.h"
#include "math/loops/staging.h"

namespace plo::detail::cpu {

// A body that no compiler can vectorise names a type `IsScalar`, and is compiled once.
template <typename Body>
inline constexpr bool kVectorizes = !requires { typename Body::IsScalar; };

template <typename Body>
void ForEach(int64_t count, const Body& body, int64_t work) {
  const int threads = ThreadsFor(static_cast<double>(count) * static_cast<double>(work));
  ParallelFor(count, threads, [&body](int64_t begin, int64_t end, int) {
    WithWidestVectors<kVectorizes<Body>>([&body, begin, end] {
      const Body local = body;  // Which the stores cannot alias.
      PLO_SIMD
      for (int64_t i = begin; i < end; ++i) local(i);
    });
  });
}

template <typename Body>
void ForRangeAlong(AxisView view, const Body body, int64_t begin, int64_t end) {
  const int64_t run = view.inner == 1 ? view.length : view.inner;
  int64_t c = begin / view.inner % view.length;
  for (int64_t start = begin - begin % run; start < end; start += run) {
    const int64_t first = Max(start, begin), last = Min(start + run, end);
    if (view.inner == 1) {
      PLO_SIMD
      for (int64_t i = first; i < last; ++i) body(i, i - start);
    } else {
      PLO_SIMD
      for (int64_t i = first; i < last; ++i) body(i, c);
      c = c + 1 == view.length ? 0 : c + 1;
    }
  }
}

template <typename Body>
void ForEachAlong(AxisView view, const Body& body) {
  const int threads = ThreadsFor(static_cast<double>(view.size()));
  ParallelFor(view.size(), threads, [&](int64_t begin, int64_t end, int) {
    WithWidestVectors<kVectorizes<Body>>([&] { ForRangeAlong(view, body, begin, end); });
  });
}

// Compilers vectorise the conversions of bfloat16, but not those of float16, which staging makes.
template <typename T>
using Staged = std::conditional_t<std::is_same_v<T, Float16>, float, T>;

template <typename T>
void Put(T* to, T value) {
  *to = value;
}

// Apart, as GCC vectorises no loop of `omp simd` that has a temporary struct of its own.
inline void Put(BFloat16* to, float value) { to->bits = BFloat16(value).bits; }

template <typename F, typename Out, typename... Ins>
void MapRun(const F function, int64_t count, Out* out, const Ins*... inputs) {
  PLO_SIMD
  for (int64_t i = 0; i < count; ++i)
    Put(out + i, static_cast<Compute<Out>>(function(static_cast<Compute<Ins>>(inputs[i])...)));
}

// Two adjacent bfloat16 as one word. They widen and narrow within their lane, without a shuffle.
using PairOfHalves [[gnu::may_alias, gnu::aligned(2)]] = uint32_t;

inline float Lower(uint32_t pair) { return BitCast<float>(pair << 16); }
inline float Upper(uint32_t pair) { return BitCast<float>(pair & 0xffff0000U); }

// To the nearest bfloat16, which is left in the upper half.
inline uint32_t RoundToUpperHalf(float value) {
  const auto bits = BitCast<uint32_t>(value);
  return std::isnan(value) ? 0x7fc00000U : bits + 0x7fffU + (bits >> 16 & 1U);
}

template <typename F, std::same_as<BFloat16>... Ins>
void MapRun(const F function, int64_t count, BFloat16* out, const Ins*... inputs) {
  PLO_SIMD
  for (int64_t i = 0; i < count / 2; ++i) {
    const auto low =
        static_cast<float>(function(Lower(reinterpret_cast<const PairOfHalves*>(inputs)[i])...));
    const auto high =
        static_cast<float>(function(Upper(reinterpret_cast<const PairOfHalves*>(inputs)[i])...));
    reinterpret_cast<PairOfHalves*>(out)[i] =
        RoundToUpperHalf(low) >> 16 | (RoundToUpperHalf(high) & 0xffff0000U);
  }
  if (count % 2 != 0)
    Put(out + count - 1, static_cast<float>(function(static_cast<float>(inputs[count - 1])...)));
}

template <typename F, typename Out, typename... Ins>
void MapErasedRun(const void* function, int64_t count, void* out, const void* const* inputs) {
  [&]<size_t... K>(std::index_sequence<K...>) {
    WithWidestVectors<kVectorizes<F>>([&] {
      MapRun(*static_cast<const F*>(function), count, static_cast<Out*>(out),
             static_cast<const Ins*>(inputs[K])...);
    });
  }(std::index_sequence_for<Ins...>());
}

template <typename F, typename Out, typename... Ins>
void Map(int64_t count, const F& function, Out* out,
         const std::array<const void*, sizeof...(Ins)>& data,
         const std::array<const StridedIndex*, sizeof...(Ins)>& indices) {
  size_t k = 0, j = 0;
  const std::array<Operand, sizeof...(Ins)> operands{
      Operand{data[k++], DTypeOf<Ins>(), indices[j++]}...};
  MapRuns(count, MapErasedRun<F, Staged<Out>, Staged<Ins>...>, &function, DTypeOf<Out>(), out,
          operands);
}

}  // namespace plo::detail::cpu
