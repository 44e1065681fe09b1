#include "paddle_lite_ops/operators/sampling/resize_geometry.h"

#include <algorithm>
#include <cmath>

#include "paddle_lite_ops/operators/common/images.h"

namespace plo::detail {
namespace {

template <typename T>
T EntryOf(const std::vector<T>& list, size_t axis) {
  return list[list.size() == 1 ? 0 : axis];
}

// A scale of NaN is not known yet.
Dim Scaled(const Dim& size, double scale, ScaleArithmetic arithmetic) {
  if (std::isnan(scale)) return Dim::Unknown("(a size times an unknown scale)");
  const bool has_few_bits = scale * 256 == std::floor(scale * 256);
  if (arithmetic == ScaleArithmetic::kExact || has_few_bits) return size * scale;
  if (!size.known()) return Dim::Unknown("(a size times a scale, in floating point)");
  if (arithmetic == ScaleArithmetic::kFloat64) return static_cast<double>(size.value()) * scale;
  return static_cast<float>(size.value()) * static_cast<float>(scale);
}

// All axes scaled alike, by the least or the greatest of the ratios that were asked for.
Shape Fitted(const Shape& from, const Shape& asked, Fit fit) {
  Shape sizes;
  for (const Dim& size : from) {
    const auto by = [&](size_t i) { return (2 * asked[i] * size + from[i]) / (2 * from[i]); };
    Dim fitted = by(0);
    for (size_t i = 1; i < from.size(); ++i)
      fitted = fit == Fit::kNotLarger ? Min(fitted, by(i)) : Max(fitted, by(i));
    sizes.push_back(fitted);
  }
  return sizes;
}

// The cells of the input to one of the output.
struct Step {
  double cells() const { return numerator / denominator; }

