#pragma once

// The arithmetic, for both devices: x * sigmoid(beta * x).

#include <cmath>

#include "paddle_lite_ops/op.h"

template <typename T>
PLO_HOST_DEVICE T Value(T x, T beta) {
  return x / (1 + std::exp(-beta * x));
}

template <typename T>
PLO_HOST_DEVICE T Slope(T x, T beta) {
  const T gate = 1 / (1 + std::exp(-beta * x));
  return gate * (1 + beta * x * (1 - gate));
}
