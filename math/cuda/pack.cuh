#pragma once

// V adjacent elements, moved in accesses of up to 16 bytes and kept in 32-bit registers.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

#include "math/base/float16.h"

namespace plo::detail::cuda {

// pointer + count * step in one instruction. Left to itself the compiler splits such sums into
// 64-bit additions and shifts, which cost a scalar kernel more than its comparisons do.
template <typename T>
__device__ T* Advance(T* pointer, int count, int step) {
  T* result = nullptr;
  asm("mad.wide.s32 %0, %1, %2, %3;"
      : "=l"(result)
      : "r"(count), "r"(step * static_cast<int>(sizeof(T))), "l"(pointer));
  __builtin_assume(__isGlobal(result));
  return result;
}

template <typename T, int V>
struct Pack {
  static constexpr int kBytes = sizeof(T) * V;
  static constexpr int kWords = (kBytes + 3) / 4;
  static constexpr int kPerWord = sizeof(T) < 4 ? 4 / sizeof(T) : 1;

  static __device__ Pack Load(const void* from) {
    Pack pack;
    if constexpr (kBytes == 1) {
      pack.words[0] = __ldg(static_cast<const uint8_t*>(from));
    } else if constexpr (kBytes == 2) {
      pack.words[0] = __ldg(static_cast<const uint16_t*>(from));
    } else {
      Chunk chunks[kChunks];
#pragma unroll
      for (int i = 0; i < kChunks; ++i) chunks[i] = __ldg(static_cast<const Chunk*>(from) + i);
      pack = BitCast<Pack>(chunks);
    }
    return pack;
  }

  // Gives `fill` in every word, and touches no memory, unless valid.
  static __device__ Pack Load(const void* from, bool valid, uint32_t fill = 0) {
    Pack pack;
#pragma unroll
    for (uint32_t& word : pack.words) word = fill;
    if (valid) pack = Load(from);
    return pack;
  }

  __device__ void Store(void* to) const {
    if constexpr (kBytes == 1) {
      *static_cast<uint8_t*>(to) = words[0];
    } else if constexpr (kBytes == 2) {
      *static_cast<uint16_t*>(to) = words[0];
    } else {
      Chunk chunks[kChunks];
      memcpy(chunks, words, kBytes);
#pragma unroll
      for (int i = 0; i < kChunks; ++i) static_cast<Chunk*>(to)[i] = chunks[i];
    }
  }

  // For floating-point T.
  using Real = std::conditional_t<sizeof(T) == 8, double, float>;

  __device__ Real Float(int i) const {
    const uint32_t word = words[i / kPerWord];
    if constexpr (std::is_same_v<T, double>) {
      return BitCast<double>(uint2{words[2 * i], words[2 * i + 1]});
    } else if constexpr (std::is_same_v<T, float>) {
      return __uint_as_float(word);
    } else if constexpr (std::is_same_v<T, BFloat16>) {
      return __uint_as_float(i % 2 == 0 ? word << 16 : word & 0xffff0000U);
    } else {
      return i % 2 == 0 ? __low2float(BitCast<__half2>(word))
                        : __high2float(BitCast<__half2>(word));
    }
  }

  static __device__ Pack FromFloats(const Real (&values)[V]) {
    if constexpr (sizeof(T) >= 4) {
      return BitCast<Pack>(values);
    } else {
      Pack pack;
#pragma unroll
      for (int i = 0; i < kWords; ++i) {
        const float low = values[2 * i], high = values[V == 1 ? 0 : 2 * i + 1];
        if constexpr (std::is_same_v<T, BFloat16>) {
          pack.words[i] = BitCast<uint32_t>(__floats2bfloat162_rn(low, high));
        } else {
          pack.words[i] = BitCast<uint32_t>(__floats2half2_rn(low, high));
        }
      }
      return pack;
    }
  }

  // For integer T. Values are truncated, or sign-extended to 64 bits.
  static __device__ Pack FromInts(const int (&values)[V]) {
    Pack pack;
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      if constexpr (sizeof(T) == 8) {
        pack.words[i] = i % 2 == 0 ? values[i / 2] : values[i / 2] >> 31;
      } else if constexpr (sizeof(T) == 4 || V == 1) {
        pack.words[i] = values[i];
      } else if constexpr (sizeof(T) == 2) {
        pack.words[i] = __byte_perm(values[2 * i], values[2 * i + 1], 0x5410);
      } else {
        pack.words[i] =
            __byte_perm(__byte_perm(values[4 * i], values[4 * i + 1], 0x40),
                        __byte_perm(values[4 * i + 2], values[4 * i + 3], 0x40), 0x5410);
      }
    }
    return pack;
  }

  // For unsigned T of up to 32 bits, and a value that fits it.
  __device__ bool Equals(int i, uint32_t value) const {
    if constexpr (V == 1 || sizeof(T) == 4) {
      return words[i] == value;
    } else {
      constexpr uint32_t kLane = (1U << 8 * sizeof(T)) - 1;
      const uint32_t lane = kLane << (i % kPerWord * 8 * sizeof(T));
      return ((words[i / kPerWord] ^ value * (~0U / kLane)) & lane) == 0;
    }
  }

  uint32_t words[kWords];

 private:
  using Chunk =
      std::conditional_t<kWords == 1, uint32_t, std::conditional_t<kWords == 2, uint2, uint4>>;
  static constexpr int kChunks = kWords * 4 / sizeof(Chunk);
};

}  // namespace plo::detail::cuda
