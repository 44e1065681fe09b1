#pragma once

// Batches of images with any number of spatial axes, in either layout.

#include <algorithm>
#include <vector>

#include "math/loops/planes.h"
#include "paddle_lite_ops/operators/common/layout_attr.h"

namespace plo::detail {

template <typename Size>
std::vector<Size> SpatialSizes(const std::vector<Size>& shape, bool channels_last) {
  return {shape.begin() + (channels_last ? 1 : 2), shape.end() - (channels_last ? 1 : 0)};
}

// Checks that the input has a batch, channels, and from `least` to `most` spatial axes, none of
// them empty. Returns their sizes.
inline Shape RequireSpatialSizes(ShapeContext& c, const char* slot, bool channels_last,
                                 size_t least, size_t most) {
  const size_t axes = c.Input(slot).shape().size();
  c.Require(axes >= least + 2 && axes <= most + 2, slot,
            "must have a batch, channels and {} spatial axes",
            least == most ? ToText(least) : Format("{} to {}", least, most));
  if (channels_last) c.RequireOrder(slot, MemoryOrder::kRowMajor);
  Shape sizes = SpatialSizes<Dim>(c.Input(slot).shape(), channels_last);
  for (const Dim& size : sizes) c.Require(size > 0, slot, "must have spatial sizes of at least 1");
  return sizes;
}

inline Shape WithSpatialSizes(Shape shape, bool channels_last, const Shape& sizes) {
  std::ranges::copy(sizes, shape.begin() + (channels_last ? 1 : 2));
  return shape;
}

// An input and a result. A shape whose two orders are the same memory counts as row-major, so if
// either is channels-last, both lie that way.
template <typename Tensor, typename Other>
std::pair<Planes, Planes> PlanesOf(const Tensor& in, const Other& out, bool channels_last) {
  const bool last = channels_last || std::max(in.order(), out.order()) != MemoryOrder::kRowMajor;
  const auto planes = [&](const std::vector<int64_t>& shape) {
    return Planes{shape[0], CountElements(SpatialSizes(shape, channels_last)),
                  channels_last ? shape.back() : shape[1], last};
  };
  return {planes(in.shape()), planes(out.shape())};
}

}  // namespace plo::detail
