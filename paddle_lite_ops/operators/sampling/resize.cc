// `resize`, and Paddle's ops for it.

#include <cmath>

#include "paddle_lite_ops/operators/common/choice_attr.h"
#include "paddle_lite_ops/operators/common/fill_value.h"
#include "paddle_lite_ops/operators/common/finite_attr.h"
#include "paddle_lite_ops/operators/common/kernel_adapter.h"
#include "paddle_lite_ops/operators/common/layout_attr.h"
#include "paddle_lite_ops/operators/sampling/resize_geometry.h"

namespace plo::detail {
namespace {

using Reals = std::vector<double>;

constexpr double kLargestScale = kLongestResizedAxis;

ChoiceAttr<Filter> Mode() {
  return {"mode", {"nearest", "linear", "cubic", "lanczos", "area", "adaptive"}};
}
ChoiceAttr<Coordinates> CoordinatesAttr() {
  return {
      "coordinates",
      {"half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel", "paddle_half_pixel",
       "half_pixel_symmetric", "half_pixel_corners", "tf_half_pixel_for_nn", "tf_crop_and_resize"}};
}
ChoiceAttr<NearestRounding> RoundingAttr() {
  return {"rounding", {"half_up", "half_down", "floor", "ceil", "floor_or_ceil"}};
}
ChoiceAttr<ScaleArithmetic> ArithmeticAttr() {
  return {"scale_arithmetic", {"exact", "float32", "float64"}};
}
ChoiceAttr<Fit> FitAttr() { return {"fit", {"stretch", "not_larger", "not_smaller"}}; }

void AddSlots(OpMaker& op, const char* type) {
  op.AddInput("X", "Floating-point or uint8 images; for nearest, of any dtype.").InEitherOrder();
  op.AddInput("Like",
              "Gives the spatial sizes of Out, before any attribute. Its values are not read.")
      .AsDispensable()
      .AsShapeOnly()
      .InEitherOrder();
  op.AddOutput("Out", "The result, in the dtype and memory order of X.");
  op.AddGradOp().ReadsGrad("Out").SetGradMaker([type](GradContext& g) {
    AttributeMap attrs = g.Attrs();
    attrs.erase("extrapolation_value");
    VarMap inputs = {{"X", {g.OutputGrad("X@GRAD")}}, {"Like", g.Inputs("Like")}};
    if (std::string_view(type) == "resize") inputs["Scales"] = g.Inputs("Scales");
    g.SetInputGrad("Out@GRAD", g.Append(type, inputs, attrs).at("Out")[0]);
  });
}

ResizeOptions ReadResize(const AttrReader& attrs) {
  ResizeOptions options{.filter = Mode().Read(attrs),
                        .coordinates = CoordinatesAttr().Read(attrs),
                        .rounding = RoundingAttr().Read(attrs),
                        .arithmetic = ArithmeticAttr().Read(attrs),
                        .fit = FitAttr().Read(attrs),
                        .channels_last = NamesChannelsLast(attrs, "data_format"),
                        .antialias = attrs.Attr<bool>("antialias"),
                        .drops = attrs.Attr<bool>("exclude_outside"),
                        .in_float32 = attrs.Attr<bool>("float32_coordinates"),
                        .recomputes_scale = attrs.Attr<bool>("recompute_scale"),
                        .keeps_equal_axes = attrs.Attr<bool>("keep_equal_axes"),
                        .cubic_a = attrs.Attr<double>("cubic_a"),
                        .outside = attrs.Attr<double>("extrapolation_value"),
                        .lobes = attrs.Attr<int>("lobes"),
                        .phases = attrs.Attr<int>("phases")};
  if (attrs.HasAttr("size")) options.size = attrs.Attr<std::vector<int64_t>>("size");
  if (attrs.HasAttr("scale")) options.scale = attrs.Attr<Reals>("scale");
  if (attrs.HasAttr("roi")) options.roi = attrs.Attr<Reals>("roi");
  return options;
}

double ScaleOf(int64_t length) { return std::ldexp(static_cast<double>(length), -40); }

ResizeOptions ReadResizeRequest(const KernelRequest& request) {
  ResizeOptions options = ReadResize(request);
  for (size_t i = 0; i < request.InputCount("Scales"); ++i)
    options.scale.push_back(ScaleOf(request.Input("Scales", i).numel()));
  return options;
}

void DeclareResize(OpMaker& op) {
  op.AddComment(
      "Resizes 1 to 3 spatial axes.\n\n"
      "docs/sampling.md gives the rule, and `conventions` the attributes for each other system. "
      "uint8 is computed in float32 and rounded once.");
  AddSlots(op, "resize");
  op.AddInput("Scales",
              "Instead of scale, one for each spatial axis: a list whose length is the scale times "
              "2^40. Its values are not read; see `sized`.")
      .AsDuplicable()
      .AsDispensable()
      .AsShapeOnly();
  op.AddAttr<std::vector<int64_t>>("size", "The spatial sizes of Out, or one for all.")
      .AsOptional()
      .HasLength({1, 2, 3})
      .GreaterThan(0)
      .EqualLessThan(kLongestResizedAxis);
  op.AddAttr<Reals>("scale",
                    "Factors for the spatial sizes, or one for all; the products are rounded down. "
                    "Outputs lie 1 / scale apart, also if Like or size gives the sizes.")
      .AsOptional()
      .HasLength({1, 2, 3})
      .GreaterThan(0)
      .EqualLessThan(kLargestScale);
  Mode().Add(op,
             "The filter. area weighs each cell by the part that an output covers; adaptive is "
             "adaptive average pooling.",
             Filter::kLinear);
  op.AddAttr<bool>("antialias", "Widen a linear, cubic or Lanczos filter where an axis shrinks.")
      .SetDefault(false);
  CoordinatesAttr().Add(op, "Where the outputs lie among the cells.");
  RoundingAttr().Add(op, "For nearest. floor_or_ceil is ceil where an axis shrinks.");
  op.AddAttr<double>("cubic_a", "The cubic's slope one cell away.")
      .SetDefault(-0.75)
      .EqualGreaterThan(-3)
      .EqualLessThan(0);
  op.AddAttr<int>("lobes", "Of the Lanczos filter.").SetDefault(3).GreaterThan(0).EqualLessThan(16);
  op.AddAttr<bool>("exclude_outside", "Taps beyond an edge count for nothing, and not as the edge.")
      .SetDefault(false);
  FitAttr().Add(op,
                "Unless stretch, all axes get one scale, so that Out fits in or covers the size.");
  op.AddAttr<Reals>("roi",
                    "For tf_crop_and_resize: all starts, then all ends, as parts of each axis.")
      .AsOptional()
      .EqualGreaterThan(-1e6)
      .EqualLessThan(1e6);
  op.AddAttr<double>("extrapolation_value", "What an output beyond the image gets under a roi.")
      .SetDefault(0);
  op.AddAttr<bool>("recompute_scale", "The scale gives only the sizes, whose ratio is the step.")
      .SetDefault(false);
  ArithmeticAttr().Add(op,
                       "How a size is multiplied by the scale. exact takes that for the ratio that "
                       "it stands for, so 90 times 0.7 is 63; in float64 it is 62.");
  op.AddAttr<bool>("float32_coordinates", "Round the step, and its multiples, to float32.")
      .SetDefault(false);
  op.AddAttr<int>("phases", "If not 0, positions are rounded to multiples of 1 / phases.")
      .SetDefault(0)
      .EqualGreaterThan(0);
  op.AddAttr<bool>("keep_equal_axes", "Copy an axis whose size stays, whatever the scale.")
      .SetDefault(false);
  AddLayout(op, "data_format");
  op.SetInferShape([](ShapeContext& c) {
    ResizeOptions options = ReadResize(c);
    PLO_ENFORCE(!c.HasInput("Scales") ||
                    (options.scale.empty() && options.size.empty() && !c.HasInput("Like")),
                "Scales takes the place of Like, size and scale");
    for (const VarInfo& lender : c.Inputs("Scales")) {
      c.Require(lender.shape().size() == 1, "Scales", "must hold lists");
      const Dim& length = lender.shape()[0];
      c.Require(length > 0, "Scales", "must not be empty");
      options.scale.push_back(length.known() ? ScaleOf(length.value()) : std::nan(""));
    }
    InferResize(c, options, 1, 3);
    RequireValueFits(c, "extrapolation_value", c.Input("X").dtype());
  });
}

enum class Method : uint8_t { kNearest, kLinear, kBilinear, kTrilinear, kBicubic };

ChoiceAttr<Method> MethodAttr() {
  return {"interp_method", {"nearest", "linear", "bilinear", "trilinear", "bicubic"}};
}

ResizeOptions ReadInterp(const AttrReader& attrs) {
  const Method method = MethodAttr().Read(attrs);
  const bool corners = attrs.Attr<bool>("align_corners");
  const bool is_linear = method != Method::kNearest && method != Method::kBicubic;
  const bool half = method == Method::kBicubic || (is_linear && attrs.Attr<int>("align_mode") == 0);
  ResizeOptions options{
      .filter = method == Method::kNearest ? Filter::kNearest : Filter::kCubic,
      .coordinates = half ? Coordinates::kPaddleHalfPixel : Coordinates::kAsymmetric,
      .rounding = corners ? NearestRounding::kHalfUp : NearestRounding::kFloor,
      .arithmetic = ScaleArithmetic::kFloat32,
      .channels_last = NamesChannelsLast(attrs, "data_layout"),
      .in_float32 = true,
      .recomputes_scale = true};
  if (is_linear) options.filter = Filter::kLinear;
  if (corners) options.coordinates = Coordinates::kAlignCorners;
  return options;
}

void InferInterp(ShapeContext& c) {
  ResizeOptions options = ReadInterp(c);
  const Method method = MethodAttr().Read(c);
  size_t least = method == Method::kBicubic ? 2 : static_cast<size_t>(method), most = least;
  if (method == Method::kNearest) std::tie(least, most) = std::pair(1, 3);
  const size_t axes = c.Input("X").shape().size();
  if (!c.HasInput("Like") && c.Attr<double>("scale") > 0) {
    options.scale = {c.Attr<double>("scale")};
  } else if (!c.HasInput("Like") && axes >= least + 2 && axes <= most + 2) {
    const std::array names = {"out_d", "out_h", "out_w"};
    for (size_t i = 5 - axes; i < 3; ++i) {
      options.size.push_back(c.Attr<int64_t>(names[i]));
      c.Require(options.size.back() > 0, names[i],
                "must be positive, unless Like or scale is given");
    }
  }
  InferResize(c, options, least, most);
}

void DeclareInterp(OpMaker& op, const char* type, Method method) {
  op.AddComment("`resize`, with the attributes and the coordinates of Paddle's op of this name.");
  AddSlots(op, type);
  for (const auto& [name, what] :
       {std::pair("out_d", "depth"), {"out_h", "height"}, {"out_w", "width"}}) {
    op.AddAttr<int64_t>(name, Format("The {} of Out, unless Like or scale is given.", what))
        .SetDefault(0);
  }
  AddFinite(op, "scale", "If positive, it multiplies every spatial size, unless Like is given.", 0)
      .EqualLessThan(kLargestScale);
  MethodAttr().Add(op, "The filter, and the number of spatial axes.", method);
  op.AddAttr<bool>("align_corners", "The first and last outputs lie on the first and last cells.")
      .SetDefault(true);
  op.AddAttr<int>("align_mode",
                  "For the linear methods without align_corners: 0 is half_pixel, 1 asymmetric.")
      .InEnum({0, 1})
      .SetDefault(1);
  AddLayout(op, "data_layout");
  op.SetInferShape(InferInterp);
}

class ResizeKernel : public KernelPlan {
 public:
  ResizeKernel(std::shared_ptr<const ResizePlan> plan, bool backward)
      : plan_(std::move(plan)), backward_(backward) {
    AlignInputs();
    SetWorkspaceSize(plan_->workspace_size);
  }

