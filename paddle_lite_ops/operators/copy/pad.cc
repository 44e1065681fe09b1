// `pad`, Paddle's `pad2d`, and padding and cropping by sizes that are unknown until the run.

#include "paddle_lite_ops/operators/common/choice_attr.h"
#include "paddle_lite_ops/operators/common/fill_value.h"
#include "paddle_lite_ops/operators/common/layout_attr.h"
#include "paddle_lite_ops/operators/copy/views.h"

namespace plo::detail {
namespace {

struct AnyAxes {
  static constexpr const char* kType = "pad";

  static ChoiceAttr<Border> Mode() {
    return {"mode", {"constant", "replicate", "reflect", "circular", "symmetric"}};
  }
  static List Paddings(const AttrReader& attrs) { return attrs.Attr<List>("paddings"); }
  static bool IsRowMajor(const AttrReader& attrs) { return attrs.Attr<bool>("row_major"); }
};

struct TwoAxes {
  static constexpr const char* kType = "pad2d";

  static ChoiceAttr<Border> Mode() { return {"mode", {"constant", "edge", "reflect"}}; }
  static List Paddings(const AttrReader& attrs) {
    List paddings(8);
    std::ranges::copy(attrs.Attr<List>("paddings"),
                      paddings.begin() + (NamesChannelsLast(attrs, "data_format") ? 2 : 4));
    return paddings;
  }
  static bool IsRowMajor(const AttrReader& /*attrs*/) { return false; }
};

struct ByCells {
  static ChoiceAttr<Border> Mode() { return AnyAxes::Mode(); }
  static Shape Paddings(const ShapeContext& c) { return c.Input("Cells").shape(); }
  static List Paddings(const KernelRequest& request) { return request.Input("Cells").shape(); }
  static bool IsRowMajor(const AttrReader& /*attrs*/) { return false; }
};

template <typename Kind>
void InferPad(ShapeContext& c) {
  const VarInfo& x = c.Input("X");
  const auto paddings = Kind::Paddings(c);
  Shape shape = x.shape();
  c.Require(paddings.size() == 2 * shape.size(),
            std::is_same_v<Kind, ByCells> ? "Cells" : "paddings",
            "must have 2 entries for each of the {} axes of X", shape.size());
  RequireValueFits(c, "pad_value", x.dtype());
  for (size_t i = 0; i < shape.size(); ++i) {
    const Dim cells = Dim(paddings[2 * i]) + paddings[2 * i + 1];
    c.Require(cells == 0 || Kind::Mode().Read(c) == Border::kConstant || shape[i] > 0, "X",
              "must have something to repeat on axis {}", i);
    shape[i] += cells;
  }
  c.SetOutput("Out", shape, x.dtype(), Kind::IsRowMajor(c) ? MemoryOrder::kRowMajor : x.order());
}

template <typename Kind>
AttrMaker<List> DeclarePadding(OpMaker& op, const char* input, const char* paddings) {
  op.AddInput("X", input).InEitherOrder();
  op.AddOutput("Out", "The result, in the memory order of X.");
  op.AddGradOp().ReadsGrad("Out").SetGradMaker([](GradContext& g) {
    AttributeMap attrs = g.Attrs();
    attrs.erase("pad_value");
    g.SetInputGrad("Out@GRAD",
                   g.Append(Kind::kType, {{"X", {g.OutputGrad("X@GRAD")}}}, attrs).at("Out")[0]);
  });
  return op.AddAttr<List>("paddings", paddings).EqualGreaterThan(0).EqualLessThan(kMaxElements);
}

void AddPadValue(OpMaker& op) {
  op.AddAttr<double>("pad_value", "The constant. An integer dtype must hold it exactly.")
      .SetDefault(0);
}

void DeclarePad(OpMaker& op) {
  op.AddComment("Adds cells before and after each axis.");
  DeclarePadding<AnyAxes>(op, "Any tensor.",
                          "Two for each axis of X: the cells before it, and after it.");
  AnyAxes::Mode().Add(op,
                      "What the cells hold: pad_value, the nearest element, the mirror image about "
                      "that element, the axis over again, or the mirror image about its end.");
  AddPadValue(op);
  op.AddAttr<bool>("row_major", "Out is row-major, whatever the memory order of X.")
      .SetDefault(false);
  op.SetInferShape(InferPad<AnyAxes>);
}

void DeclarePad2d(OpMaker& op) {
  op.AddComment("`pad` for the height and the width of images.");
  DeclarePadding<TwoAxes>(op,
                          "[batch, channels, height, width], or channels last: see data_format.",
                          "The cells at the top, the bottom, the left and the right.")
      .HasLength({4});
  TwoAxes::Mode().Add(op, "As for `pad`, where edge is called replicate.");
  AddPadValue(op);
  AddLayout(op, "data_format", 2);
  op.SetInferShape([](ShapeContext& c) {
    c.Require(c.Input("X").shape().size() == 4, "X", "must have 4 axes");
    InferPad<TwoAxes>(c);
  });
}

void AddCellSlots(OpMaker& op) {
  op.AddInput("X", "Any tensor.").InEitherOrder();
  op.AddInput(
        "Cells",
        "Has two sizes for each axis of X: the cells at its start, and at its end. Its values "
        "are not read; see `sized`.")
      .AsShapeOnly()
      .InEitherOrder();
  op.AddOutput("Out", "The result, in the memory order of X.");
}

void DeclarePadBy(OpMaker& op) {
  op.AddComment("`pad`, by the sizes of another tensor.");
  AddCellSlots(op);
  ByCells::Mode().Add(op, "As for `pad`.");
  AddPadValue(op);
  op.SetInferShape(InferPad<ByCells>);
  op.AddGradOp().ReadsGrad("Out");
}

void DeclareCropBy(OpMaker& op) {
  op.AddComment("Takes cells off both ends of each axis, by the sizes of another tensor.");
  AddCellSlots(op);
  op.SetInferShape([](ShapeContext& c) {
    const VarInfo& x = c.Input("X");
    const Shape& cells = c.Input("Cells").shape();
    Shape shape = x.shape();
    c.Require(cells.size() == 2 * shape.size(), "Cells",
              "must have 2 entries for each of the {} axes of X", shape.size());
    for (size_t i = 0; i < shape.size(); ++i) {
      shape[i] -= cells[2 * i] + cells[2 * i + 1];
      c.Require(shape[i] >= 0, "Cells", "must not take more than X has, {}", x.shape());
    }
    c.SetOutput("Out", shape, x.dtype(), x.order());
  });
  op.SetGradMaker([](GradContext& g) {
    const VarMap inputs = {{"X", {g.OutputGrad("Out")}}, {"Cells", {g.Input("Cells")}}};
    g.SetInputGrad("X", g.Append("pad_by", inputs).at("Out")[0]);
  });
}

struct CropPlan : ViewPlan {
  explicit CropPlan(const KernelRequest& request) {
    const List strides = request.Input("X").strides();
    int64_t start = 0;
    for (size_t i = 0; i < strides.size(); ++i)
      start += request.Input("Cells").shape()[2 * i] * strides[i];
    SetView(request.Output("Out"), strides, start);
  }
};

template <typename Kind, bool kGradient>
class PadPlan : public KernelPlan {
 public:
  explicit PadPlan(const KernelRequest& request)
      : padding_(Locate(request)),
        constant_(BitsOf(request.Attr<double>("pad_value"), request.dtype())) {
    const TensorInfo& x = request.Input("X");
    if (!kGradient && request.Output("Out") == x) OnlyCopies();
    if (!Kind::IsRowMajor(request) || x.order() == MemoryOrder::kRowMajor) return;
    const int64_t channels = x.shape()[1];
    turns_ = !kGradient && request.Output("Out").shape()[1] == channels &&
             padding_.CanTurn(request.place().device, SizeOf(x.dtype()), channels);
    turns_ ? AlignInputs() : PutChannelsLast(kGradient ? "Out@GRAD" : "Out");
  }

