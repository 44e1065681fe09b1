#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "math/base/divider.h"
#include "math/base/integer.h"
#include "math/loops/target.h"

namespace plo {

// A row-major tensor as [outer, length, inner], around one axis.
struct AxisView {
  int64_t outer = 1, length = 1, inner = 1;

  static AxisView Of(const std::vector<int64_t>& shape, size_t axis) {
    PLO_ENFORCE(axis < shape.size(), "the shape {} has no axis {}", shape, axis);
    AxisView view{.length = shape[axis]};
    for (size_t i = 0; i < axis; ++i) view.outer *= shape[i];
    for (size_t i = axis + 1; i < shape.size(); ++i) view.inner *= shape[i];
    return view;
  }

  PLO_HOST_DEVICE int64_t size() const { return outer * length * inner; }

  // The element at position c of the line with that number, which is below outer * inner.
  PLO_HOST_DEVICE int64_t At(int64_t line, int64_t c) const {
    const int64_t row = inner == 1 ? line : detail::Quotient(line, inner);
    return line + (row * (length - 1) + c) * inner;
  }
};

}  // namespace plo
