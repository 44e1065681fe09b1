// Ops that compare two tensors, or choose between them.

#include "paddle_lite_ops/operators/elementwise/broadcasting.h"

namespace plo::detail {
namespace {

// Bools are bytes to the loops.
uint8_t* BytesOf(const OutputTensor& tensor) { return static_cast<uint8_t*>(tensor.data()); }
const uint8_t* BytesOf(const InputTensor& tensor) {
  return static_cast<const uint8_t*>(tensor.data());
}

// A relation is the outcomes for which it holds.
enum Outcome : uint8_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

struct Holds {
  template <typename W>
  PLO_BODY uint8_t operator()(W x, W y) const {
    return ((x < y ? kLess : (x == y ? kEqual : (x > y ? kGreater : kUnordered))) & outcomes) != 0;
  }

  int outcomes;
};

template <int kOutcomes>
struct Comparison {
  static void Declare(OpMaker& op) {
    const bool differs = (kOutcomes & kUnordered) != 0;
    const char* sign = (kOutcomes & kLess) != 0 ? "<" : ((kOutcomes & kGreater) != 0 ? ">" : "=");
    op.AddComment(
        Format("X {}{} Y, element by element, which is {} for a NaN. Sizes of 1 are broadcast.",
               differs ? "!" : sign, differs || (kOutcomes & kEqual) != 0 ? "=" : "",
               differs ? "true" : "false"));
    DeclareBinary(op, Operands::kCompared);
  }

  template <typename T, typename Loops>
  static void Run(const KernelContext& c, Loops on) {
    MapBinary<T>(c, on, Holds{kOutcomes}, BytesOf(c.Output("Out")));
  }
};

struct Extreme {
  template <typename W>
  PLO_BODY bool TakesX(W x, W y) const {
    return (is_max ? x > y : x < y) | (x != x);  // NOLINT(misc-redundant-expression)
  }
  template <typename W>
  PLO_BODY W operator()(W x, W y) const {
    return TakesX(x, y) ? x : y;
  }
  template <typename W>
  PLO_BODY W operator()(W x, W y, W upstream) const {
    return TakesX(x, y) == is_for_x ? upstream : 0;
  }

  bool is_max, is_for_x = false;
};

template <bool kMax>
struct ExtremeOp {
  static void Declare(OpMaker& op) {
    op.AddComment(
        Format("The {} of X and Y, element by element. Sizes of 1 are broadcast.\n\n"
               "A NaN wins. On a tie Y has the gradient, as in Paddle.",
               kMax ? "larger" : "smaller"));
    DeclareBinary(op, Operands::kNumbers);
    op.AddGradOp().Reads("X").Reads("Y").ReadsGrad("Out");
  }

  template <typename T, typename Loops>
  static void Forward(const KernelContext& c, Loops on) {
    MapBinary<T>(c, on, Extreme{kMax}, c.Output("Out").data<T>());
  }

  template <typename T, typename Loops>
  static void Backward(const KernelContext& c, Loops on) {
    DifferentiateBinary<T>(c, on, Extreme{kMax});
  }
};

void DeclareWhere(OpMaker& op) {
  op.AddComment(
      "X where the condition holds, and Y elsewhere. The three are broadcast as in NumPy.");
  op.AddInput("Condition", "A bool tensor.").InEitherOrder();
  op.AddInput("X", "A tensor of numbers.").InEitherOrder();
  op.AddInput("Y", "Another, of the same dtype.").InEitherOrder();
  op.AddOutput("Out", "The result.");
  op.SetInferShape([](ShapeContext& c) {
    c.RequireDType("Condition", {DType::kBool});
    c.RequireDType("X", Numbers::List());
    c.RequireDType("Y", {c.Input("X").dtype()});
    InferBroadcast(c, {"Condition", "X", "Y"}, -1, c.Input("X").dtype());
  });
  op.AddGradOp().Reads("Condition").ReadsGrad("Out");
}

struct Choose {
  template <typename W>
  PLO_BODY W operator()(uint8_t holds, W x, W y) const {
    return holds != 0 ? x : y;
  }
  template <typename W>
  PLO_BODY W operator()(uint8_t holds, W upstream) const {
    return (holds != 0) == is_for_x ? upstream : 0;
  }

  bool is_for_x = false;
};

template <typename Bool, typename Loops>
void Where(const KernelContext& c, Loops on) {
  const Broadcasting shapes(c, c.Output("Out"), -1);
  Numbers::Visit(c.Input("X").dtype(), [&]<typename T>() {
    on.Map(shapes.count(), Choose(), c.Output("Out").data<T>(),
           Strided{BytesOf(c.Input("Condition")), shapes.IndexOf("Condition")},
           Strided{c.Input("X").data<T>(), shapes.IndexOf("X")},
           Strided{c.Input("Y").data<T>(), shapes.IndexOf("Y")});
  });
}

template <typename Bool, typename Loops>
void WhereGrad(const KernelContext& c, Loops on) {
  const Broadcasting shapes(c, c.Input("Out@GRAD"), -1);
  Floats::Visit(c.Input("X").dtype(), [&]<typename T>() {
    SumGradients<T>(c, on, shapes, [&](std::string_view slot, T* terms) {
      on.Map(shapes.count(), Choose{slot == "X"}, terms,
             Strided{BytesOf(c.Input("Condition")), shapes.IndexOf("Condition")},
             c.Input("Out@GRAD").data<T>());
    });
  });
}

#define PLO_REGISTER_COMPARISON(type, outcomes)       \
  REGISTER_OP(type, Comparison<(outcomes)>::Declare); \
  REGISTER_OP_KERNELS(type, Comparison<(outcomes)>::Run, PLO_FLOATS, PLO_INTEGERS)

PLO_REGISTER_COMPARISON(less_than, kLess);
PLO_REGISTER_COMPARISON(less_equal, kLess | kEqual);
PLO_REGISTER_COMPARISON(greater_than, kGreater);
PLO_REGISTER_COMPARISON(greater_equal, kGreater | kEqual);
PLO_REGISTER_COMPARISON(equal, kEqual);
PLO_REGISTER_COMPARISON(not_equal, kLess | kGreater | kUnordered);

REGISTER_OP(elementwise_max, ExtremeOp<true>::Declare);
REGISTER_OP(elementwise_min, ExtremeOp<false>::Declare);
REGISTER_OP(where, DeclareWhere);
REGISTER_OP_KERNELS(elementwise_max, ExtremeOp<true>::Forward, PLO_FLOATS, PLO_INTEGERS);
REGISTER_OP_KERNELS(elementwise_min, ExtremeOp<false>::Forward, PLO_FLOATS, PLO_INTEGERS);
REGISTER_OP_KERNELS(elementwise_max_grad, ExtremeOp<true>::Backward, PLO_FLOATS);
REGISTER_OP_KERNELS(elementwise_min_grad, ExtremeOp<false>::Backward, PLO_FLOATS);
REGISTER_OP_KERNELS(where, Where, bool);
REGISTER_OP_KERNELS(where_grad, WhereGrad, bool);

}  // namespace
}  // namespace plo::detail
