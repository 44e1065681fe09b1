// Ops that pick elements by their position.

#include <algorithm>

#include "paddle_lite_ops/operators/common/kernel_adapter.h"
#include "paddle_lite_ops/operators/common/shape_rules.h"
#include "paddle_lite_ops/operators/copy/views.h"

namespace plo::detail {
namespace {

void DeclareTranspose(OpMaker& op) {
  op.AddComment("Reorders the axes.");
  op.AddInput("X", "Any tensor.").InEitherOrder();
  op.AddOutput("Out", "A row-major copy.");
  op.AddAttr<List>("axis", "For each axis of Out, the axis of X that it is.").EqualGreaterThan(0);
  op.SetInferShape([](ShapeContext& c) {
    const VarInfo& x = c.Input("X");
    Shape shape;
    for (const int64_t axis : RequireAxes(c, "axis")) shape.push_back(x.shape()[axis]);
    c.Require(shape.size() == x.shape().size(), "axis", "must name all {} axes of X",
              x.shape().size());
    c.SetOutput("Out", shape, x.dtype());
  });
  op.SetGradMaker([](GradContext& g) {
    const auto axes = g.Attr<List>("axis");
    List inverse(axes.size());
    for (int64_t i = 0; i < std::ssize(axes); ++i) inverse[axes[i]] = i;
    g.SetInputGrad(
        "X",
        g.Append("transpose", {{"X", {g.OutputGrad("Out")}}}, {{"axis", inverse}}).at("Out")[0]);
  });
}

struct TransposePlan : ViewPlan {
  explicit TransposePlan(const KernelRequest& request) {
    const List given = request.Input("X").strides();
    List strides;
    for (const int64_t axis : request.Attr<List>("axis")) strides.push_back(given[axis]);
    TensorInfo out = request.Output("Out");
    if (out.shape().size() >= 3) {
      const TensorInfo last(out.shape(), out.dtype(), MemoryOrder::kChannelsLast);
      // Then the memory stays as it is.
      if (last != out && IsDense(InMemoryOrder(last.shape(), last.order()),
                                 InMemoryOrder(strides, last.order()), 1)) {
        PutChannelsLast("Out");
        out = last;
      }
    }
    SetView(out, strides, 0);
  }
};

void DeclareContiguous(OpMaker& op) {
  op.AddComment("X in row-major order. Its gradient is that of Out, in whichever order that has.");
  op.AddInput("X", "Any tensor.").InEitherOrder();
  op.AddOutput("Out", "A row-major copy.");
  op.SetInferShape(
      [](ShapeContext& c) { c.SetOutput("Out", c.Input("X").shape(), c.Input("X").dtype()); });
  op.SetGradMaker([](GradContext& g) { g.SetInputGrad("X", g.OutputGrad("Out")); });
}

struct ContiguousPlan : ViewPlan {
  explicit ContiguousPlan(const KernelRequest& request) {
    SetView(request.Output("Out"), request.Input("X").strides(), 0);
  }
};

template <typename Size>
struct Cut {
  Size first, count;
  int64_t step;
};

// One for each axis of the shape.
template <typename Size>
std::vector<Cut<Size>> CutsOf(const AttrReader& attrs, const std::vector<Size>& shape) {
  std::vector<Cut<Size>> cuts;
  cuts.reserve(shape.size());
  for (const Size& size : shape) cuts.push_back({0, size, 1});
  const auto axes = attrs.Attr<List>("axes");
  for (size_t i = 0; i < axes.size(); ++i) {
    // Beyond any size, and far from overflow.
    const auto read = [&](const char* name) {
      return std::clamp(attrs.Attr<List>(name)[i], -2 * kMaxElements, 2 * kMaxElements);
    };
    Cut<Size>& cut = cuts[axes[i] < 0 ? axes[i] + shape.size() : axes[i]];
    const int64_t step = attrs.HasAttr("strides") ? read("strides") : 1, back = step < 0 ? 1 : 0;
    const auto within = [&, size = cut.count](int64_t at) -> Size {
      if (at > kMaxElements) return size - back;
      if (at == 0 && back == 0) return 0;
      return at < 0 ? Max(size + at, -back) : Min(size - back, at);
    };
    const Size first = within(read("starts")), end = within(read("ends"));
    const Size length = back == 0 ? end - first : first - end;
    cut = {first, Max(FloorDiv(length + (std::abs(step) - 1), std::abs(step)), 0), step};
  }
  return cuts;
}

void DeclareStridedSlice(OpMaker& op) {
  op.AddComment("X[start:end:stride] on some axes, by Python's rules.");
  op.AddInput("X", "Any tensor.").InEitherOrder();
  op.AddOutput("Out", "A copy, in the memory order of X.");
  op.AddAttr<List>("axes", "The axes to cut; negative ones count from the end.");
  op.AddAttr<List>("starts", "The first position on each.");
  op.AddAttr<List>("ends", "The position at which each stops, which is left out.");
  op.AddAttr<List>("strides", "The steps, 1 by default; negative ones go backwards.")
      .AsOptional()
      .AddElementChecker([](int64_t step) { PLO_ENFORCE(step != 0, "strides must not hold 0"); });
  op.SetInferShape([](ShapeContext& c) {
    const size_t count = RequireAxes(c, "axes").size();
    for (const char* name : {"starts", "ends", "strides"}) {
      c.Require(!c.HasAttr(name) || c.Attr<List>(name).size() == count, name,
                "must have an entry for each of the {} axes", count);
    }
    const VarInfo& x = c.Input("X");
    Shape shape;
    for (const Cut<Dim>& cut : CutsOf(c, x.shape())) shape.push_back(cut.count);
    c.SetOutput("Out", shape, x.dtype(), x.order());
  });
  op.AddGradOp().ReadsGrad("Out");
}

struct SlicePlan : ViewPlan {
  explicit SlicePlan(const KernelRequest& request) {
    List strides = request.Input("X").strides();
    int64_t start = 0;
    size_t axis = 0;
    for (const Cut<int64_t>& cut : CutsOf(request, request.Input("X").shape())) {
      start += cut.first * strides[axis];
      strides[axis++] *= cut.count > 1 ? cut.step : 1;
    }
    SetView(request.Output("Out"), strides, start);
  }
};

class SliceGradPlan : public KernelPlan {
 public:
  explicit SliceGradPlan(const KernelRequest& request) : padding_(Locate(request)) {}

