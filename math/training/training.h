#pragma once

// Where parameters come from, and how they change.

#include <cstdint>

#include "math/base/dtype.h"
#include "math/loops/axis_view.h"

namespace plo::detail {

// The finalizer of SplitMix64. Saved programs rely on the streams that come from it.
PLO_HOST_DEVICE inline uint64_t Scramble(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
  return bits ^ (bits >> 31);
}

// At step 0 it is the seed itself.
PLO_HOST_DEVICE inline int64_t SeedAtStep(int64_t seed, int64_t step) {
  return static_cast<int64_t>(static_cast<uint64_t>(seed) ^ Scramble(static_cast<uint64_t>(step)));
}

// The step is in the device's memory, so that each replay of a graph sees its own. Null means 0.
struct Seed {
  PLO_HOST_DEVICE uint64_t Now() const { return SeedAtStep(seed, step == nullptr ? 0 : *step); }

  int64_t seed;
  const int64_t* step = nullptr;
};

// In [0, 1).
PLO_HOST_DEVICE inline double Draw(uint64_t seed, uint64_t number) {
  const uint64_t bits = Scramble(Scramble(seed) + (number + 1) * 0x9e3779b97f4a7c15U);
  return static_cast<double>(bits >> 11) * 0x1p-53;
}

// Element i depends on the seed and on i alone, so not on the threads. Uniform numbers are the same
// bits on both devices; normal ones are the same within float64's rounding.
void FillUniform(Target target, DType dtype, Seed seed, double low, double high, void* out,
                 int64_t count);
void FillNormal(Target target, DType dtype, Seed seed, double mean, double deviation, void* out,
                int64_t count);

// A parameter, updated in place. An optimizer's state has the widened dtype. On a GPU nothing is
// written if DeferredDetour::Cells() holds an error.
struct Update {
  DType dtype;
  int64_t count;
  void* parameter;
  const void* gradient;
  DType rate_dtype;  // float32 or float64.
  const void* rate;
  double weight_decay = 0;
  // A 16-bit parameter before its rounding, if it has a master copy, and where the new one goes.
  const float* master = nullptr;
  float* new_master = nullptr;
};

void Sgd(Target target, const Update& update);
void Momentum(Target target, const Update& update, double mu, bool nesterov, void* velocity);

struct AdamState {
  double beta1, beta2, epsilon, decoupled_decay;
  void *moment1, *moment2;
  void *beta1_power, *beta2_power;  // One element each: beta to the number of this step.
};

void Adam(Target target, const Update& update, const AdamState& state);

}  // namespace plo::detail
