// Channels to blocks of pixels, and back.

#include "paddle_lite_ops/operators/common/images.h"
#include "paddle_lite_ops/operators/copy/views.h"

namespace plo::detail {
namespace {

constexpr const char* FactorName(bool up) { return up ? "upscale_factor" : "downscale_factor"; }

template <bool kUp>
void DeclareShuffle(OpMaker& op) {
  op.AddComment(kUp ? "Out[c, h * f + i, w * f + j] is X[(c * f + i) * f + j, h, w]."
                    : "The inverse of `pixel_shuffle`.");
  op.AddInput("X", "[batch, channels, height, width], or channels last: see data_format.")
      .InEitherOrder();
  op.AddOutput("Out", "The result, in the memory order of X.");
  op.AddAttr<int>(FactorName(kUp), "f, the side of a block.").SetDefault(1).GreaterThan(0);
  AddLayout(op, "data_format", 2);
  op.SetInferShape([](ShapeContext& c) {
    const bool last = NamesChannelsLast(c, "data_format");
    const auto f = c.Attr<int64_t>(FactorName(kUp));
    Shape sizes = RequireSpatialSizes(c, "X", last, 2, 2), shape = c.Input("X").shape();
    Dim& channels = shape[last ? 3 : 1];
    c.Require(!kUp || channels % (f * f) == 0, "X", "must have a multiple of {} channels", f * f);
    channels = kUp ? channels / (f * f) : channels * (f * f);
    for (Dim& size : sizes) {
      c.Require(kUp || size % f == 0, "X", "must have spatial sizes that {} divides", f);
      size = kUp ? size * f : size / f;
    }
    c.SetOutput("Out", WithSpatialSizes(shape, last, sizes), c.Input("X").dtype(),
                c.Input("X").order());
  });
  op.SetGradMaker([](GradContext& g) {
    const AttributeMap attrs = {{FactorName(!kUp), g.Attr<int64_t>(FactorName(kUp))},
                                {"data_format", g.Attr<std::string>("data_format")}};
    const char* inverse = kUp ? "pixel_unshuffle" : "pixel_shuffle";
    g.SetInputGrad("X", g.Append(inverse, {{"X", {g.OutputGrad("Out")}}}, attrs).at("Out")[0]);
  });
}

template <bool kUp>
struct ShufflePlan : ViewPlan {
  explicit ShufflePlan(const KernelRequest& request) {
    enum Axis : uint8_t { kN, kC, kI, kJ, kH, kW };
    using Order = std::array<Axis, 6>;
    const bool named_last = NamesChannelsLast(request, "data_format");
    const TensorInfo &x = request.Input("X"), &out = request.Output("Out");
    const Planes planes = PlanesOf(kUp ? out : x, kUp ? x : out, named_last).first;
    const List small = SpatialSizes<int64_t>((kUp ? x : out).shape(), named_last);
    const auto f = request.Attr<int64_t>(FactorName(kUp));
    const List sizes = {planes.images, planes.channels, f, f, small[0], small[1]};
    const Order deep = planes.last ? Order{kN, kH, kW, kC, kI, kJ} : Order{kN, kC, kI, kJ, kH, kW};
    const Order wide = planes.last ? Order{kN, kH, kI, kW, kJ, kC} : Order{kN, kC, kH, kI, kW, kJ};
    List pitches(6), shape, strides;
    for (int64_t i = 5, pitch = 1; i >= 0; --i) {
      const Axis axis = (kUp ? deep : wide)[i];
      pitches[axis] = std::exchange(pitch, pitch * sizes[axis]);
    }
    for (const Axis axis : kUp ? wide : deep) {
      shape.push_back(sizes[axis]);
      strides.push_back(pitches[axis]);
    }
    SetView(out, shape, strides, 0);
  }
};

REGISTER_OP(pixel_shuffle, DeclareShuffle<true>);
REGISTER_OP(pixel_unshuffle, DeclareShuffle<false>);
PLO_REGISTER_KERNEL_TABLE(pixel_shuffle, PortableKernels<ShufflePlan<true>>());
PLO_REGISTER_KERNEL_TABLE(pixel_unshuffle, PortableKernels<ShufflePlan<false>>());

}  // namespace
}  // namespace plo::detail