  void Run(const KernelContext& c) const override {
    const OutputTensor out = c.Output("X@GRAD");
    const uint64_t zero = 0;
    padding_.Pad(TargetOf(c), SizeOf(out.dtype()), &zero, c.Input("Out@GRAD").data(), out.data());
  }

 private:
  static Padding Locate(const KernelRequest& request) {
    const TensorInfo& x = request.Input("X");
    std::vector<Padding::Axis> axes;
    for (const Cut<int64_t>& cut : CutsOf(request, x.shape()))
      axes.push_back({cut.count, x.shape()[axes.size()], cut.first, cut.step});
    return PaddingOf(axes, Border::kConstant, x, request.Input("Out@GRAD"));
  }

  Padding padding_;
};

REGISTER_OP(transpose, DeclareTranspose);
REGISTER_OP(contiguous, DeclareContiguous);
REGISTER_OP(strided_slice, DeclareStridedSlice);
PLO_REGISTER_KERNEL_TABLE(transpose, PortableKernels<TransposePlan>());
PLO_REGISTER_KERNEL_TABLE(contiguous, PortableKernels<ContiguousPlan>());
PLO_REGISTER_KERNEL_TABLE(strided_slice, PortableKernels<SlicePlan>());
PLO_REGISTER_KERNEL_TABLE(strided_slice_grad, PortableKernels<SliceGradPlan>());

}  // namespace
}  // namespace plo::detail
