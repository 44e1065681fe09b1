#include "paddle_lite_ops/operators/conv/geometry.h"

#include <algorithm>
#include <array>

#include "math/pooling/problem.h"
#include "paddle_lite_ops/operators/common/window_attrs.h"

namespace plo::detail {
namespace {

using List = std::vector<int64_t>;
using math::PaddingAlgorithm;

template <typename Size>
std::vector<math::Window<Size>> WindowsOf(const AttrReader& attrs,
                                          const std::vector<Size>& filter) {
  const PaddingAlgorithm algorithm = ReadPaddingAlgorithm(attrs);
  const List paddings =
      algorithm == PaddingAlgorithm::kExplicit ? attrs.Attr<List>("paddings") : List{0};
  std::vector<math::Window<Size>> windows;
  for (const math::Window<>& window : MakeWindows(
           {{1}, attrs.Attr<List>("strides"), paddings, attrs.Attr<List>("dilations"), algorithm},
           filter.size() - 2)) {
    windows.push_back(window.As<Size>());
    windows.back().ksize = filter[windows.size() + 1];
  }
  return windows;
}

template <typename Size>
bool IsSame(const math::Window<Size>& window) {
  return window.padding_algorithm == PaddingAlgorithm::kSame ||
         window.padding_algorithm == PaddingAlgorithm::kSameLower;
}

// Paddle leaves these lists empty when they are not given.
List ListOr(const ShapeContext& c, const char* name) {
  return c.HasAttr(name) ? c.Attr<List>(name) : List();
}

// The size of spatial axis i, which is axis `axis` of the shapes.
Dim GrownSize(const ShapeContext& c, const math::Window<Dim>& window, size_t i, size_t axis) {
  const Dim& input = c.Input("Input").shape()[axis];
  const List extra = ListOr(c, "output_padding"), sizes = ListOr(c, "output_size");
  const bool padded = std::ranges::any_of(extra, [](int64_t cells) { return cells != 0; });
  PLO_ENFORCE(padded + !sizes.empty() + c.HasInput("Like") <= 1,
              "at most one of output_padding, output_size and Like may be given");
  const int64_t room = IsSame(window) ? window.stride : Max(window.stride, window.dilation);
  const Dim least =
      IsSame(window) ? (input - 1) * window.stride + 1 : TransposedSize(input, window);
  if (c.HasInput("Like") || !sizes.empty()) {
    Dim size = sizes.empty() ? c.Input("Like").shape()[axis] : Dim(sizes[i]);
    c.Require(size >= least && size < least + room, sizes.empty() ? "Like" : "output_size",
              "must have a size from {} to {} for axis {} of Input", least, least + (room - 1),
              axis);
    return size;
  }
  if (IsSame(window)) {
    c.Require(!padded, "output_padding", "must be 0 under SAME, which gives size * stride");
    return input * window.stride;
  }
  c.Require(!padded || extra[i] < room, "output_padding",
            "must be below the larger of stride and dilation, which is {} on axis {}", room, axis);
  Dim size = least + (padded ? extra[i] : 0);
  c.Require(size > 0, "paddings", "must leave an output, but axis {} would have size {}", axis,
            size);
  return size;
}

Dim ShrunkSize(const ShapeContext& c, const math::Window<Dim>& window, size_t axis) {
  const Dim& input = c.Input("Input").shape()[axis];
  Dim size = math::OutputSize(input, window);
  if ((size > 0).is_false()) {
    c.Require(false, "Input", "must be large enough for the filter: on axis {}, {}", axis,
              DescribeMisfit(input, window));
  }
  return size;
}

// Checks the channels, and returns those of Output.
Dim OutputChannels(const ShapeContext& c, ConvKind kind, const Dim& channels) {
  const Shape& filter = c.Input("Filter").shape();
  const Dim groups = c.HasAttr("groups") ? Dim(c.Attr<int>("groups"))
                                         : Max(kind.transposed ? filter[0] : channels, 1);
  c.Require(channels % groups == 0, "Input", "must have a multiple of groups ({}) channels",
            groups);
  if (kind.transposed) {
    c.Require(filter[0] == channels, "Filter", "must have the {} channels of Input on axis 0",
              channels);
    return filter[1] * (c.HasAttr("groups") ? groups : filter[0]);
  }
  c.Require(filter[1] * groups == channels || (channels == 0 && filter[0] == 0), "Filter",
            "must have the channels of Input over groups, {} / {}, on axis 1", channels, groups);
  c.Require(filter[0] % groups == 0, "Filter", "must have a multiple of groups ({}) on axis 0",
            groups);
  return filter[0];
}

}  // namespace

void InferConv(ShapeContext& c, ConvKind kind) {
  c.RequireDType("Input", Floats::List());
  const size_t first = RequireImages(c, "Input", kind.rank);
  const VarInfo& input = c.Input("Input");
  const Shape& filter = c.Input("Filter").shape();
  c.RequireDType("Filter", {input.dtype()});
  c.RequireDType("Bias", {input.dtype()});
  c.Require(filter.size() == kind.rank + 2, "Filter", "must have {} axes", kind.rank + 2);
  for (size_t i = 2; i < filter.size(); ++i) {
    c.Require(filter[i] > 0, "Filter", "must have spatial sizes of at least 1");
  }
  if (kind.transposed && c.HasInput("Like")) RequireImages(c, "Like", kind.rank);

  Shape shape = input.shape();
  Dim& channels = first == 1 ? shape.back() : shape[1];
  channels = OutputChannels(c, kind, channels);
  if (c.HasInput("Bias")) {
    c.Require(SameShape(c.Input("Bias").shape(), {channels}), "Bias", "must have the shape [{}]",
              channels);
  }
  size_t i = 0;
  for (const math::Window<Dim>& window : WindowsOf(c, filter)) {
    shape[first + i] =
        kind.transposed ? GrownSize(c, window, i, first + i) : ShrunkSize(c, window, first + i);
    ++i;
  }
  if (kind.fused && c.HasInput("Residual")) {
    c.RequireDType("Residual", {input.dtype()});
    c.Require(SameShape(c.Input("Residual").shape(), shape), "Residual",
              "must have the shape of Output, {}", shape);
    c.RequireOrder("Residual", input.order());
  }
  if (kind.fused && c.HasInput("Gate")) {
    Shape gate = input.shape();
    std::fill_n(gate.begin() + static_cast<ptrdiff_t>(first), kind.rank, 1);
    c.RequireDType("Gate", {input.dtype()});
    c.Require(SameShape(c.Input("Gate").shape(), gate), "Gate", "must have the shape {}", gate);
  }
  c.SetOutput("Output", shape, input.dtype(), input.order());
}

ConvProblem MakeConvProblem(const KernelRequest& request, ConvKind kind, const TensorInfo& output) {
  const TensorInfo &input = request.Input("Input"), &filter = request.Input("Filter");
  const List& x = (kind.transposed ? output : input).shape();
  const List& y = (kind.transposed ? input : output).shape();
  const bool named_last = NamesChannelsLast(request, "data_format");
  const size_t first = named_last ? 1 : 2, channel = named_last ? kind.rank + 1 : 1;
  std::array<Axis, 3> axes;
  size_t i = 0;
  for (const math::Window<>& window : WindowsOf(request, filter.shape())) {
    // The output_padding of a transposed convolution may leave room for windows that it lacks.
    const Axis given{x[first + i],
                     y[first + i],
                     window.ksize,
                     window.stride,
                     window.ksize == 1 ? 1 : window.dilation,
                     window.pad_begin};
    axes[3 - kind.rank + i++] = IsSame(window) ? Resolve(given.input, window) : given;
  }
  const int64_t groups =
      request.HasAttr("groups") ? request.Attr<int>("groups") : Max(input.shape()[channel], 1);
  return {.batch = x[0],
          .groups = groups,
          .inputs = x[channel] / groups,
          .outputs = y[channel] / groups,
          .d = axes[0],
          .h = axes[1],
          .w = axes[2],
          .dtype = input.dtype(),
          .channels_last = named_last || input.order() == MemoryOrder::kChannelsLast,
          .filter_channels_last = filter.order() == MemoryOrder::kChannelsLast,
          .flags = request.flags()};
}

}  // namespace plo::detail
