#include "paddle_lite_ops/operators/elementwise/broadcasting.h"

namespace plo::detail {
namespace {

void DeclarePower(OpMaker& op) {
  op.AddComment(
      "X to the power of Y, element by element. Sizes of 1 are broadcast.\n\n"
      "X has no gradient where Y is 0, nor Y where X is 0 and Y is not negative. Integers wrap "
      "around, and their "
      "negative powers drop the fraction.");
  DeclareBinary(op, Operands::kNumbers);
  op.AddGradOp().Reads("X").Reads("Y").ReadsGrad("Out");
}

struct Raise {
  template <typename W>
  PLO_BODY W operator()(W x, W y) const {
    if constexpr (std::is_integral_v<W>) {
      Wrapping<W> result = 1, square = x;
      for (Wrapping<W> bits = y; bits != 0; bits >>= 1, square *= square)
        result *= (bits & 1) != 0 ? square : 1;
      const bool vanishes = static_cast<int64_t>(y) < 0 && x != 1 && static_cast<int64_t>(x) != -1;
      return vanishes ? 0 : static_cast<W>(result);
    } else {
      return math::Pow(x, y);
    }
  }
  template <typename W>
  PLO_BODY W operator()(W x, W y, W upstream) const {
    const bool is_flat = is_for_x ? y == 0 : (x == 0) & (y >= 0);
    const W slope = math::Pow(x, is_for_x ? y - 1 : y) * (is_for_x ? y : math::Log(x));
    return (is_flat ? 0 : slope) * upstream;
  }

  bool is_for_x = false;
};

template <typename T, typename Loops>
void Power(const KernelContext& c, Loops on) {
  MapBinary<T>(c, on, Raise(), c.Output("Out").data<T>());
}

template <typename T, typename Loops>
void PowerGrad(const KernelContext& c, Loops on) {
  DifferentiateBinary<T>(c, on, Raise());
}

REGISTER_OP(elementwise_pow, DeclarePower);
REGISTER_OP_KERNELS(elementwise_pow, Power, PLO_FLOATS, PLO_INTEGERS);
REGISTER_OP_KERNELS(elementwise_pow_grad, PowerGrad, PLO_FLOATS);

}  // namespace
}  // namespace plo::detail
