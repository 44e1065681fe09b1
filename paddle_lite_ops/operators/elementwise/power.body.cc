#include "paddle_lite_ops/operators/elementwise/broadcasting.h"

namespace plo::detail {
namespace {

void DeclarePower(OpMaker& op) {
  op.AddComment(
      "X to the power of Y, element by element. Sizes of 1 are broadcast.\n\n"
      "X has no gradient where Y is 0, nor Y where X is 0 and Y is not negative.");
  DeclareBinary(op, Operands::kFloats);
  op.AddGradOp().Reads("X").Reads("Y").ReadsGrad("Out");
}

struct Raise {
  template <typename W>
  PLO_BODY W operator()(W x, W y) const {
    return math::Pow(x, y);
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
REGISTER_OP_KERNELS(elementwise_pow, Power, PLO_FLOATS);
REGISTER_OP_KERNELS(elementwise_pow_grad, PowerGrad, PLO_FLOATS);

}  // namespace
}  // namespace plo::detail
