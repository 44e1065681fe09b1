#include "math/window/axis.h"

namespace plo::detail {

using math::PaddingAlgorithm;

Axis Resolve(int64_t input, const math::Window<>& window) {
  PLO_ENFORCE(input > 0, "spatial sizes must be at least 1, got {}", input);
  Axis axis{.input = input,
            .output = math::OutputSize(input, window),
            .ksize = WindowLength(input, window)};
  PLO_ENFORCE(axis.output > 0, "the window must fit the padded input, but {}",
              DescribeMisfit(input, window));
  if (window.global || window.adaptive) {
    PLO_ENFORCE(input <= INT64_MAX / 2 / axis.output,
                "adaptive pooling from {} to {} overflows 64 bits", input, axis.output);
    axis.adaptive = input % axis.output != 0;
    axis.stride = axis.adaptive ? 1 : axis.ksize;
    return axis;
  }
  axis.stride = window.stride;
  axis.dilation = window.ksize == 1 ? 1 : window.dilation;
  if (window.padding_algorithm == PaddingAlgorithm::kExplicit) {
    axis.pad_begin = window.pad_begin;
    axis.pad_end = window.pad_end;
  } else if (window.padding_algorithm != PaddingAlgorithm::kValid) {
    const int64_t total = Max((axis.output - 1) * axis.stride + axis.span() - input, 0);
    axis.pad_begin = (total + (window.padding_algorithm == PaddingAlgorithm::kSame ? 0 : 1)) / 2;
    axis.pad_end = total - axis.pad_begin;
  }
  return axis;
}

}  // namespace plo::detail
