// Ops that only move elements.

#include "math/copy/concat.h"
#include "math/copy/strided.h"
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
  Shape left = c.Input("X").shape(), shape;
  Dim want = 1, shared = 1;
  for (const Shape& factors : BorrowedFactors(c)) {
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
  op.SetInferShape(InferReshapeAs);
  op.AddGradOp().ReadsGrad("Out");
}

void InferConcat(ShapeContext& c) {
  const VarInfo first = c.Inputs("X")[0];
  c.RequireDType("X", {first.dtype()});
  const size_t axis = RequireAxis(c, "X", first.shape().size());
  Shape shape = first.shape();
  Dim total = 0;
  MemoryOrder order = first.order();
  for (const VarInfo& x : c.Inputs("X")) {
    c.Require(x.shape().size() == shape.size(), "X", "must hold tensors of one rank");
    shape[axis] = x.shape()[axis];
    c.Require(SameShape(x.shape(), shape), "X", "must hold tensors that differ only on axis {}",
              axis);
    for (size_t i = 0; i < shape.size(); ++i)
      shape[i] = x.shape()[i].known() ? x.shape()[i] : shape[i];
    total += shape[axis];
    if (x.order() == MemoryOrder::kChannelsLast) order = x.order();
  }
  shape[axis] = std::move(total);
  c.RequireOrder("X", order);
  c.SetOutput("Out", shape, first.dtype(), order);
}

void DeclareConcat(OpMaker& op) {
  op.AddComment("Joins tensors along an axis.");
  op.AddInput("X", "Tensors of one dtype, whose shapes differ only on the axis.")
      .AsDuplicable()
      .InEitherOrder();
  op.AddOutput("Out", "The result; channels-last in memory if any of X is.");
  op.AddAttr<int>("axis", "The axis; negative ones count from the end.").SetDefault(0);
  op.SetInferShape(InferConcat);
  op.AddGradOp().ReadsGrad("Out");
}

template <bool kGradient>
class ConcatPlan : public KernelPlan {
 public:
  explicit ConcatPlan(const KernelRequest& request) {
    const TensorInfo& whole = kGradient ? request.Input("Out@GRAD") : request.Output("Out");
    axis_ = AxisOf(request, whole.shape().size());
    view_ = ViewOf(whole, axis_);
    view_.inner *= static_cast<int64_t>(SizeOf(whole.dtype()));
  }

  void Run(const KernelContext& c) const override {
    std::vector<JoinedPart> parts(c.InputCount("X"));
    for (size_t i = 0; i < parts.size(); ++i) {
      const InputTensor part = c.Input("X", i);
      parts[i] = {kGradient ? nullptr : part.data(), part.shape()[axis_] * view_.inner};
    }
    if constexpr (kGradient) {
      const auto* from = static_cast<const std::byte*>(c.Input("Out@GRAD").data());
      for (size_t i = 0; i < parts.size(); from += parts[i++].width) {
        if (!c.HasOutput("X@GRAD", i)) continue;
        CopyStrided(TargetOf(c), 1, {view_.outer, parts[i].width}, {view_.length * view_.inner, 1},
                    from, c.Output("X@GRAD", i).data());
      }
    } else {
      JoinRows(TargetOf(c), view_.outer, parts, c.Output("Out").data());
    }
  }

 private:
  size_t axis_;
  AxisView view_;  // With `inner` in bytes.
};

REGISTER_OP(reshape, DeclareReshape);
REGISTER_OP(reshape_as, DeclareReshapeAs);
REGISTER_OP(concat, DeclareConcat);
PLO_REGISTER_KERNEL_TABLE(reshape, PortableKernels(CopyXToOut));
PLO_REGISTER_KERNEL_TABLE(reshape_grad, PortableKernels(CopyGradientBack));
PLO_REGISTER_KERNEL_TABLE(reshape_as, PortableKernels(CopyXToOut));
PLO_REGISTER_KERNEL_TABLE(reshape_as_grad, PortableKernels(CopyGradientBack));
PLO_REGISTER_KERNEL_TABLE(concat, PortableKernels<ConcatPlan<false>>());
PLO_REGISTER_KERNEL_TABLE(concat_grad, PortableKernels<ConcatPlan<true>>());

}  // namespace
}  // namespace plo::detail
