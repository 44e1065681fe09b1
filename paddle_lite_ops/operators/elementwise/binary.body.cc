#include <cmath>
#include <limits>

#include "paddle_lite_ops/operators/common/kernel_adapter.h"
#include "paddle_lite_ops/operators/common/shape_rules.h"

namespace plo::detail {
namespace {

enum class Arithmetic : uint8_t { kAdd, kMultiply, kDivide };

template <typename Size>
std::vector<Size> Aligned(const AttrReader& attrs, const std::vector<Size>& shape, size_t rank) {
  const auto axis = attrs.Attr<int64_t>("axis");
  return PadRank(shape, rank, axis < 0 || shape.size() == rank ? rank - shape.size() : axis);
}

void InferBinary(ShapeContext& c) {
  const VarInfo x = c.Input("X"), y = c.Input("Y");
  c.RequireDType("Y", {x.dtype()});
  const auto [least, rank] = std::minmax({x.shape().size(), y.shape().size()});
  c.Require(c.Attr<int64_t>("axis") <= static_cast<int64_t>(rank - least), "axis",
            "must be at most the difference of the ranks, {}", rank - least);
  const auto shape = Broadcast(Aligned(c, x.shape(), rank), Aligned(c, y.shape(), rank));
  c.Require(shape.has_value(), "Y", "must match the shape of X, {}, except where either has size 1",
            x.shape());

  // An operand of a lower rank fits either order only if it lies along one axis.
  bool last = false, fits = true;
  for (const VarInfo& operand : {x, y}) {
    const auto is_long = [](const Dim& size) { return !(size == 1).is_true(); };
    const bool whole = operand.shape().size() == rank;
    last = last || (whole && operand.order() == MemoryOrder::kChannelsLast);
    fits = fits && (whole || std::ranges::count_if(operand.shape(), is_long) <= 1);
  }
  const MemoryOrder order = last && fits ? MemoryOrder::kChannelsLast : MemoryOrder::kRowMajor;
  c.RequireOrder("X", x.shape().size() == rank ? order : MemoryOrder::kRowMajor);
  c.RequireOrder("Y", y.shape().size() == rank ? order : MemoryOrder::kRowMajor);
  c.SetOutput("Out", shape.value_or(Shape()), x.dtype(), order);
}

template <Arithmetic kArithmetic>
void DeclareBinary(OpMaker& op) {
  constexpr bool kDivides = kArithmetic == Arithmetic::kDivide;
  op.AddComment(
      Format("The {} of two tensors, element by element. Sizes of 1 are broadcast{}.",
             kDivides ? "quotient" : (kArithmetic == Arithmetic::kAdd ? "sum" : "product"),
             kDivides ? "" : ", and integers wrap around"));
  op.AddInput("X", kDivides ? "A floating-point tensor." : "A tensor of numbers.").InEitherOrder();
  op.AddInput("Y", "Another, of the same dtype.").InEitherOrder();
  op.AddOutput("Out", "The result.");
  op.AddAttr<int>("axis",
                  "The axis at which the operand of lower rank starts. With -1 their last axes go "
                  "together, as in NumPy.")
      .EqualGreaterThan(-1)
      .SetDefault(-1);
  op.SetInferShape([](ShapeContext& c) {
    c.RequireDType("X", kDivides ? Floats::List() : Numbers::List());
    InferBinary(c);
  });
  GradOpMaker& gradient = op.AddGradOp();
  if (kArithmetic == Arithmetic::kAdd) gradient.HandsOnGrad("Out");
  if (kArithmetic == Arithmetic::kMultiply) gradient.Reads("X").Reads("Y").ReadsGrad("Out");
  if (kDivides) gradient.Reads("Y").Reads("Out").ReadsGrad("Out");
}

// Integers wrap.
template <Arithmetic kArithmetic>
struct Combine {
  template <typename W>
  PLO_BODY W operator()(W x, W y) const {
    const auto a = static_cast<Wrapping<W>>(x), b = static_cast<Wrapping<W>>(y);
    if constexpr (kArithmetic == Arithmetic::kDivide) {
      return a / b;
    } else {
      return static_cast<W>(kArithmetic == Arithmetic::kMultiply ? a * b : a + b);
    }
  }
};

struct DivisorTerm {
  // If dividing first leaves the range, multiplying first does so only when the result does.
  template <typename W>
  PLO_BODY W operator()(W upstream, W quotient, W divisor) const {
    const W share = upstream / divisor, size = std::fabs(share);
    const bool fits =
        (size >= std::numeric_limits<W>::min()) & (size <= std::numeric_limits<W>::max());
    return -(fits ? share * quotient : upstream * quotient / divisor);
  }
};

// The shapes as they lie in memory, with one rank.
struct Shapes {
  template <typename Tensor>
  Shapes(const KernelContext& c, const Tensor& out)
      : full(InMemoryOrder(out.shape(), out.order())) {
    for (size_t i = 0; i < 2; ++i)
      operands[i] = InMemoryOrder(Aligned(c, c.Input(kSlots[i]).shape(), full.size()), out.order());
  }

