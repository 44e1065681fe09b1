#pragma once

// Convolution, in both layouts. A transposed convolution is the same problem with other passes: its
// output is x, and its input y.

#include <array>
#include <cstdint>
#include <vector>

#include "math/base/dtype.h"
#include "math/base/flags.h"
#include "math/dispatch/plan.h"
#include "math/elementwise/activation.h"
#include "math/elementwise/bounds.h"
#include "math/loops/axis_view.h"
#include "math/window/axis.h"

namespace plo::detail {

// Which of the three tensors is computed from the other two.
enum class ConvPass : uint8_t { kOutput, kInput, kFilter };

// The steps in a tensor of [rows, channels, positions], in elements.
struct ConvStrides {
  int64_t row, channel, position;

  PLO_HOST_DEVICE static ConvStrides Of(bool channels_last, int64_t channels, int64_t positions) {
    return {channels * positions, channels_last ? 1 : positions, channels_last ? channels : 1};
  }

  PLO_HOST_DEVICE int64_t At(int64_t r, int64_t c, int64_t p) const {
    return r * row + c * channel + p * position;
  }
};

// x is [batch, groups * inputs, ...], y [batch, groups * outputs, ...] and the filter
// [groups * outputs, inputs, ...]. An axis's pad_end is not used: its output says how far it goes.
struct ConvProblem {
  ConvPass pass = ConvPass::kOutput;
  int64_t batch = 1, groups = 1, inputs = 1, outputs = 1;
  Axis d, h, w;
  DType dtype = DType::kFloat32;
  bool channels_last = false, filter_channels_last = false;
  bool bias = false;  // One value per channel is added to the result, x or y.
  Flags flags;
  // The rest is for when y is computed. After the bias, in this order: a tensor like y is added,
  // and the sum is activated and clipped.
  bool residual = false;
  FusedActivation activation = {};
  Bounds bounds;
  bool gated = false;         // x is first multiplied by a value for each sample and channel.
  bool keeps_filter = false;  // The caller will pass the filter in the plan's form, if it has one.
  bool takes_pitch = false;   // The caller may pass a result_pitch.

  PLO_HOST_DEVICE int64_t taps() const { return d.ksize * h.ksize * w.ksize; }
  PLO_HOST_DEVICE int64_t x_plane() const { return d.input * h.input * w.input; }
  PLO_HOST_DEVICE int64_t y_plane() const { return d.output * h.output * w.output; }
  PLO_HOST_DEVICE int64_t x_channels() const { return groups * inputs; }
  PLO_HOST_DEVICE int64_t y_channels() const { return groups * outputs; }

  PLO_HOST_DEVICE ConvStrides x() const {
    return ConvStrides::Of(channels_last, x_channels(), x_plane());
  }
  PLO_HOST_DEVICE ConvStrides y() const {
    return ConvStrides::Of(channels_last, y_channels(), y_plane());
  }
  PLO_HOST_DEVICE ConvStrides filter() const {
    return ConvStrides::Of(filter_channels_last, inputs, taps());
  }

  int64_t x_size() const { return batch * x().row; }
  int64_t y_size() const { return batch * y().row; }
  int64_t filter_size() const { return y_channels() * filter().row; }
  int64_t result_size() const {
    return pass == ConvPass::kOutput ? y_size()
                                     : (pass == ConvPass::kInput ? x_size() : filter_size());
  }

  bool IsDepthwise() const { return inputs == 1 && outputs == 1; }

  // Outermost first. The libraries take two or three.
  std::vector<Axis> library_axes() const {
    return d.IsAbsent() ? std::vector{h, w} : std::vector{d, h, w};
  }
};

// The cells that the last window reads past the input; negative if it stops short of the end.
inline int64_t Overhang(const Axis& axis) {
  return axis.Start(axis.output - 1) + axis.span() - axis.input;
}

// Of x, filter and y, the one that the pass computes is not read. In a gradient's pass, y is the
// gradient of y.
struct ConvArgs {
  const void *x, *filter, *y, *bias;
  void* result;
  void* workspace;
  Stream stream;
  const void *residual = nullptr, *gate = nullptr;
  int64_t result_pitch = 0;  // If not 0, the elements from one pixel of y to the next.
};

using ConvPlan = FunctorPlan<ConvArgs>;
using ConvPlanner = std::function<PlanOr<ConvPlan>(const ConvProblem&)>;

// Whether computing y is enough quicker channels-last to pay for a copy into that layout.
bool FavoursChannelsLast(const ConvProblem& problem, Device device);

// The family's kernels in this build, on this processor.
const std::vector<KernelRow<ConvPlanner>>& ConvKernels();
// For a problem that keeps its filter: first those that want it packed, and then the same.
const std::vector<KernelRow<ConvPlanner>>& FusedConvKernels();
const std::vector<KernelRow<ConvPlanner>>& PackedConvKernels();

}  // namespace plo::detail
