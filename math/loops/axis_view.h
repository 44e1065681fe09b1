#pragma once

// What the functors that serve both devices have in common.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "math/base/device.h"
#include "math/base/integer.h"

namespace plo::detail {

// Where a functor runs.
struct Target {
  Device device = Device::kCPU;
  Stream stream = nullptr;
};

// n / by, for n >= 0. On a GPU 32-bit division is several times cheaper.
PLO_HOST_DEVICE inline int64_t Quotient(int64_t n, int64_t by) {
  return (n | by) >> 32 == 0 ? static_cast<uint32_t>(n) / static_cast<uint32_t>(by) : n / by;
}

// The elements along one axis, at one position of all the others.
struct AxisLine {
  int64_t number, first, step, length;

  PLO_HOST_DEVICE int64_t At(int64_t c) const { return first + c * step; }
};

// A row-major tensor as [outer, length, inner], around one axis.
struct AxisView {
  int64_t outer = 1, length = 1, inner = 1;

  static AxisView Of(const std::vector<int64_t>& shape, size_t axis) {
    AxisView view{.length = shape[axis]};
    for (size_t i = 0; i < axis; ++i) view.outer *= shape[i];
    for (size_t i = axis + 1; i < shape.size(); ++i) view.inner *= shape[i];
    return view;
  }

  PLO_HOST_DEVICE int64_t size() const { return outer * length * inner; }

  // For a number below outer * inner.
  PLO_HOST_DEVICE AxisLine Line(int64_t number) const {
    const int64_t row = inner == 1 ? number : Quotient(number, inner);
    return {number, number + row * (length - 1) * inner, inner, length};
  }

  // A sum across the lines goes in this many pieces, which keeps many threads busy.
  int64_t Splits() const {
    const int64_t side_by_side = inner == 1 ? Max(Min(length, 32), 1) : 1;
    const int64_t most = Min(Max(2048 * side_by_side / Max(length, 1), 1), 512);
    return Max(Min(outer * inner / (4096 / side_by_side), most), 1);
  }

  size_t SumWorkspace() const { return Splits() * length * 2 * sizeof(double); }
};

}  // namespace plo::detail
