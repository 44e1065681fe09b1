#pragma once

// The threads that share a line, or a window.

#include <array>
#include <cstdint>
#include <limits>

#include "math/base/dtype.h"
#include "math/base/unroll.h"
#include "math/loops/axis_view.h"

namespace plo {
namespace detail {

inline constexpr int kWarpThreads = 32, kLoopThreads = 256;

struct SingleThread {
  static constexpr int kSize = 1;

  PLO_HOST_DEVICE int rank() const { return 0; }
  template <typename T, typename F>
  PLO_HOST_DEVICE T Combine(T value, F /*combine*/) const {
    return value;
  }
};

struct Plus {
  template <typename T>
  PLO_HOST_DEVICE T operator()(T a, T b) const {
    return a + b;
  }
};

// A NaN wins.
struct Larger {
  template <typename T>
  PLO_HOST_DEVICE T operator()(T a, T b) const {
    return a < b || b != b ? b : a;  // NOLINT(misc-redundant-expression)
  }
};

#ifdef __CUDACC__
// The value of the warp's thread whose number differs in those bits.
template <typename T>
__device__ T FromOtherLane(T value, int bits) {
  auto words = BitCast<std::array<uint32_t, sizeof(T) / 4>>(value);
  for (uint32_t& word : words) word = __shfl_xor_sync(~0U, word, bits);
  return BitCast<T>(words);
}

// Gives every member of a team the combination of their values. The members are `size` threads of
// a block of kLoopThreads, `distance` apart; both are powers of two. Whole warps must call it, and
// the whole block if the team reaches beyond a warp.
template <typename T, typename F>
__device__ T CombineInTeam(T value, const F& combine, int size, int distance) {
  __shared__ std::array<uint32_t, sizeof(T) / 4> values[kLoopThreads];
  const int thread = static_cast<int>(threadIdx.x), span = size * distance;
  // Each pair combines in one order, so that all get the same bits.
  for (; distance < span && distance < kWarpThreads; distance *= 2) {
    const T other = FromOtherLane(value, distance);
    value = (thread & distance) == 0 ? combine(value, other) : combine(other, value);
  }
  if (distance >= span) return value;
  __syncthreads();
  values[thread] = BitCast<std::array<uint32_t, sizeof(T) / 4>>(value);
  __syncthreads();
  const int first = thread & ~(span - distance);
  value = BitCast<T>(values[first]);
#pragma unroll 1
  for (int next = distance; next < span; next += distance)
    value = combine(value, BitCast<T>(values[first + next]));
  return value;
}
#endif

}  // namespace detail

// The elements along a view's axis, at one position of all the others. On a GPU several threads may
// run a line's body: each call here shares the work out, so all must make the same calls.
class Line {
 public:
  PLO_HOST_DEVICE Line(AxisView view, int64_t number, int rank = 0, int threads = 1)
      : number_(number),
        first_(view.At(number, 0)),
        step_(view.inner),
        length_(view.length),
        rank_(rank),
        threads_(threads) {}

  PLO_HOST_DEVICE int64_t number() const { return number_; }
  PLO_HOST_DEVICE int64_t length() const { return length_; }
  // The element at a position.
  PLO_HOST_DEVICE int64_t At(int64_t c) const { return first_ + c * step_; }

  // Calls body(c) for every position.
  template <typename F>
  PLO_HOST_DEVICE void ForEach(const F& body) const {
    for (int64_t c = rank_; c < length_; c += threads_) body(c);
  }

  template <typename F>
  PLO_HOST_DEVICE double Sum(const F& term) const {
    double sum = 0;
    ForEach([&](int64_t c) { sum += term(c); });
    return Combine(sum, detail::Plus());
  }

  // Two at once: terms(c) gives an array of two doubles.
  template <typename F>
  PLO_HOST_DEVICE std::array<double, 2> Sums(const F& terms) const {
    using Pair = std::array<double, 2>;
    const auto plus = [](Pair a, Pair b) { return Pair{a[0] + b[0], a[1] + b[1]}; };
    // With several loads on their way at once.
    constexpr int kAhead = 4;
    Pair sums{};
    for (int64_t c = rank_; c < length_; c += kAhead * threads_) {
      Pair own[kAhead] = {};
      PLO_UNROLL
      for (int k = 0; k < kAhead; ++k) {
        if (c + k * threads_ < length_) own[k] = terms(c + k * threads_);
      }
      PLO_UNROLL
      for (const Pair& each : own) sums = plus(sums, each);
    }
    return Combine(sums, plus);
  }

  // For floating-point terms. A NaN wins, and nothing gives -inf.
  template <typename F>
  PLO_HOST_DEVICE auto Max(const F& term) const {
    using Value = decltype(+term(0));
    Value most = -std::numeric_limits<Value>::infinity();
    ForEach([&](int64_t c) { most = detail::Larger()(most, static_cast<Value>(term(c))); });
    return Combine(most, detail::Larger());
  }

  // True for one of the threads, which is to write the line's own result.
  PLO_HOST_DEVICE bool leads() const { return rank_ == 0; }

 private:
  template <typename T, typename F>
  PLO_HOST_DEVICE T Combine(T value, [[maybe_unused]] F combine) const {
#ifdef __CUDA_ARCH__
    return detail::CombineInTeam(value, combine, threads_, 1);
#else
    return value;
#endif
  }

  int64_t number_, first_, step_, length_;
  int rank_, threads_;
};

}  // namespace plo