  double numerator, denominator;
};

std::vector<Step> StepsOf(const KernelRequest& request, const ResizeOptions& o,
                          const std::vector<int64_t>& from, const std::vector<int64_t>& to) {
  std::vector<int64_t> asked = to;
  if (o.fit != Fit::kStretch) {
    asked = request.HasInput("Like")
                ? SpatialSizes<int64_t>(request.Input("Like").shape(), o.channels_last)
                : o.size;
  }
  const bool by_scale = !o.scale.empty() && !o.recomputes_scale && o.filter != Filter::kAdaptive;
  std::vector<Step> steps;
  steps.reserve(from.size());
  for (size_t i = 0; i < from.size(); ++i) {
    steps.push_back(
        by_scale ? Step{1, EntryOf(o.scale, i)}
                 : Step{static_cast<double>(from[i]), static_cast<double>(EntryOf(asked, i))});
  }
  if (o.fit != Fit::kStretch) {
    const auto [finest, coarsest] = std::ranges::minmax(steps, {}, &Step::cells);
    std::ranges::fill(steps, o.fit == Fit::kNotLarger ? coarsest : finest);
  }
  return steps;
}

// Sets where the outputs lie. `roi` points at the axis's start, and its end is `rank` further.
void Locate(AxisRule& rule, Coordinates coordinates, const double* roi, size_t rank) {
  using enum Coordinates;
  const auto in = static_cast<double>(rule.in), out = static_cast<double>(rule.out);
  const bool is_single = rule.out == 1;
  if (coordinates == kAlignCorners || coordinates == kHalfPixelCorners ||
      coordinates == kTfCropAndResize) {
    rule.numerator = is_single ? 0 : in - 1;
    rule.denominator = is_single ? 1 : out - 1;
  }
  if (is_single && (coordinates == kPytorchHalfPixel || coordinates == kPaddleHalfPixel))
    rule.numerator = 0;
  const bool from_first_cell = coordinates == kAsymmetric || coordinates == kAlignCorners ||
                               coordinates == kTfCropAndResize ||
                               (is_single && coordinates == kPytorchHalfPixel);
  rule.centre = from_first_cell ? 0 : 0.5;
  if (coordinates == kTfHalfPixelForNn) rule.shift = rule.denominator / 2;
  if (coordinates == kHalfPixelSymmetric)
    rule.shift = (in * rule.denominator - out * rule.numerator) / 2;
  if (coordinates == kTfCropAndResize) {
    rule.crops = true;
    rule.numerator *= roi[rank] - roi[0];
    rule.shift = (in - 1) * rule.denominator * (is_single ? (roi[0] + roi[rank]) / 2 : roi[0]);
  }
}

AxisRule RuleOf(const ResizeOptions& o, int64_t in, int64_t out, Step step, size_t axis,
                size_t rank) {
  if (in == out && o.keeps_equal_axes) return {.in = in, .out = out};
  AxisRule rule{.in = in, .out = out, .filter = o.filter, .drops = o.drops};
  rule.numerator = step.numerator;
  rule.denominator = step.denominator;
  if (o.filter == Filter::kArea || o.filter == Filter::kAdaptive) return rule;
  Locate(rule, o.coordinates, o.roi.empty() ? nullptr : &o.roi[axis], rank);
  rule.rounding = static_cast<Rounding>(o.rounding);
  if (o.rounding == NearestRounding::kFloorOrCeil)
    rule.rounding = step.cells() > 1 ? Rounding::kCeil : Rounding::kFloor;
  rule.in_float32 = o.in_float32;
  rule.phases = o.phases;
  rule.parameter = o.filter == Filter::kCubic ? o.cubic_a : o.lobes;
  if (o.coordinates == Coordinates::kHalfPixelCorners) step = {rule.numerator, rule.denominator};
  if (o.antialias) rule.width = Max(step.cells(), 1.0);
  const int support = o.filter == Filter::kLanczos ? o.lobes : 1 + (o.filter == Filter::kCubic);
  rule.reach = rule.width * support;
  return rule;
}

}  // namespace

void InferResize(ShapeContext& c, const ResizeOptions& o, size_t least_rank, size_t most_rank) {
  c.RequireDType("X", o.filter == Filter::kNearest ? AllTypes::List() : ResizedTypes::List());
  const Shape from = RequireSpatialSizes(c, "X", o.channels_last, least_rank, most_rank);
  const size_t rank = from.size();
  const auto require_entries = [&](const char* name, size_t count) {
    if (count > 1)
      c.Require(count == rank, name, "must have 1 entry, or {} for the axes of X", rank);
  };
  require_entries("size", o.size.size());
  require_entries("scale", o.scale.size());
  const bool has_size = c.HasInput("Like") || !o.size.empty();
  PLO_ENFORCE(has_size || !o.scale.empty(), "one of Like, a size and a scale is required");
  PLO_ENFORCE(o.fit == Fit::kStretch || o.scale.empty(), "fit takes a size or Like, and no scale");
  PLO_ENFORCE(o.roi.size() == (o.coordinates == Coordinates::kTfCropAndResize ? 2 * rank : 0),
              "roi goes with tf_crop_and_resize, and then has {} entries, got {}", 2 * rank, o.roi);

  Shape to;
  if (c.HasInput("Like")) {
    c.Require(c.Input("Like").shape().size() == rank + 2, "Like", "must have {} axes, as X has",
              rank + 2);
    to = SpatialSizes<Dim>(c.Input("Like").shape(), o.channels_last);
  }
  for (size_t i = to.size(); i < rank; ++i)
    to.push_back(has_size ? EntryOf(o.size, i)
                          : Scaled(from[i], EntryOf(o.scale, i), o.arithmetic));
  if (o.fit != Fit::kStretch) to = Fitted(from, to, o.fit);
  for (size_t i = 0; i < rank; ++i) {
    c.Require(to[i] > 0, "X", "must keep spatial sizes of at least 1, and not become {}", to);
    c.Require(Max(from[i], to[i]) <= kLongestResizedAxis, "X",
              "must have spatial sizes of at most 2^30, before and after, when it becomes {}", to);
    if (!has_size || o.scale.empty() || !from[i].known() || !to[i].known()) continue;
    const double scaled = static_cast<double>(from[i].value()) * EntryOf(o.scale, i);
    c.Require(std::abs(scaled - static_cast<double>(to[i].value()) - 0.25) <= 0.75, "scale",
              "must take the sizes {} to about {}, which are given too", from, to);
  }
  const VarInfo& x = c.Input("X");
  c.SetOutput("Out", WithSpatialSizes(x.shape(), o.channels_last, to), x.dtype(), x.order());
}

ResizeProblem ResizeProblemOf(const KernelRequest& request, const ResizeOptions& o, bool backward) {
  const TensorInfo& x = request.Input("X");
  const TensorInfo& out = backward ? request.Input("Out@GRAD") : request.Output("Out");
  const Planes planes = PlanesOf(x, out, o.channels_last).first;
  ResizeProblem p{.outer = planes.images * (planes.last ? 1 : planes.channels),
                  .inner = planes.last ? planes.channels : 1,
                  .dtype = x.dtype(),
                  .backward = backward,
                  .outside = backward || o.roi.empty() ? 0 : o.outside};
  const auto from = SpatialSizes<int64_t>(x.shape(), o.channels_last);
  const auto to = SpatialSizes<int64_t>(out.shape(), o.channels_last);
  const std::vector<Step> steps = StepsOf(request, o, from, to);
  for (size_t i = 0, rank = from.size(); i < rank; ++i)
    p.axes[3 - rank + i] = RuleOf(o, from[i], to[i], steps[i], i, rank);
  return p;
}

}  // namespace plo::detail
