#pragma once

#include <cstdint>
#include <type_traits>

#include "math/base/integer.h"

namespace plo::math {

enum class PaddingAlgorithm : uint8_t { kExplicit, kValid, kSame, kSameLower };

// How a window slides along one axis. Size is int64_t, or Dim where sizes may be unknown.
template <typename Size = int64_t>
struct Window {
  Size ksize = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;
  PaddingAlgorithm padding_algorithm = PaddingAlgorithm::kExplicit;
  bool ceil_mode = false;
  bool keep_last_window = false;
  bool global = false;    // One window over the whole input; overrides all else.
  bool adaptive = false;  // ksize is the number of windows.

  Size span() const { return (ksize - 1) * dilation + 1; }

  template <typename Other>
  Window<Other> As() const {
    return {ksize,     stride,           dilation, pad_begin, pad_end, padding_algorithm,
            ceil_mode, keep_last_window, global,   adaptive};
  }
};

// The number of windows along one axis, for pooling and convolution alike; below 1 when no window
// fits. It never branches on a size, so it serves unknown sizes too.
template <typename Size>
Size OutputSize(const std::type_identity_t<Size>& input, const Window<Size>& window) {
  if (window.global) return 1;
  if (window.adaptive) return window.ksize;
  const int64_t stride = window.stride;
  if (window.padding_algorithm == PaddingAlgorithm::kValid) {
    return FloorDiv(input - window.span(), stride) + 1;
  }
  if (window.padding_algorithm != PaddingAlgorithm::kExplicit) {
    return FloorDiv(input + (stride - 1), stride);
  }
  const Size slack = input + (window.pad_begin + window.pad_end) - window.span();
  if (!window.ceil_mode) return FloorDiv(slack, stride) + 1;
  Size rounded_up = FloorDiv(slack + (stride - 1), stride) + 1;
  if (window.keep_last_window) return rounded_up;
  // Of the windows that start past the input, only the last is dropped.
  const Size starting_inside = FloorDiv(input + (window.pad_begin + stride - 1), stride);
  return Min(rounded_up, Max(rounded_up - 1, starting_inside));
}

}  // namespace plo::math

namespace plo::detail {

// The inverse under explicit padding: the least input size that has `windows` windows.
template <typename Size>
Size TransposedSize(const Size& windows, const math::Window<Size>& window) {
  return (windows - 1) * window.stride + window.span() - (window.pad_begin + window.pad_end);
}

}  // namespace plo::detail
