// Running sums and products.

#include "math/reduction/reduce.h"
#include "paddle_lite_ops/operators/common/scalar_body.h"
#include "paddle_lite_ops/operators/common/shape_rules.h"

namespace plo::detail {
namespace {

template <bool kMultiplies>
void DeclareScan(OpMaker& op) {
  op.AddComment(
      Format("The running {} along an axis. Floats run in float64, and integers wrap around.",
             kMultiplies ? "product" : "sum"));
  op.AddInput("X", "A tensor of floats, int32 or int64.");
  op.AddOutput("Out", "The result.");
  op.AddAttr<int>("axis", "The axis; negative ones count from the end.").SetDefault(-1);
  op.AddAttr<bool>("exclusive", "Leave each element out of its own result.").SetDefault(false);
  op.AddAttr<bool>("reverse", "Start at the end.").SetDefault(false);
  op.SetInferShape([](ShapeContext& c) {
    c.RequireDType("X", Reducible::List());
    RequireAxis(c, "X", c.Input("X").shape().size());
    c.SetOutputs("Out", c.Inputs("X"));
  });
  if (kMultiplies) return;
  op.SetGradMaker([](GradContext& g) {
    AttributeMap attrs = g.Attrs();
    attrs["reverse"] = !g.Attr<bool>("reverse");
    g.SetInputGrad("X", g.Append("cumsum", {{"X", {g.OutputGrad("Out")}}}, attrs).at("Out")[0]);
  });
}

template <typename T>
struct ScanLine {
  using IsScalar = void;
  using Total = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;

  PLO_BODY void operator()(int64_t line) const {
    const int64_t first = line + Quotient(line, view.inner) * (view.length - 1) * view.inner;
    Total total = multiplies ? 1 : 0;
    for (int64_t i = 0; i < view.length; ++i) {
      const int64_t at = first + (reverse ? view.length - 1 - i : i) * view.inner;
      const auto term = static_cast<Total>(static_cast<Compute<T>>(x[at]));
      const Total next = multiplies ? total * term : total + term;
      if constexpr (std::is_integral_v<T>) {
        out[at] = static_cast<T>(exclusive ? total : next);
      } else {
        out[at] = Narrow<T>(exclusive ? total : next);
      }
      total = next;
    }
  }

  AxisView view;
  bool multiplies, exclusive, reverse;
  const T* x;
  T* out;
};

template <bool kMultiplies>
struct Scan {
  template <typename T, typename Loops>
  static void Run(const KernelContext& c, Loops on) {
    const InputTensor x = c.Input("X");
    const AxisView view = AxisView::Of(x.shape(), AxisOf(c, x.shape().size()));
    on.ForEach(view.outer * view.inner,
               ScanLine<T>{view, kMultiplies, c.Attr<bool>("exclusive"), c.Attr<bool>("reverse"),
                           x.data<T>(), c.Output("Out").data<T>()},
               view.length);
  }
};

REGISTER_OP(cumsum, DeclareScan<false>);
REGISTER_OP(cumprod, DeclareScan<true>);
REGISTER_OP_KERNELS(cumsum, Scan<false>::Run, PLO_FLOATS, int32_t, int64_t);
REGISTER_OP_KERNELS(cumprod, Scan<true>::Run, PLO_FLOATS, int32_t, int64_t);

}  // namespace
}  // namespace plo::detail
