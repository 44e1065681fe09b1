#pragma once

// What each elementwise functor does for one index, on either device.

#include <array>
#include <cstdint>
#include <type_traits>

#include "math/dtype.h"
#include "math/integer.h"

namespace plo::detail {

template <typename Word>
struct FillBody {
  Word value;
  Word* out;

  PLO_HOST_DEVICE void operator()(int64_t i) const { out[i] = value; }
};

template <typename T>
struct ShareBody {
  const T* scalar;
  Widened<T> count;
  T* out;

  PLO_HOST_DEVICE void operator()(int64_t i) const { out[i] = Narrow<T>(*scalar / count); }
};

// Adds a batch of inputs. Between batches the sums rest, unrounded, in `carried`.
template <typename T>
struct AddBody {
  static constexpr size_t kBatch = 8;
  // Integers wrap.
  using Sum = typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>,
                                          std::type_identity<Widened<T>>>::type;

  std::array<const T*, kBatch> inputs;
  int count;
  bool first, last;
  Sum* carried;
  T* out;

  PLO_HOST_DEVICE void operator()(int64_t i) const {
    auto sum = static_cast<Sum>(inputs[0][i]);
    if (!first) sum += carried[i];
    for (int k = 1; k < count; ++k) sum += static_cast<Sum>(inputs[k][i]);
    if (last) {
      out[i] = Narrow<T>(sum);
    } else {
      carried[i] = sum;
    }
  }
};

// Word is the widest unit to which the view is aligned.
template <typename Word>
struct GatherBody {
  static constexpr size_t kMaxRank = 24;

  std::array<int64_t, kMaxRank> shape, strides;  // Innermost first; strides in words.
  int rank;
  const Word* from;
  Word* to;

  PLO_HOST_DEVICE int64_t Locate(int64_t i) const {
    int64_t at = 0;
    for (int axis = 0; axis < rank; ++axis) {
      at += i % shape[axis] * strides[axis];
      i /= shape[axis];
    }
    return at;
  }

  PLO_HOST_DEVICE void operator()(int64_t i) const { to[i] = from[Locate(i)]; }
};

inline constexpr int64_t kMeanBlocks = 1024;

namespace cuda {

// Calls body(i) for every i below count. Instantiated for the bodies above.
template <typename Body>
void Map(int64_t count, void* stream, const Body& body);

template <typename T>
void Mean(const T* x, int64_t count, T* out, double* partials, void* stream);

}  // namespace cuda
}  // namespace plo::detail