  void Run(const KernelContext& c) const override {
    const DType dtype = c.Input("X").dtype();
    if constexpr (kGradient) {
      padding_.SumCopies(TargetOf(c), dtype, c.Input("Out@GRAD").data(), c.Output("X@GRAD").data());
    } else if (turns_) {
      padding_.PadTurning(TargetOf(c), SizeOf(dtype), c.Output("Out").shape()[0], &constant_,
                          c.Input("X").data(), c.Output("Out").data());
    } else {
      padding_.Pad(TargetOf(c), SizeOf(dtype), &constant_, c.Input("X").data(),
                   c.Output("Out").data());
    }
  }

 private:
  static Padding Locate(const KernelRequest& request) {
    const TensorInfo& x = request.Input("X");
    const TensorInfo& out = kGradient ? request.Input("Out@GRAD") : request.Output("Out");
    const List paddings = Kind::Paddings(request);
    std::vector<Padding::Axis> axes(x.shape().size());
    for (size_t i = 0; i < axes.size(); ++i)
      axes[i] = {x.shape()[i], out.shape()[i], paddings[2 * i]};
    return PaddingOf(axes, Kind::Mode().Read(request), x, out);
  }

  Padding padding_;
  uint64_t constant_;
  bool turns_ = false;
};

REGISTER_OP(pad, DeclarePad);
REGISTER_OP(pad2d, DeclarePad2d);
REGISTER_OP(pad_by, DeclarePadBy);
REGISTER_OP(crop_by, DeclareCropBy);
PLO_REGISTER_KERNEL_TABLE(pad_by, PortableKernels<PadPlan<ByCells, false>>());
PLO_REGISTER_KERNEL_TABLE(pad_by_grad, PortableKernels<PadPlan<ByCells, true>>());
PLO_REGISTER_KERNEL_TABLE(crop_by, PortableKernels<CropPlan>());
PLO_REGISTER_KERNEL_TABLE(pad, PortableKernels<PadPlan<AnyAxes, false>>());
PLO_REGISTER_KERNEL_TABLE(pad_grad, PortableKernels<PadPlan<AnyAxes, true>>());
PLO_REGISTER_KERNEL_TABLE(pad2d, PortableKernels<PadPlan<TwoAxes, false>>());
PLO_REGISTER_KERNEL_TABLE(pad2d_grad, PortableKernels<PadPlan<TwoAxes, true>>());

}  // namespace
}  // namespace plo::detail
