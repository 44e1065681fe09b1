#pragma once

// Sums whose terms arrive in any order. A first pass finds the largest term of each sum, and how
// many there are; a second adds them as 64-bit integers on a scale that cannot overflow. Integers
// add up to the same in every order, so every run on every device gives the same bits.

#include <atomic>
#include <cmath>
#include <cstdint>
#include <limits>

#include "math/base/dtype.h"

namespace plo {
namespace detail {

struct ScatterCell {
  using Word = unsigned long long;  // CUDA's atomics take no other 64-bit type.
  static constexpr int kBias = 1023, kNotFinite = 2047;
  static constexpr Word kAbove = 1, kBelow = 2;

  // The power of two that makes every term an integer below 2^62 / terms.
  PLO_HOST_DEVICE int Scale() const {
    const auto terms_exponent = BitCast<uint64_t>(static_cast<double>(terms)) >> 52;
    return 60 - (static_cast<int>(terms_exponent) - kBias) - (static_cast<int>(exponent) - kBias);
  }

  PLO_HOST_DEVICE double Total() const {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    if (exponent != kNotFinite)
      return std::ldexp(static_cast<double>(static_cast<int64_t>(sum)), -Scale());
    return ((sum & kAbove) != 0 ? kInfinity : 0) - ((sum & kBelow) != 0 ? kInfinity : 0);
  }

  // With kNotFinite, `sum` says which infinities were added; a NaN counts as both.
  Word exponent, terms, sum;
};

}  // namespace detail

// What the body of Loops::ScatterAdd adds with.
class Scatter {
 public:
  Scatter(detail::ScatterCell* cells, int64_t size, bool measures)
      : cells_(cells), size_(size), measures_(measures) {}

  // An index outside the result adds nothing.
  PLO_HOST_DEVICE void operator()(int64_t index, double term) const {
    if (index < 0 || index >= size_) return;
    Cell& cell = cells_[index];
    if (measures_) {
      RaiseTo(cell.exponent, detail::BitCast<Word>(term) >> 52 & Cell::kNotFinite);
      Add(cell.terms, 1);
    } else if (cell.exponent != Cell::kNotFinite) {
      Add(cell.sum, std::llrint(std::ldexp(term, cell.Scale())));
    } else if (!std::isfinite(term)) {
      Include(cell.sum, (term < 0 ? 0 : Cell::kAbove) | (term > 0 ? 0 : Cell::kBelow));
    }
  }

 private:
  using Cell = detail::ScatterCell;
  using Word = Cell::Word;

#ifdef __CUDA_ARCH__
  static __device__ void Add(Word& to, Word value) { atomicAdd(&to, value); }
  static __device__ void Include(Word& to, Word bits) { atomicOr(&to, bits); }
  static __device__ void RaiseTo(Word& to, Word value) { atomicMax(&to, value); }
#else
  static void Add(Word& to, Word value) { std::atomic_ref(to) += value; }
  static void Include(Word& to, Word bits) { std::atomic_ref(to) |= bits; }
  static void RaiseTo(Word& to, Word value) {
    const std::atomic_ref shared(to);
    for (Word seen = shared; seen < value && !shared.compare_exchange_weak(seen, value);) {
    }
  }
#endif

  Cell* cells_;
  int64_t size_;
  bool measures_;
};

}  // namespace plo
