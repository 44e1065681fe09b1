#include "paddle_lite_ops/operators/common/fill_value.h"
#include "paddle_lite_ops/operators/common/scalar_body.h"

namespace plo::detail {
namespace {

void DeclareIncrement(OpMaker& op) {
  op.AddComment("Adds to a counter. A persistable one changes in place.");
  op.AddInput("X", "One element: float32, float64, int32 or int64.");
  op.AddOutput("Out", "Its new value.").AsInPlaceOf("X");
  op.AddAttr<double>("step", "What is added. An integer dtype must hold it exactly.").SetDefault(1);
  op.SetInferShape([](ShapeContext& c) {
    const VarInfo& x = c.Input("X");
    c.RequireDType("X", {DType::kFloat32, DType::kFloat64, DType::kInt32, DType::kInt64});
    c.Require(SameShape(x.shape(), Shape(x.shape().size(), 1)), "X", "must have one element");
    RequireValueFits(c, "step", x.dtype());
    c.SetOutputs("Out", {x});
  });
}

template <typename T, typename Loops>
void AddStep(const KernelContext& c, Loops on) {
  T* counter = c.Output("Out").data<T>();
  const auto step = static_cast<Wrapping<T>>(static_cast<T>(c.Attr<double>("step")));
  on.ForEach(1, Scalar{[=] PLO_BODY(int64_t /*i*/) {
               *counter = static_cast<T>(static_cast<Wrapping<T>>(*counter) + step);
             }});
}

REGISTER_OP(increment, DeclareIncrement);
REGISTER_OP_KERNELS(increment, AddStep, float, double, int32_t, int64_t);

}  // namespace
}  // namespace plo::detail
