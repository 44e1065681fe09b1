#pragma once

// Shape rules that several op families share.

#include <algorithm>
#include <optional>

#include "paddle_lite_ops/op.h"

namespace plo::detail {

// Negative axes count from the end.
inline size_t AxisOf(const AttrReader& attrs, size_t rank) {
  const auto axis = attrs.Attr<int64_t>("axis");
  return axis < 0 ? axis + rank : axis;
}

inline size_t RequireAxis(const ShapeContext& c, const char* slot, size_t rank) {
  const auto axis = c.Attr<int64_t>("axis"), count = static_cast<int64_t>(rank);
  c.Require(rank > 0, slot, "must have an axis");
  c.Require(axis >= -count && axis < count, "axis", "must be from {} to {}, as {} has {} axes",
            -count, count - 1, slot, count);
  return AxisOf(c, rank);
}

// Checks that the attribute names distinct axes, and counts the negative ones from the end.
inline std::vector<int64_t> RequireAxes(const ShapeContext& c, const char* name) {
  const auto rank = std::ssize(c.Input("X").shape());
  std::vector<int64_t> axes;
  for (const int64_t axis : c.Attr<std::vector<int64_t>>(name)) {
    c.Require(axis >= -rank && axis < rank, name, "must be from {} to {}, as X has {} axes", -rank,
              rank - 1, rank);
    axes.push_back((axis + rank) % rank);
    c.Require(std::ranges::count(axes, axes.back()) == 1, name, "must not name an axis twice");
  }
  return axes;
}

// Ones around the shape, which then starts at axis `first` of `rank`.
template <typename Size>
std::vector<Size> PadRank(const std::vector<Size>& shape, size_t rank, size_t first) {
  std::vector<Size> padded(rank, 1);
  std::ranges::copy(shape, padded.begin() + static_cast<ptrdiff_t>(first));
  return padded;
}

// The shape that two of one rank stretch to; nothing if they cannot.
inline std::optional<Shape> Broadcast(const Shape& a, const Shape& b) {
  Shape shape;
  for (size_t i = 0; i < a.size(); ++i) {
    const Dim &x = a[i], &y = b[i];
    if ((x == y || x == 1 || y == 1).is_false()) return std::nullopt;
    if (x.IsSameAs(y) || (y == 1).is_true() || (x != 1).is_true()) {
      shape.push_back(x);
    } else if (x.known() || y.known()) {
      shape.push_back(y);
    } else {
      shape.push_back(Max(x, y) * Min(Min(x, y), 1));
    }
  }
  return shape;
}

}  // namespace plo::detail
