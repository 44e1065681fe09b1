#pragma once

#include <cstdint>
#include <vector>

#include "math/pooling.h"
#include "math/window/axis.h"

namespace plo::detail {

using math::PoolingBackwardArgs;
using math::PoolingForwardArgs;
using math::PoolingType;

// Stops at 2^31.
constexpr int64_t SaturatingProduct(int64_t a, int64_t b, int64_t c) {
  constexpr int64_t kLimit = int64_t{1} << 31;
  return Min(Min(Min(a, kLimit) * Min(b, kLimit), kLimit) * Min(c, kLimit), kLimit);
}

// What a pooling kernel sees: the dense tensor [outer, D, H, W, inner], whatever the rank and the
// layout. Channels-first has inner = 1; channels-last has outer = batch.
struct PoolingProblem {
  int64_t outer = 1;
  Axis d, h, w;
  int64_t inner = 1;
  DType dtype = DType::kFloat32;
  PoolingType type = PoolingType::kMax;
  bool propagate_nan = true;
  bool exclusive = true;
  int64_t divisor_override = 0;
  double norm_type = 2.0;
  int mask_bytes = 0;    // Per output element; 0 for no mask.
  int offset_bytes = 0;  // Likewise; see OffsetBytes. Backward without offsets reads x.

  PLO_HOST_DEVICE int64_t input_plane() const { return d.input * h.input * w.input; }
  PLO_HOST_DEVICE int64_t output_plane() const { return d.output * h.output * w.output; }
  PLO_HOST_DEVICE int64_t input_size() const { return outer * input_plane() * inner; }
  PLO_HOST_DEVICE int64_t output_size() const { return outer * output_plane() * inner; }
  PLO_HOST_DEVICE bool wants_index() const { return mask_bytes != 0 || offset_bytes != 0; }

  int64_t taps() const { return SaturatingProduct(d.ksize, h.ksize, w.ksize); }
  // A bound on the windows that cover one input element.
  int64_t overlap() const {
    return SaturatingProduct(d.MaxWindows(), h.MaxWindows(), w.MaxWindows());
  }
  // The width that offsets have when they are written.
  int natural_offset_bytes() const;
};

// Offsets record each window's winner for backward. In one or two bytes an offset is the tap's
// number, (kd * KH + kh) * KW + kw; in four or eight, the position within the plane. All ones
// means no winner. Like OutputSize, this serves unknown sizes.
template <typename Size>
Size OffsetBytes(const std::vector<Size>& window_lengths, const Size& plane) {
  constexpr int64_t kWide = 65536;
  Size taps = 1;
  for (const Size& length : window_lengths) taps = taps * Min(length, kWide);
  const auto reaches = [](const Size& size, int64_t bound) {
    return Min(FloorDiv(size, bound), 1);
  };
  return reaches(taps, kWide) * (reaches(plane, int64_t{1} << 31) * 4 + 2) + reaches(taps, 256) + 1;
}

// A window per spatial axis. Throws a ValueError for a bad attribute.
std::vector<math::Window<>> MakeWindows(const math::PoolingGeometry& geometry, size_t rank);

// Resolves the geometry, with no offsets yet. Fills `output_shape` if given. Throws plo::Error.
PoolingProblem MakePoolingProblem(const std::vector<int64_t>& shape,
                                  const math::PoolingGeometry& geometry,
                                  const math::PoolingOptions& options,
                                  std::vector<int64_t>* output_shape = nullptr);

// The rule for an int32 mask, whose argument is the plane's size.
inline constexpr const char* kPlaneTooLarge =
    "mask_dtype must be int64 for planes of over 2^31 elements, got int32 for {}";
inline constexpr int64_t kMaxInt32Plane = int64_t{1} << 31;

}  // namespace plo::detail
