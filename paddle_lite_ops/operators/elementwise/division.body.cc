// Division with a remainder.

#include <cmath>

#include "paddle_lite_ops/operators/elementwise/broadcasting.h"

namespace plo::detail {
namespace {

template <bool kRemainder>
struct WholeDivision {
  static void Declare(OpMaker& op) {
    op.AddComment(Format(
        "{}, element by element. Sizes of 1 are broadcast.\n\nAn integer divisor of 0 gives 0.",
        kRemainder ? "What is left of X after whole multiples of Y, with the sign of Y"
                   : "The quotient of two integer tensors, rounded down"));
    DeclareBinary(op, kRemainder ? Operands::kNumbers : Operands::kIntegers);
    op.AddAttr<bool>("truncate", kRemainder ? "With the sign of X instead, as in C."
                                            : "Round towards zero instead, as in C.")
        .SetDefault(false);
  }

  template <typename W>
  PLO_BODY W operator()(W x, W y) const {
    W rest{};
    if constexpr (std::is_integral_v<W>) {
      if (y == 0) return 0;
      // The lowest integer over -1 would trap.
      if (static_cast<int64_t>(y) == -1)
        return kRemainder ? 0 : static_cast<W>(0 - static_cast<Wrapping<W>>(x));
      rest = static_cast<W>(x % y);
    } else {
      rest = std::fmod(x, y);
    }
    const bool steps_down = !truncates && rest != 0 && (rest > 0) != (y > 0);
    if constexpr (!kRemainder) return static_cast<W>(x / y - (steps_down ? 1 : 0));
    if constexpr (!std::is_integral_v<W>) {
      if (rest == 0 && !truncates) return std::copysign(rest, y);
    }
    return steps_down ? static_cast<W>(rest + y) : rest;
  }

  template <typename T, typename Loops>
  static void Run(const KernelContext& c, Loops on) {
    MapBinary<T>(c, on, WholeDivision{c.Attr<bool>("truncate")}, c.Output("Out").data<T>());
  }

  bool truncates;
};

REGISTER_OP(elementwise_floordiv, WholeDivision<false>::Declare);
REGISTER_OP(elementwise_mod, WholeDivision<true>::Declare);
REGISTER_OP_KERNELS(elementwise_floordiv, WholeDivision<false>::Run, PLO_INTEGERS);
REGISTER_OP_KERNELS(elementwise_mod, WholeDivision<true>::Run, PLO_FLOATS, PLO_INTEGERS);

}  // namespace
}  // namespace plo::detail
