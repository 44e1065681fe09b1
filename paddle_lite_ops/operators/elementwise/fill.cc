#include "math/elementwise/fill.h"
#include "paddle_lite_ops/operators/common/borrowed_shape.h"
#include "paddle_lite_ops/operators/common/fill_value.h"
#include "paddle_lite_ops/operators/common/kernel_adapter.h"

namespace plo::detail {
namespace {

void AddValue(OpMaker& op) {
  op.AddAttr<double>("value", "The value of every element. An integer dtype must hold it exactly.")
      .SetDefault(0);
}

void DeclareFillConstant(OpMaker& op) {
  op.AddComment("A tensor of one value. Having no input, it always appends to a program.");
  op.AddOutput("Out", "The tensor.");
  op.AddAttr<std::vector<int64_t>>("shape", "The sizes.").EqualGreaterThan(0);
  AddValue(op);
  op.AddAttr<DType>("dtype", "The dtype.").SetDefault(DType::kFloat32);
  op.SetInferShape([](ShapeContext& c) {
    RequireValueFits(c, "value", c.Attr<DType>("dtype"));
    const auto sizes = c.Attr<std::vector<int64_t>>("shape");
    c.SetOutput("Out", Shape(sizes.begin(), sizes.end()), c.Attr<DType>("dtype"));
  });
}

void DeclareFillAs(OpMaker& op) {
  op.AddComment("A tensor of one value, with sizes that come from other tensors.");
  op.AddOutput("Out", "The tensor.");
  op.AddAttr<std::vector<int64_t>>("shape", "The sizes, before their factors.").EqualGreaterThan(0);
  AddBorrowedSizes(op);
  AddValue(op);
  op.AddAttr<DType>("dtype", "The dtype.").SetDefault(DType::kFloat32);
  op.SetInferShape([](ShapeContext& c) {
    RequireValueFits(c, "value", c.Attr<DType>("dtype"));
    Shape shape;
    for (const Shape& factors : BorrowedFactors(c)) shape.push_back(ProductOf(factors));
    c.SetOutput("Out", shape, c.Attr<DType>("dtype"));
  });
}

void AddLikeSlots(OpMaker& op) {
  op.AddInput("X", "Gives the shape; its values are not read.").AsShapeOnly().InEitherOrder();
  op.AddOutput("Out", "The tensor.");
}

void DeclareFillAnyLike(OpMaker& op) {
  op.AddComment("A tensor of one value, shaped like another.");
  AddLikeSlots(op);
  AddValue(op);
  op.AddAttr<DType>("dtype", "The dtype, if not that of X.").AsOptional();
  op.SetInferShape([](ShapeContext& c) {
    const VarInfo& x = c.Input("X");
    const DType dtype = c.HasAttr("dtype") ? c.Attr<DType>("dtype") : x.dtype();
    RequireValueFits(c, "value", dtype);
    c.SetOutput("Out", x.shape(), dtype, x.order());
  });
}

void DeclareFillZerosLike(OpMaker& op) {
  op.AddComment("Zeros with the shape and dtype of another tensor.");
  AddLikeSlots(op);
  op.SetInferShape([](ShapeContext& c) { c.SetOutputs("Out", c.Inputs("X")); });
}

template <bool kHasValue>
class FillPlan : public KernelPlan {
 public:
  explicit FillPlan(const KernelRequest& request) {
    if constexpr (kHasValue)
      bits_ = BitsOf(request.Attr<double>("value"), request.Output("Out").dtype());
  }

  void Run(const KernelContext& c) const override {
    const OutputTensor out = c.Output("Out");
    Fill(TargetOf(c), SizeOf(out.dtype()), &bits_, out.data(), out.numel());
  }

 private:
  uint64_t bits_ = 0;
};

REGISTER_OP(fill_constant, DeclareFillConstant);
REGISTER_OP(fill_as, DeclareFillAs);
REGISTER_OP(fill_any_like, DeclareFillAnyLike);
REGISTER_OP(fill_zeros_like, DeclareFillZerosLike);
PLO_REGISTER_KERNEL_TABLE(fill_constant, PortableKernels<FillPlan<true>>());
PLO_REGISTER_KERNEL_TABLE(fill_as, PortableKernels<FillPlan<true>>());
PLO_REGISTER_KERNEL_TABLE(fill_any_like, PortableKernels<FillPlan<true>>());
PLO_REGISTER_KERNEL_TABLE(fill_zeros_like, PortableKernels<FillPlan<false>>());

}  // namespace
}  // namespace plo::detail
