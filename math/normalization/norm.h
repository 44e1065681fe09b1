#pragma once

// Batch, instance, group and layer normalization, with a residual, an activation and pooling after
// it. Tensors of one entry per channel have the widened dtype: float32 for the 16-bit types.

#include "math/elementwise/activation.h"
#include "math/loops/planes.h"
#include "math/normalization/sweep.h"

namespace plo::detail {

// Of the elements that are normalized together. Before any scale, x becomes
// (x * unit - origin - rest) * inverse. The origin is a number of the widened dtype near their
// mean, so nothing cancels. The unit is a power of two near the inverse of their deviation, so
// nothing leaves the range.
struct Statistic {
  double unit, origin, rest, inverse;
};

// Max pooling of a plane at stride 2. Every window has a tap within it, and an image at most 2^30
// elements.
struct NormPool {
  PLO_HOST_DEVICE Planes out() const {
    return {in.images, int64_t{out_height} * out_width, in.channels, in.last};
  }

  int ksize;  // 2 or 3; 0 for no pooling.
  int padding, height, width, out_height, out_width;
  Planes in;
};

// For each window, the x that won and its tap, as 3 * row + column.
struct NormWinners {
  void* x;
  uint8_t* taps;
};

struct NormProblem {
  static NormProblem OfBatch(const Planes& planes, DType dtype);
  // Each image's channels fall into groups of that many.
  static NormProblem OfGroups(const Planes& planes, int64_t channels_in_group, DType dtype);
  // The scale and the bias have an entry for each position of a row.
  static NormProblem OfRows(int64_t rows, int64_t length, DType dtype);

  PLO_HOST_DEVICE int64_t groups() const { return view.slots() / group_slots; }
  PLO_HOST_DEVICE int64_t group_size() const { return group_slots * view.rows * view.inner; }
  // That of y.
  SweepView result_view() const;
  // For either pass, on the current device of that kind. The workspace begins with the tables.
  size_t TableSize(Device device) const;
  size_t WorkspaceSize(Device device) const;

  SweepView view;
  int64_t channels;     // A slot's channel is its number modulo this.
  int64_t group_slots;  // So many adjacent slots share a Statistic.
  DType dtype;
  bool by_position = false;
  bool from_running = false;  // The statistics are given, and not those of x.
  double epsilon = 0;
  double momentum = 1;         // The share of the running statistics that stays.
  bool runs_unbiased = false;  // The running variance is an unbiased one.
  FusedActivation activation = {};
  NormPool pool = {};  // Not with a residual.
};

// Whatever is null is left out, but for x and a pass's own results.
struct NormInputs {
  const void *x, *scale, *bias, *residual;
  NormWinners winners;  // With pooling, the forward pass writes them for the backward one.
};

// Tensors with an entry for each group. A problem of rows has none.
struct NormMoments {
  const void *running_mean, *running_variance;    // Read if from_running.
  void *new_running_mean, *new_running_variance;  // Updated in place.
  void *mean, *inverse_deviation, *unbiased_variance;
  int64_t* batches;  // One number, which grows by 1 if there are groups.
};

// Gives the statistics, and y unless it is null. All tensors are aligned to 16 bytes.
void Normalize(Target target, const NormProblem& problem, const NormInputs& inputs,
               const NormMoments& moments, Statistic* statistics, void* y, void* workspace);

// Running statistics as an earlier call gave them back, in its `mean` and `inverse_deviation`.
void RecallStatistics(Target target, const NormProblem& problem, const void* mean,
                      const void* inverse_deviation, Statistic* statistics);

// `residual` must be given if there is both a residual and an activation.
struct NormGradients {
  void *x, *scale, *bias, *residual, *running_mean, *running_variance;
};

void NormalizeGrad(Target target, const NormProblem& problem, const NormInputs& inputs,
                   const Statistic* statistics, const void* y_grad, const NormGradients& gradients,
                   void* workspace);

}  // namespace plo::detail
