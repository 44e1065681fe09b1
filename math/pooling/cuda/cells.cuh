#pragma once

// The cells of the marching kernels, in global and in shared memory.

#include "math/cuda/pack.cuh"
#include "math/pooling/march_tiles.h"

namespace plo::detail::cuda {

// The pointer, without its history. The compiler would work each address out anew from the tensor's
// own, at three times the cost.
template <typename T>
__device__ T* Opaque(T* pointer) {
  asm("" : "+l"(pointer));
  __builtin_assume(__isGlobal(pointer));
  return pointer;
}

// Calls visit(i, pointer) for so many elements of a cell.
template <int kCount, typename Word, typename F>
__device__ void ForEachAddress(Word* base, uint32_t at, int64_t apart, const F& visit) {
  Word* pointer = Opaque(base) + at;
#pragma unroll
  for (int i = 0; i < kCount; ++i, pointer = Opaque(pointer) + apart) visit(i, pointer);
}

// A cell on its way from global memory. With kVector its elements are adjacent and aligned, and
// otherwise `apart`. Nothing waits for them before Packed.
template <typename Word, bool kVector>
class FetchedCell {
 public:
  __device__ void Load(const Word* base, uint32_t at, int64_t apart) {
    ForEachAddress<kPieces>(base, at, apart,
                            [&](int i, const Word* from) { pieces_[i] = Piece::Load(from); });
  }

  __device__ Pack<Word, kCellWidth> Packed() const {
    if constexpr (kVector) {
      return pieces_[0];
    } else if constexpr (sizeof(Word) >= 4) {
      return BitCast<Pack<Word, kCellWidth>>(pieces_);
    } else {
      int words[kCellWidth];
#pragma unroll
      for (int i = 0; i < kCellWidth; ++i) words[i] = static_cast<int>(pieces_[i].words[0]);
      return Pack<Word, kCellWidth>::FromInts(words);
    }
  }

 private:
  static constexpr int kPieces = kVector ? 1 : kCellWidth;
  using Piece = Pack<Word, kCellWidth / kPieces>;

  Piece pieces_[kPieces] = {};
};

template <bool kVector, typename Word>
__device__ void StoreCell(const Pack<Word, kCellWidth>& cell, Word* base, uint32_t at,
                          int64_t apart) {
  if constexpr (kVector) {
    cell.Store(Opaque(base) + at);
  } else {
    using One = Pack<Word, 1>;
    ForEachAddress<kCellWidth>(base, at, apart, [&](int i, Word* to) {
      if constexpr (sizeof(Word) == 2) {
        One{{cell.words[i / 2] >> (i % 2 * 16)}}.Store(to);
      } else {
        One::FromFloats({cell.Float(i)}).Store(to);
      }
    });
  }
}

template <bool kVector, typename Word>
__device__ void StoreCell(const int (&values)[kCellWidth], Word* base, uint32_t at, int64_t apart) {
  if constexpr (kVector) {
    Pack<Word, kCellWidth>::FromInts(values).Store(Opaque(base) + at);
  } else {
    ForEachAddress<kCellWidth>(base, at, apart,
                               [&](int i, Word* to) { *to = static_cast<Word>(values[i]); });
  }
}

// States in shared memory, in pieces of at most 16 bytes, each piece in an array of its own so that
// neighbouring threads use neighbouring banks. Arrays of under 16 bytes after a first need `count`
// to be a multiple of 4.
template <typename State>
class SharedStates {
  static constexpr int kWords = sizeof(State) / 4;
  using Words = Pack<uint32_t, kWords>;

 public:
  // A cell's address is this many times its number.
  static constexpr int kCellStep = kWords >= 4 ? 16 : 4 * kWords;

  __device__ SharedStates(void* memory, int count)
      : memory_(static_cast<uint32_t*>(memory)), count_(count) {}

  __device__ void* end() const { return memory_ + kWords * count_; }

  __device__ void Set(int cell, const State& state) const {
    const auto words = BitCast<Words>(state);
    ForEachPiece(cell * kCellStep, [&]<typename Piece>(int word, Piece* to) {
      Piece piece;
      memcpy(&piece, words.words + word, sizeof(Piece));
      *to = piece;
    });
  }

  __device__ State Get(int cell) const { return At(cell * kCellStep); }

  __device__ State At(uint32_t address) const {
    Words words;
    ForEachPiece(address, [&]<typename Piece>(int word, const Piece* from) {
      const Piece piece = *from;
      memcpy(words.words + word, &piece, sizeof(Piece));
    });
    return BitCast<State>(words);
  }

 private:
  template <int kWord = 0, typename F>
  __device__ void ForEachPiece(uint32_t address, const F& visit) const {
    constexpr int kLeft = kWords - kWord;
    if constexpr (kLeft > 0) {
      using Piece =
          std::conditional_t<kLeft >= 4, uint4, std::conditional_t<kLeft >= 2, uint2, uint32_t>>;
      auto* pieces = reinterpret_cast<std::byte*>(memory_ + kWord * count_);
      visit(kWord, reinterpret_cast<Piece*>(pieces + address / (kCellStep / sizeof(Piece))));
      ForEachPiece<kWord + sizeof(Piece) / 4>(address, visit);
    }
  }

  uint32_t* memory_;
  int count_;
};

}  // namespace plo::detail::cuda