  StridedIndex IndexOf(size_t i) const { return StridedIndex::Broadcast(operands[i], full); }

  static constexpr std::array kSlots = {"X", "Y"}, kGradients = {"X@GRAD", "Y@GRAD"};

  std::vector<int64_t> full;
  std::array<std::vector<int64_t>, 2> operands;
};

template <Arithmetic kArithmetic>
struct Binary {
  template <typename T, typename Loops>
  static void Forward(const KernelContext& c, Loops on) {
    const OutputTensor out = c.Output("Out");
    const Shapes shapes(c, out);
    on.Map(out.numel(), Combine<kArithmetic>(), out.data<T>(),
           Strided{c.Input("X").data<T>(), shapes.IndexOf(0)},
           Strided{c.Input("Y").data<T>(), shapes.IndexOf(1)});
  }

  // An operand's gradient at the result's size.
  template <typename T, typename Loops>
  static void Terms(const KernelContext& c, Loops on, const Shapes& shapes, size_t operand,
                    T* terms) {
    const InputTensor upstream = c.Input("Out@GRAD");
    if constexpr (kArithmetic == Arithmetic::kDivide) {
      if (operand == 1) {
        return on.Map(upstream.numel(), DivisorTerm(), terms, upstream.data<T>(),
                      c.Input("Out").data<T>(), Strided{c.Input("Y").data<T>(), shapes.IndexOf(1)});
      }
    }
    on.Map(upstream.numel(), Combine<kArithmetic>(), terms,
           Strided{upstream.data<T>(), StridedIndex({upstream.numel()}, {1})},
           Strided{c.Input(Shapes::kSlots[1 - operand]).data<T>(), shapes.IndexOf(1 - operand)});
  }

  template <typename T, typename Loops>
  static void Backward(const KernelContext& c, Loops on) {
    const InputTensor upstream = c.Input("Out@GRAD");
    const Shapes shapes(c, upstream);
    T* scratch = nullptr;
    bool has_scratch = false;
    for (size_t i = 0; i < 2; ++i) {
      if (!c.HasOutput(Shapes::kGradients[i])) continue;
      T* gradient = c.Output(Shapes::kGradients[i]).data<T>();
      const Reduction copies(shapes.full, shapes.operands[i]);
      if (kArithmetic == Arithmetic::kAdd) {
        Reduce(on, Fold::kSum, copies, upstream.data<T>(), gradient);
      } else if (copies.terms() == 1) {
        Terms(c, on, shapes, i, gradient);
      } else {
        if (!std::exchange(has_scratch, true)) scratch = on.template Scratch<T>(upstream.numel());
        Terms(c, on, shapes, i, scratch);
        Reduce(on, Fold::kSum, copies, scratch, gradient);
      }
    }
  }
};

REGISTER_OP(elementwise_add, DeclareBinary<Arithmetic::kAdd>);
REGISTER_OP(elementwise_mul, DeclareBinary<Arithmetic::kMultiply>);
REGISTER_OP(elementwise_div, DeclareBinary<Arithmetic::kDivide>);
REGISTER_OP_KERNELS(elementwise_add, Binary<Arithmetic::kAdd>::Forward, PLO_FLOATS, PLO_INTEGERS);
REGISTER_OP_KERNELS(elementwise_mul, Binary<Arithmetic::kMultiply>::Forward, PLO_FLOATS,
                    PLO_INTEGERS);
REGISTER_OP_KERNELS(elementwise_div, Binary<Arithmetic::kDivide>::Forward, PLO_FLOATS);
REGISTER_OP_KERNELS(elementwise_add_grad, Binary<Arithmetic::kAdd>::Backward, PLO_FLOATS);
REGISTER_OP_KERNELS(elementwise_mul_grad, Binary<Arithmetic::kMultiply>::Backward, PLO_FLOATS);
REGISTER_OP_KERNELS(elementwise_div_grad, Binary<Arithmetic::kDivide>::Backward, PLO_FLOATS);

}  // namespace
}  // namespace plo::detail
