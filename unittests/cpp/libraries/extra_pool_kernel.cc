// A kernel for a built-in op, which knows nothing of its private output.

#include <algorithm>

#include "paddle_lite_ops/op.h"

namespace {

struct WholeRowPlan : plo::KernelPlan {
  void Run(const plo::KernelContext& c) const override {
    const auto* x = c.Input("X").data<float>();
    const int64_t length = c.Input("X").shape()[2];
    for (int64_t row = 0; row < c.Output("Out").numel(); ++row, x += length) {
      const float* best = std::max_element(x, x + length);
      c.Output("Out").data<float>()[row] = *best;
      c.Output("Mask").data<int32_t>()[row] = static_cast<int32_t>(best - x);
    }
  }
};

plo::KernelChoice PlanWholeRow(const plo::KernelRequest& request) {
  if (!request.Attr<bool>("global_pooling")) return plo::Decline("the pooling is not global");
  return std::make_shared<WholeRowPlan>();
}

}  // namespace

REGISTER_OP_KERNEL(max_pool1d_with_index, whole_row, CPU, 10, PlanWholeRow);
