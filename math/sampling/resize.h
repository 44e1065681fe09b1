#pragma once

// Resizing and its gradient. Either is a product with a banded matrix along each axis.

#include <array>
#include <functional>
#include <vector>

#include "math/base/dtype.h"
#include "math/cpu/isa.h"
#include "math/dispatch/plan.h"
#include "math/sampling/coordinates.h"

namespace plo::detail {

// Tensors are [outer, D, H, W, inner]. Of the integers, only uint8 may have a filter but kNearest.
struct ResizeProblem {
  int64_t from(int axis) const { return backward ? axes[axis].out : axes[axis].in; }
  int64_t to(int axis) const { return backward ? axes[axis].in : axes[axis].out; }
  int64_t from_size() const { return outer * from(0) * from(1) * from(2) * inner; }
  int64_t to_size() const { return outer * to(0) * to(1) * to(2) * inner; }

  int64_t outer = 1, inner = 1;
  std::array<AxisRule, 3> axes;
  DType dtype = DType::kFloat32;
  bool backward = false;
  double outside = 0;  // The value of an output that reads nothing.
};

struct ResizeArgs {
  const void* from;
  void* to;
  void* workspace;
  Stream stream;
};

using ResizePlan = FunctorPlan<ResizeArgs>;
using ResizePlanner = std::function<PlanOr<ResizePlan>(const ResizeProblem&)>;

const std::vector<KernelRow<ResizePlanner>>& ResizeKernels();

// The rest is for the kernels.

using ResizedTypes = Types<float, double, Float16, BFloat16, uint8_t>;

// What sums of T are made in.
template <typename T>
using ResizeReal = std::conditional_t<std::is_same_v<T, double>, double, float>;

// A uint8 is rounded half up. The excess makes a tie go one way in every order of summation.
inline constexpr float kHalfAndMore = 0.5F + 0x1p-10F;

template <typename T, typename Real>
PLO_HOST_DEVICE T RoundResized(Real value) {
  if constexpr (std::is_same_v<T, uint8_t>) {
    return static_cast<T>(Min(Max(value + kHalfAndMore, 0.0F), 255.0F));
  } else {
    return Narrow<T>(value);
  }
}

PlanOr<ResizePlan> PlanPlainResize(const ResizeProblem& problem, Device device);

namespace cpu {
PlanOr<ResizePlan> PlanResize(const ResizeProblem& problem, Isa isa);
}  // namespace cpu

namespace cuda {
PlanOr<ResizePlan> PlanResize(const ResizeProblem& problem);
}  // namespace cuda

}  // namespace plo::detail
