// Ops that keep the elements in their order.

#include "paddle_lite_ops/operators/common/borrowed_shape.h"
#include "paddle_lite_ops/operators/common/kernel_adapter.h"
#include "paddle_lite_ops/operators/common/shape_rules.h"

namespace plo::detail {
namespace {

void InferReshape(ShapeContext& c) {
  const Shape& x = c.Input("X").shape();
  const auto sizes = c.Attr<std::vector<int64_t>>("shape");
  c.Require(std::ranges::count(sizes, -1) <= 1, "shape", "must have at most one -1");
  // The axes that are copied cancel, so that an unknown or empty batch leaves the rest known.
  Dim have = 1, want = 1, copied = 1;
  Shape shape(sizes.begin(), sizes.end());
  for (size_t i = 0; i < std::max(x.size(), sizes.size()); ++i) {
    const bool copies = i < sizes.size() && sizes[i] == 0;
    c.Require(!copies || i < x.size(), "shape", "may have a 0 only where X, of {}, has an axis", x);
    if (copies) copied *= shape[i] = x[i];
    if (!copies && i < x.size()) have *= x[i];
    if (i < sizes.size() && sizes[i] > 0) want *= sizes[i];
  }
  const auto rest = std::ranges::find(sizes, -1);
  c.Require(rest == sizes.end() ? have == want || copied == 0 : have % want == 0, "shape",
            "must hold as many elements as X, of {}", x);
  if (rest != sizes.end()) shape[rest - sizes.begin()] = have / want;
  c.SetOutput("Out", shape, c.Input("X").dtype());
}

void DeclareReshape(OpMaker& op) {
  op.AddComment("The same elements, in row-major order, under another shape.");
  op.AddInput("X", "Any tensor.");
  op.AddOutput("Out", "A copy.");
  op.AddAttr<std::vector<int64_t>>(
        "shape", "The sizes. 0 keeps that of the same axis of X, and one -1 takes the rest.")
      .EqualGreaterThan(-1);
  op.SetInferShape(InferReshape);
  op.AddGradOp().ReadsGrad("Out");
}

void InferReshapeAs(ShapeContext& c) {
  const auto sizes = c.Attr<std::vector<int64_t>>("shape");
  c.Require(std::ranges::count(sizes, -1) <= 1, "shape", "must have at most one -1");
  const auto rest = std::ranges::find(sizes, -1);
  // The sizes that X shares with the factors cancel, as in reshape.
  const Shape& x = c.Input("X").shape();
  Shape left = x, shape;
  Dim want = 1, shared = 1;
  for (Shape factors : BorrowedFactors(c)) {
    if (c.Attr<bool>("zero_keeps") && ProductOf(factors).IsSameAs(0)) {
      c.Require(shape.size() < x.size(), "shape", "may have a 0 only where X, of {}, has an axis",
                x);
      factors = Shape{x[shape.size()]};
    }
    shape.push_back(ProductOf(factors));
    for (const Dim& factor : factors) {
      const auto same =
          std::ranges::find_if(left, [&](auto& size) { return size.IsSameAs(factor); });
      if (same != left.end()) {
        shared *= factor;
        left.erase(same);
      } else if (!factor.IsSameAs(-1)) {
        want *= factor;
      }
    }
  }
  const Dim have = ProductOf(left), divisor = Max(want, 1);
  c.Require(rest == sizes.end() ? have == want || shared == 0 : want > 0 && have % divisor == 0,
            "X", "must have the elements of the shape {}", shape);
  if (rest != sizes.end()) shape[rest - sizes.begin()] = have / divisor;
  c.SetOutput("Out", shape, c.Input("X").dtype());
}

void DeclareReshapeAs(OpMaker& op) {
  op.AddComment(
      "A reshape to sizes that come from other tensors, and so may be unknown until the run.");
  op.AddInput("X", "Any tensor.");
  op.AddOutput("Out", "A copy.");
  op.AddAttr<std::vector<int64_t>>(
        "shape", "The sizes, before their factors. One -1 takes the rest, and 0 means 0.")
      .EqualGreaterThan(-1);
  AddBorrowedSizes(op);
  op.AddAttr<bool>("zero_keeps", "A size that comes to 0 keeps that of the same axis of X instead.")
      .SetDefault(false);
  op.SetInferShape(InferReshapeAs);
  op.AddGradOp().ReadsGrad("Out");
}

void DeclareAssign(OpMaker& op) {
  op.AddComment("X under another name.");
  op.AddInput("X", "Any tensor.").InEitherOrder();
  op.AddOutput("Out", "A copy, in the memory order of X.");
  op.SetInferShape([](ShapeContext& c) { c.SetOutputs("Out", c.Inputs("X")); });
  op.SetGradMaker([](GradContext& g) { g.SetInputGrad("X", g.OutputGrad("Out")); });
}

template <bool kAdds>
void DeclareSqueeze(OpMaker& op) {
  op.AddComment(kAdds ? "X with more axes, of size 1." : "X without some axes of size 1.");
  op.AddInput("X", "Any tensor.");
  op.AddOutput("Out", "A copy.");
  op.AddAttr<std::vector<int64_t>>("axes", kAdds ? "Each in turn is inserted there; -1 appends one."
                                                 : "Those axes; negative ones count from the end.");
  op.SetInferShape([](ShapeContext& c) {
    Shape shape = c.Input("X").shape();
    auto axes = kAdds ? c.Attr<std::vector<int64_t>>("axes") : RequireAxes(c, "axes");
    if (!kAdds) std::ranges::sort(axes, std::greater());
    for (const int64_t axis : axes) {
      const int64_t rank = std::ssize(shape);
      if (kAdds) {
        c.Require(axis >= -rank - 1 && axis <= rank, "axes", "must be from {} to {}", -rank - 1,
                  rank);
        shape.insert(shape.begin() + (axis < 0 ? axis + rank + 1 : axis), 1);
      } else {
        c.Require(shape[axis] == 1, "X", "must have the size 1 on axis {}", axis);
        shape.erase(shape.begin() + axis);
      }
    }
    c.SetOutput("Out", shape, c.Input("X").dtype());
  });
  op.AddGradOp().ReadsGrad("Out");
}

template <void (*kCopy)(const KernelContext&)>
struct SameBytesPlan : KernelPlan {
  explicit SameBytesPlan(const KernelRequest& /*request*/) { OnlyCopies(); }
  void Run(const KernelContext& c) const override { kCopy(c); }
};

REGISTER_OP(reshape, DeclareReshape);
REGISTER_OP(reshape_as, DeclareReshapeAs);
REGISTER_OP(assign, DeclareAssign);
REGISTER_OP(squeeze, DeclareSqueeze<false>);
REGISTER_OP(unsqueeze, DeclareSqueeze<true>);
PLO_REGISTER_KERNEL_TABLE(assign, PortableKernels<SameBytesPlan<CopyXToOut>>());
PLO_REGISTER_KERNEL_TABLE(squeeze, PortableKernels<SameBytesPlan<CopyXToOut>>());
PLO_REGISTER_KERNEL_TABLE(squeeze_grad, PortableKernels<SameBytesPlan<CopyGradientBack>>());
PLO_REGISTER_KERNEL_TABLE(unsqueeze, PortableKernels<SameBytesPlan<CopyXToOut>>());
PLO_REGISTER_KERNEL_TABLE(unsqueeze_grad, PortableKernels<SameBytesPlan<CopyGradientBack>>());
PLO_REGISTER_KERNEL_TABLE(reshape, PortableKernels<SameBytesPlan<CopyXToOut>>());
PLO_REGISTER_KERNEL_TABLE(reshape_grad, PortableKernels<SameBytesPlan<CopyGradientBack>>());
PLO_REGISTER_KERNEL_TABLE(reshape_as, PortableKernels<SameBytesPlan<CopyXToOut>>());
PLO_REGISTER_KERNEL_TABLE(reshape_as_grad, PortableKernels<SameBytesPlan<CopyGradientBack>>());

}  // namespace
}  // namespace plo::detail