  void Run(const KernelContext& c) const override {
    plan_->run({c.Input(backward_ ? "Out@GRAD" : "X").data(),
                c.Output(backward_ ? "X@GRAD" : "Out").data(), c.workspace(), c.stream()});
  }

 private:
  std::shared_ptr<const ResizePlan> plan_;
  bool backward_;
};

KernelTable Kernels(const std::function<ResizeOptions(const KernelRequest&)>& read, bool backward) {
  return ImportKernels(
      ResizeKernels(),
      [=](const KernelRequest& request, const ResizePlanner& planner) -> KernelChoice {
        const auto answer = planner(ResizeProblemOf(request, read(request), backward));
        if (!answer.plan()) return Decline("{}", answer.reason());
        return std::make_shared<ResizeKernel>(answer.plan(), backward);
      });
}

#define PLO_REGISTER_RESIZE(type, read, ...)             \
  REGISTER_OP(type, __VA_ARGS__);                        \
  PLO_REGISTER_KERNEL_TABLE(type, Kernels(read, false)); \
  PLO_REGISTER_KERNEL_TABLE(type##_grad, Kernels(read, true))
#define PLO_REGISTER_INTERP(type, method) \
  PLO_REGISTER_RESIZE(type, ReadInterp, [](OpMaker& op) { DeclareInterp(op, #type, method); })

PLO_REGISTER_RESIZE(resize, ReadResizeRequest, DeclareResize);
PLO_REGISTER_INTERP(nearest_interp, Method::kNearest);
PLO_REGISTER_INTERP(linear_interp, Method::kLinear);
PLO_REGISTER_INTERP(bilinear_interp, Method::kBilinear);
PLO_REGISTER_INTERP(trilinear_interp, Method::kTrilinear);
PLO_REGISTER_INTERP(bicubic_interp, Method::kBicubic);

}  // namespace
}  // namespace plo::detail
