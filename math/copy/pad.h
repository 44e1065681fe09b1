#pragma once

// A row-major tensor placed within a larger one: padding, and the gradient of a slice.

#include <array>
#include <cstdint>
#include <vector>

#include "math/base/dtype.h"
#include "math/loops/axis_view.h"

namespace plo::detail {

// What the cells around the tensor hold.
enum class Border : uint8_t { kConstant, kEdge, kReflect, kWrap };

class Embedding {
 public:
  // Position i of `size` goes to first + i * step of `larger`. Only kConstant takes a step but 1.
  struct Axis {
    int64_t size, larger, first = 0, step = 1;
  };

  // Outermost first.
  Embedding(const std::vector<Axis>& axes, Border border);

  // `constant` is an element in host memory.
  void Embed(Target target, size_t element_size, const void* constant, const void* x,
             void* larger) const;

  // The transpose of that, at steps of 1: each element of x is the sum of its copies.
  void SumCopies(Target target, DType dtype, const void* larger, void* x) const;

  // The position that a position of the larger tensor copies, or -1.
  PLO_HOST_DEVICE int64_t Source(int axis, int64_t position) const {
    const Axis& a = axes_[axis];
    int64_t i = position - a.first;
    if (a.step != 1) i = i % a.step == 0 ? i / a.step : -1;
    if (i >= 0 && i < a.size) return i;
    if (border_ == Border::kConstant) return -1;
    if (border_ == Border::kEdge || a.size == 1) return i < 0 ? 0 : a.size - 1;
    const int64_t period = border_ == Border::kWrap ? a.size : 2 * (a.size - 1);
    i -= FloorDiv(i, period) * period;
    return i < a.size ? i : period - i;
  }

  // Innermost first; those that are copied whole are joined.
  PLO_HOST_DEVICE const Axis& axis(int index) const { return axes_[index]; }
  PLO_HOST_DEVICE int rank() const { return rank_; }
  PLO_HOST_DEVICE Border border() const { return border_; }

 private:
  int64_t Count(int64_t Axis::* size) const;

  std::array<Axis, 12> axes_{};
  int rank_ = 0;
  Border border_;
};

}  // namespace plo::detail
