#pragma once

#include <cstdint>

#include "math/base/host_device.h"
#include "math/base/integer.h"
#include "math/window/output_size.h"

namespace plo::detail {

// Half open.
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  PLO_HOST_DEVICE int64_t size() const { return Max(end - begin, 0); }
};

// One axis with its attributes resolved to numbers. Tap j of window o reads the input position
// Start(o) + j * dilation. The default is an axis of size 1, which pads the rank.
struct Axis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t ksize = 1;  // When adaptive, a bound on the windows' lengths.
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;
  bool adaptive = false;  // Only when the windows are really uneven.

  PLO_HOST_DEVICE int64_t span() const { return (ksize - 1) * dilation + 1; }

  // Every window is one input position, and every position a window.
  bool IsUnpooled() const { return ksize == 1 && stride == 1 && IsUnpadded() && output == input; }
  bool IsAbsent() const { return input == 1 && IsUnpooled(); }
  bool IsGlobal() const { return output == 1 && ksize == input && dilation == 1 && IsUnpadded(); }
  bool IsPlain() const { return !adaptive && dilation == 1; }
  // Every window has a real tap, and clamping a tap to the input keeps it within its window.
  bool IsClampable() const {
    return IsPlain() && Taps(0).size() > 0 && Taps(output - 1).size() > 0;
  }
  // A loop over all the taps would cost far more than one over the real ones.
  bool IsMostlyPadding() const { return ksize > 2 * input + 16; }
  bool IsUnpadded() const { return !adaptive && pad_begin == 0 && pad_end == 0; }

  PLO_HOST_DEVICE int64_t Start(int64_t o) const {
    return adaptive ? o * input / output : o * stride - pad_begin;
  }

  // The taps of window o that lie inside the input.
  PLO_HOST_DEVICE Range Taps(int64_t o) const {
    const int64_t start = Start(o);
    if (adaptive) return {0, ((o + 1) * input + output - 1) / output - start};
    return {TapsBefore(start, 0), TapsBefore(start, input)};
  }

  // This axis's factor in an average's divisor.
  PLO_HOST_DEVICE int64_t Count(int64_t o, bool exclusive) const {
    return exclusive || adaptive ? Taps(o).size() : TapsBefore(Start(o), input + pad_end);
  }

  // The inverse: the windows whose span covers position i. Under dilation some step over it.
  PLO_HOST_DEVICE Range Windows(int64_t i) const {
    if (adaptive) return {i * output / input, ((i + 1) * output + input - 1) / input};
    const int64_t padded = i + pad_begin;
    return {padded < span() ? 0 : (padded - span()) / stride + 1, Min(padded / stride + 1, output)};
  }

  // Which tap of window o, one of Windows(i), reads position i; -1 if it steps over.
  PLO_HOST_DEVICE int64_t TapAt(int64_t o, int64_t i) const {
    const int64_t distance = i - Start(o);
    if (dilation == 1) return distance;
    return distance % dilation == 0 ? distance / dilation : -1;
  }

  // A bound on Windows(i).size().
  int64_t MaxWindows() const {
    return Min(output, adaptive ? output / input + 2 : CeilDiv(span(), stride));
  }

  // A bound on the input positions that `count` adjacent windows span.
  int64_t Extent(int64_t count) const {
    return Min(input, (count - 1) * (adaptive ? CeilDiv(input, output) : stride) + span());
  }

 private:
  PLO_HOST_DEVICE int64_t TapsBefore(int64_t start, int64_t position) const {
    const int64_t distance = Max(position - start, 0);
    return Min(ksize, dilation == 1 ? distance : (distance + dilation - 1) / dilation);
  }
};

// What Axis::ksize will be. Like OutputSize, it serves unknown sizes.
template <typename Size>
Size WindowLength(const Size& input, const math::Window<Size>& window) {
  if (window.global) return input;
  if (!window.adaptive) return window.ksize;
  const Size whole = FloorDiv(input, window.ksize);
  return Min(input, whole + Min(input - whole * window.ksize, 2));
}

// Attributes stay below this, so that their products fit 64 bits.
inline constexpr int64_t kMaxWindowAttribute = INT32_MAX;

// The message for an axis on which no window fits.
template <typename Size>
std::string DescribeMisfit(const Size& input, const math::Window<Size>& window) {
  const bool padded = window.padding_algorithm == math::PaddingAlgorithm::kExplicit;
  return Format(
      "size {} with ksize {}, stride {}, dilation {} and padding {} + {} gives {} outputs", input,
      window.ksize, window.stride, window.dilation, padded ? window.pad_begin : 0,
      padded ? window.pad_end : 0, math::OutputSize(input, window));
}

// Throws a ValueError if no window fits.
Axis Resolve(int64_t input, const math::Window<>& window);

}  // namespace plo::detail
