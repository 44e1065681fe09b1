#include "paddle_lite_ops/operators/common/kernel_adapter.h"

namespace plo::detail {
namespace {

void DeclareSum(OpMaker& op) {
  op.AddComment("Adds a list of tensors, element by element. Integers wrap around.");
  op.AddInput("X", "Tensors of one shape and dtype.").AsDuplicable().InEitherOrder();
  op.AddOutput("Out", "Their sum.");
  op.SetInferShape([](ShapeContext& c) {
    const VarInfo first = c.Inputs("X")[0];
    c.RequireDType("X", Numbers::List());
    c.RequireDType("X", {first.dtype()});
    c.RequireOrder("X", first.order());
    Shape shape = first.shape();
    for (const VarInfo& x : c.Inputs("X")) {
      c.Require(SameShape(x.shape(), shape), "X", "must hold tensors of one shape");
      for (size_t i = 0; i < shape.size(); ++i) {
        if (x.shape()[i].known()) shape[i] = x.shape()[i];
      }
    }
    c.SetOutput("Out", shape, first.dtype(), first.order());
  });
  op.SetGradMaker([](GradContext& g) {
    for (size_t i = 0; i < g.Inputs("X").size(); ++i) g.SetInputGrad("X", g.OutputGrad("Out"), i);
  });
}

struct WrappingSum {
  template <typename W>
  PLO_BODY W operator()(W a, W b) const {
    return static_cast<W>(static_cast<Wrapping<W>>(a) + static_cast<Wrapping<W>>(b));
  }
};

// In the inputs' order. Until the last one, sums of 16 bits rest unrounded in scratch memory.
template <typename T, typename Loops>
void Sum(const KernelContext& c, Loops on) {
  const size_t last = c.InputCount("X") - 1;
  const int64_t count = c.Input("X").numel();
  const auto input = [&](size_t i) { return c.Input("X", i).data<T>(); };
  T* out = c.Output("Out").data<T>();
  if (last == 0) return Reduce(on, Fold::kSum, Reduction({count}, {count}), input(0), out);
  if (last == 1) return on.Map(count, WrappingSum(), out, input(0), input(1));
  Compute<T>* sums = nullptr;
  if constexpr (std::is_same_v<T, Compute<T>>) {
    sums = out;
  } else {
    sums = on.template Scratch<Compute<T>>(count);
  }
  const Compute<T>* so_far = sums;
  on.Map(count, WrappingSum(), sums, input(0), input(1));
  for (size_t i = 2; i < last; ++i) on.Map(count, WrappingSum(), sums, so_far, input(i));
  on.Map(count, WrappingSum(), out, so_far, input(last));
}

REGISTER_OP(sum, DeclareSum);
REGISTER_OP_KERNELS(sum, Sum, PLO_FLOATS, PLO_INTEGERS);

}  // namespace
}  // namespace plo::detail
