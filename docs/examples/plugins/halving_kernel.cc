#include <cmath>

#include "paddle_lite_ops/op.h"

// The first of equals wins, and so does a NaN.
static float Larger(float a, float b) { return b > a || std::isnan(b) ? b : a; }

struct Halving : plo::KernelPlan {
  Halving() { WritesEveryElement(); }  // Else Out is first filled with zeros.

  void Run(const plo::KernelContext& c) const override {
    const float* x = c.Input("X").data<float>();
    float* out = c.Output("Out").data<float>();
    const int64_t width = c.Output("Out").shape()[3];
    plo::ParallelFor(c.Output("Out").numel() / width, 4 * width, [=](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const float *top = x + 4 * row * width, *bottom = top + 2 * width;
        for (int64_t i = 0; i < width; ++i) {
          out[row * width + i] =
              Larger(Larger(top[2 * i], top[2 * i + 1]), Larger(bottom[2 * i], bottom[2 * i + 1]));
        }
      }
    });
  }
};

static plo::KernelChoice PlanHalving(const plo::KernelRequest& request) {
  if (!request.AttrsAre({{"ksize", 2}, {"strides", 2}})) {
    return plo::Decline("it takes only plain 2x2 max pooling at stride 2");
  }
  const plo::TensorInfo& x = request.Input("X");
  if (x.dtype() != plo::DType::kFloat32 || x.order() != plo::MemoryOrder::kRowMajor) {
    return plo::Decline("it takes only row-major float32");
  }
  if (x.shape()[2] % 2 != 0 || x.shape()[3] % 2 != 0) return plo::Decline("a size is odd");
  return std::make_shared<Halving>();
}

REGISTER_OP_KERNEL(pool2d, halving, CPU, 10, PlanHalving);
