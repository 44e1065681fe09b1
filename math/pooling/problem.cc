#include "math/pooling/problem.h"

#include <cmath>
#include <optional>

namespace plo::detail {
namespace {

std::vector<int64_t> PerAxis(const char* name, const std::vector<int64_t>& values, size_t count,
                             int64_t least) {
  PLO_ENFORCE(values.size() == 1 || values.size() == count, "{} must have 1 or {} entries, got {}",
              name, count, values);
  for (const int64_t value : values) {
    PLO_ENFORCE(value >= least && value <= kMaxWindowAttribute,
                "{} must have entries from {} to {}, got {}", name, least, kMaxWindowAttribute,
                values);
  }
  return values.size() == count ? values : std::vector<int64_t>(count, values[0]);
}

// Two adjacent axes as one, where that changes no position, tap number or divisor.
std::optional<Axis> Merge(const Axis& major, const Axis& minor) {
  if (major.IsAbsent()) return minor;
  if (minor.IsAbsent()) return major;
  const int64_t input = major.input * minor.input;
  if (major.IsUnpooled() && minor.IsUnpooled()) return Axis{.input = input, .output = input};
  if (minor.IsGlobal() && major.IsUnpadded() && major.dilation == 1 &&
      Max(major.ksize, major.stride) <= major.input) {
    return Axis{.input = input,
                .output = major.output,
                .ksize = major.ksize * minor.input,
                .stride = major.stride * minor.input};
  }
  return std::nullopt;
}

void CheckOptions(const math::PoolingOptions& options) {
  const bool max = options.type == PoolingType::kMax;
  if (max && !options.backward ? !Numbers::Contains(options.dtype) : !IsFloating(options.dtype)) {
    throw Error(ErrorKind::kType,
                "dtype must be a floating-point one, or an integer one for max pooling without "
                "backward, got {}",
                options.dtype);
  }
  if (options.mask_dtype) {
    const DType dtype = *options.mask_dtype;
    PLO_ENFORCE(max, "mask_dtype must be unset: only max pooling has a mask");
    PLO_ENFORCE(dtype == DType::kInt32 || dtype == DType::kInt64,
                "mask_dtype must be int32 or int64, got {}", dtype);
  }
  PLO_ENFORCE(options.divisor_override >= 0, "divisor_override must be at least 0, got {}",
              options.divisor_override);
  PLO_ENFORCE(options.norm_type > 0 && std::isfinite(options.norm_type),
              "norm_type must be finite and greater than 0, got {}", options.norm_type);
}

}  // namespace

int PoolingProblem::natural_offset_bytes() const {
  return static_cast<int>(OffsetBytes<int64_t>({d.ksize, h.ksize, w.ksize}, input_plane()));
}

std::vector<math::Window<>> MakeWindows(const math::PoolingGeometry& geometry, size_t rank) {
  if (geometry.global_pooling) return std::vector(rank, math::Window<>{.global = true});
  PLO_ENFORCE(!geometry.ksize.empty(), "ksize is required unless global_pooling is set");
  const auto ksize = PerAxis("ksize", geometry.ksize, rank, 1);
  const auto strides = PerAxis("strides", geometry.strides, rank, 1);
  const auto dilations = PerAxis("dilations", geometry.dilations, rank, 1);
  const size_t sides = geometry.paddings.size() > rank ? 2 : 1;
  const auto paddings = PerAxis("paddings", geometry.paddings, rank * sides, 0);
  std::vector<math::Window<>> windows(rank);
  for (size_t i = 0; i < rank; ++i) {
    windows[i] = {.ksize = ksize[i],
                  .stride = strides[i],
                  .dilation = dilations[i],
                  .pad_begin = paddings[i * sides],
                  .pad_end = paddings[i * sides + sides - 1],
                  .padding_algorithm = geometry.padding_algorithm,
                  .ceil_mode = geometry.ceil_mode,
                  .keep_last_window = geometry.keep_last_window,
                  .adaptive = geometry.adaptive};
  }
  return windows;
}

PoolingProblem MakePoolingProblem(const std::vector<int64_t>& shape,
                                  const math::PoolingGeometry& geometry,
                                  const math::PoolingOptions& options,
                                  std::vector<int64_t>* output_shape) {
  PLO_ENFORCE(shape.size() >= 3 && shape.size() <= 5,
              "the shape must have a batch, channels and 1 to 3 spatial axes, got {}", shape);
  CountElements(shape);
  CheckOptions(options);
  const bool last = options.layout == math::Layout::kChannelsLast;
  const size_t first_spatial = last ? 1 : 2;
  const auto windows = MakeWindows(geometry, shape.size() - 2);

  std::vector<int64_t> pooled = shape;
  std::vector<Axis> axes(windows.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    axes[i] = Resolve(shape[first_spatial + i], windows[i]);
    pooled[first_spatial + i] = axes[i].output;
  }
  CountElements(pooled);
  for (size_t i = axes.size() - 1; i > 0; --i) {
    if (const auto merged = Merge(axes[i - 1], axes[i])) {
      axes[i - 1] = *merged;
      axes.erase(axes.begin() + static_cast<ptrdiff_t>(i));
    }
  }
  axes.insert(axes.begin(), 3 - axes.size(), Axis{});

  const PoolingProblem problem{
      .outer = last ? shape[0] : shape[0] * shape[1],
      .d = axes[0],
      .h = axes[1],
      .w = axes[2],
      .inner = last ? shape.back() : 1,
      .dtype = options.dtype,
      .type = options.type,
      .propagate_nan = options.nan_policy == math::NanPolicy::kPropagate,
      .exclusive = options.exclusive,
      .divisor_override = options.divisor_override,
      .norm_type = options.norm_type,
      .mask_bytes = options.mask_dtype ? static_cast<int>(SizeOf(*options.mask_dtype)) : 0};
  PLO_ENFORCE(problem.mask_bytes != 4 || problem.input_plane() <= kMaxInt32Plane, kPlaneTooLarge,
              problem.input_plane());
  if (output_shape != nullptr) *output_shape = std::move(pooled);
  return problem;
}

}  // namespace plo::detail
