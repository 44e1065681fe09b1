#pragma once

// One tensor as a view of another, or placed within it.

#include <numeric>

#include "math/copy/pad.h"
#include "math/copy/strided.h"
#include "paddle_lite_ops/operators/common/kernel_adapter.h"

namespace plo::detail {

using List = std::vector<int64_t>;

// Copies a view of X, whose strides and start are in elements.
class ViewPlan : public KernelPlan {
 public:
  void Run(const KernelContext& c) const override {
    const InputTensor x = c.Input("X");
    CopyStrided(TargetOf(c), SizeOf(x.dtype()), shape_, strides_,
                static_cast<const std::byte*>(x.data()) + start_, c.Output("Out").data());
  }

 protected:
  void SetView(const TensorInfo& out, const List& strides, int64_t start) {
    SetView(out, InMemoryOrder(out.shape(), out.order()), InMemoryOrder(strides, out.order()),
            start);
  }

  // For a view whose axes are any that run through Out's memory in order.
  void SetView(const TensorInfo& out, List shape, List strides, int64_t start) {
    const auto size = static_cast<int64_t>(SizeOf(out.dtype()));
    for (int64_t& stride : strides) stride *= size;
    shape_ = std::move(shape);
    strides_ = std::move(strides);
    start_ = out.numel() == 0 ? 0 : start * size;
    if (start_ == 0 && out.numel() != 0 && IsDense(shape_, strides_, size)) OnlyCopies();
  }

  static bool IsDense(const List& shape, const List& strides, int64_t step) {
    for (size_t i = shape.size(); i-- > 0; step *= shape[i]) {
      if (shape[i] != 1 && strides[i] != step) return false;
    }
    return true;
  }

 private:
  List shape_, strides_;
  int64_t start_ = 0;
};

// A shape whose two orders are the same memory counts as row-major, so if either tensor is
// channels-last, both lie that way.
inline Padding PaddingOf(const std::vector<Padding::Axis>& axes, Border border, const TensorInfo& a,
                         const TensorInfo& b) {
  List numbers(axes.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  std::vector<Padding::Axis> in_memory;
  for (const int64_t axis : InMemoryOrder(numbers, std::max(a.order(), b.order())))
    in_memory.push_back(axes[axis]);
  return {in_memory, border};
}

}  // namespace plo::detail
