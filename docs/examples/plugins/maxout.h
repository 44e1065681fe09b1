#pragma once

#include "paddle_lite_ops/op.h"

// What maxout does for element i of its output, on either device.
template <typename T>
struct Maxout {
  explicit Maxout(const plo::KernelContext& c)
      : x(c.Input("X").data<T>()),
        groups(c.Attr<int>("groups")),
        plane(c.Input("X").shape()[2] * c.Input("X").shape()[3]),
        count(c.Input("X").numel() / groups) {}

  PLO_HOST_DEVICE int64_t Member(int64_t i, int g) const {
    return (i / plane * groups + g) * plane + i % plane;
  }

  PLO_HOST_DEVICE int64_t Winner(int64_t i) const {
    int64_t best = Member(i, 0);
    for (int g = 1; g < groups; ++g) best = x[Member(i, g)] > x[best] ? Member(i, g) : best;
    return best;
  }

  PLO_HOST_DEVICE void Forward(int64_t i, T* out) const { out[i] = x[Winner(i)]; }

  PLO_HOST_DEVICE void Backward(int64_t i, const T* out_grad, T* x_grad) const {
    for (int g = 0; g < groups; ++g) x_grad[Member(i, g)] = 0;
    x_grad[Winner(i)] = out_grad[i];
  }

  const T* x;
  int groups;
  int64_t plane, count;
};
