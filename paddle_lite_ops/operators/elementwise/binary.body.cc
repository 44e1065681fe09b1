#include <cmath>
#include <limits>

#include "paddle_lite_ops/operators/elementwise/broadcasting.h"

namespace plo::detail {
namespace {

enum class Arithmetic : uint8_t { kAdd, kSubtract, kMultiply, kDivide };

template <Arithmetic kArithmetic>
void DeclareArithmetic(OpMaker& op) {
  constexpr bool kDivides = kArithmetic == Arithmetic::kDivide;
  constexpr std::array kResults = {"sum", "difference", "product", "quotient"};
  op.AddComment(Format("The {} of two tensors, element by element. Sizes of 1 are broadcast{}.",
                       kResults[static_cast<int>(kArithmetic)],
                       kDivides ? "" : ", and integers wrap around"));
  DeclareBinary(op, kDivides ? Operands::kFloats : Operands::kNumbers);
  GradOpMaker& gradient = op.AddGradOp();
  if (kArithmetic == Arithmetic::kAdd) gradient.HandsOnGrad("Out");
  if (kArithmetic == Arithmetic::kSubtract) gradient.ReadsGrad("Out");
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
    } else if constexpr (kArithmetic == Arithmetic::kSubtract) {
      return static_cast<W>(a - b);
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

struct Negate {
  template <typename W>
  PLO_BODY W operator()(W value) const {
    return -value;
  }
};

template <Arithmetic kArithmetic>
struct Binary {
  template <typename T, typename Loops>
  static void Forward(const KernelContext& c, Loops on) {
    MapBinary<T>(c, on, Combine<kArithmetic>(), c.Output("Out").data<T>());
  }

  template <typename T, typename Loops>
  static void Backward(const KernelContext& c, Loops on) {
    const InputTensor given = c.Input("Out@GRAD");
    const T* upstream = given.data<T>();
    const Broadcasting shapes(c, given);
    const int64_t count = given.numel();
    if constexpr (kArithmetic == Arithmetic::kAdd || kArithmetic == Arithmetic::kSubtract) {
      for (const char* slot : {"X", "Y"}) {
        if (!c.HasOutput(GradSlot(slot))) continue;
        const OutputTensor gradient = c.Output(GradSlot(slot));
        T* sums = gradient.data<T>();
        Reduce(on, Fold::kSum, shapes.CopiesOf(slot), upstream, sums);
        if constexpr (kArithmetic == Arithmetic::kSubtract) {
          if (*slot == 'Y') on.Map(gradient.numel(), Negate(), sums, static_cast<const T*>(sums));
        }
      }
    } else {
      SumGradients<T>(c, on, shapes, [&](std::string_view slot, T* terms) {
        const char* other = slot == "X" ? "Y" : "X";
        if constexpr (kArithmetic == Arithmetic::kDivide) {
          if (slot == "Y") {
            return on.Map(count, DivisorTerm(), terms, upstream, c.Input("Out").data<T>(),
                          Strided{c.Input("Y").data<T>(), shapes.IndexOf("Y")});
          }
        }
        on.Map(count, Combine<kArithmetic>(), terms, Strided{upstream, StridedIndex({count}, {1})},
               Strided{c.Input(other).data<T>(), shapes.IndexOf(other)});
      });
    }
  }
};

REGISTER_OP(elementwise_add, DeclareArithmetic<Arithmetic::kAdd>);
REGISTER_OP(elementwise_sub, DeclareArithmetic<Arithmetic::kSubtract>);
REGISTER_OP(elementwise_mul, DeclareArithmetic<Arithmetic::kMultiply>);
REGISTER_OP(elementwise_div, DeclareArithmetic<Arithmetic::kDivide>);
REGISTER_OP_KERNELS(elementwise_add, Binary<Arithmetic::kAdd>::Forward, PLO_FLOATS, PLO_INTEGERS);
REGISTER_OP_KERNELS(elementwise_sub, Binary<Arithmetic::kSubtract>::Forward, PLO_FLOATS,
                    PLO_INTEGERS);
REGISTER_OP_KERNELS(elementwise_mul, Binary<Arithmetic::kMultiply>::Forward, PLO_FLOATS,
                    PLO_INTEGERS);
REGISTER_OP_KERNELS(elementwise_div, Binary<Arithmetic::kDivide>::Forward, PLO_FLOATS);
REGISTER_OP_KERNELS(elementwise_add_grad, Binary<Arithmetic::kAdd>::Backward, PLO_FLOATS);
REGISTER_OP_KERNELS(elementwise_sub_grad, Binary<Arithmetic::kSubtract>::Backward, PLO_FLOATS);
REGISTER_OP_KERNELS(elementwise_mul_grad, Binary<Arithmetic::kMultiply>::Backward, PLO_FLOATS);
REGISTER_OP_KERNELS(elementwise_div_grad, Binary<Arithmetic::kDivide>::Backward, PLO_FLOATS);

}  // namespace
}  // namespace plo::detail
