#pragma once

// Where parameters come from, and how they change.

#include <cstdint>

#include "math/dtype.h"
#include "math/target.h"

namespace plo::detail {

// Element i depends on the seed and on i alone, so not on the threads. Uniform numbers are the same
// bits on both devices; normal ones are the same within float64's rounding.
void FillUniform(Target target, DType dtype, uint64_t seed, double low, double high, void* out,
                 int64_t count);
void FillNormal(Target target, DType dtype, uint64_t seed, double mean, double deviation, void* out,
                int64_t count);

// A parameter, updated in place. An optimizer's state has the widened dtype.
struct Update {
  DType dtype;
  int64_t count;
  void* parameter;
  const void* gradient;
  DType rate_dtype;  // float32 or float64.
  const void* rate;
};

void Sgd(Target target, const Update& update);
void Momentum(Target target, const Update& update, double mu, bool nesterov, void* velocity);

struct AdamState {
  double beta1, beta2, epsilon;
  void *moment1, *moment2;
  void *beta1_power, *beta2_power;  // One element each: beta to the number of this step.
};

void Adam(Target target, const Update& update, const AdamState& state);

}  // namespace plo::detail
