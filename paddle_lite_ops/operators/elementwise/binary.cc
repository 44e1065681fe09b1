#include "math/dispatch/plan.h"
#include "math/elementwise/broadcast.h"
#include "paddle_lite_ops/operators/common/kernel_adapter.h"
#include "paddle_lite_ops/operators/common/shape_rules.h"

namespace plo::detail {
namespace {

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
  GradOpMaker& gradient = op.AddGradOp().ReadsGrad("Out");
  if (kArithmetic == Arithmetic::kMultiply) gradient.Reads("X").Reads("Y");
  if (kDivides) gradient.Reads("Y").Reads("Out");
}

Stretch StretchOf(const KernelRequest& request, const TensorInfo& operand, const TensorInfo& out) {
  return {InMemoryOrder(Aligned(request, operand.shape(), out.shape().size()), out.order()),
          InMemoryOrder(out.shape(), out.order())};
}

template <Arithmetic kArithmetic>
class BinaryPlan : public KernelPlan {
 public:
  explicit BinaryPlan(const KernelRequest& request)
      : x_(StretchOf(request, request.Input("X"), request.Output("Out"))),
        y_(StretchOf(request, request.Input("Y"), request.Output("Out"))) {}

  void Run(const KernelContext& c) const override {
    const OutputTensor out = c.Output("Out");
    Combine(TargetOf(c), kArithmetic, out.dtype(), c.Input("X").data(), x_, c.Input("Y").data(), y_,
            out.data());
  }

 private:
  Stretch x_, y_;
};

template <Arithmetic kArithmetic>
class BinaryGradPlan : public KernelPlan {
 public:
  explicit BinaryGradPlan(const KernelRequest& request)
      : BinaryGradPlan(request, request.Input("Out@GRAD")) {}

  void Run(const KernelContext& c) const override {
    const InputTensor upstream = c.Input("Out@GRAD");
    const DType dtype = upstream.dtype();
    for (size_t i = 0; i < 2; ++i) {
      if (!c.HasOutput(kGradients[i])) continue;
      void* gradient = c.Output(kGradients[i]).data();
      const void* full = upstream.data();
      if (kArithmetic != Arithmetic::kAdd) {
        void* terms = operands_[i].IsIdentity() ? gradient : terms_.In(c.workspace());
        if (kArithmetic == Arithmetic::kDivide && i == 1) {
          DivisorTerms(TargetOf(c), dtype, full, c.Input("Out").data(), c.Input("Y").data(),
                       operands_[1], terms);
        } else {
          Combine(TargetOf(c), kArithmetic, dtype, full, whole_, c.Input(kSlots[1 - i]).data(),
                  operands_[1 - i], terms);
        }
        full = terms;
      }
      if (full != gradient)
        SumCopies(TargetOf(c), dtype, full, operands_[i], gradient, c.workspace());
    }
  }

 private:
  static constexpr std::array kSlots = {"X", "Y"}, kGradients = {"X@GRAD", "Y@GRAD"};

  BinaryGradPlan(const KernelRequest& request, const TensorInfo& out)
      : whole_(StretchOf(request, out, out)),
        operands_{StretchOf(request, request.Input("X"), out),
                  StretchOf(request, request.Input("Y"), out)} {
    bool sums = false;
    for (size_t i = 0; i < 2; ++i) {
      if (kArithmetic != Arithmetic::kDivide && !request.WantsOutput(kGradients[i]))
        SkipInput(kSlots[1 - i]);
      sums = sums || (request.WantsOutput(kGradients[i]) && !operands_[i].IsIdentity());
    }
    WorkspaceLayout layout;
    layout.Add(std::max(operands_[0].SumWorkspace(), operands_[1].SumWorkspace()));
    terms_ = layout.Add(sums && kArithmetic != Arithmetic::kAdd ? out.bytes() : 0);
    SetWorkspaceSize(layout.size());
  }

  Stretch whole_;
  std::array<Stretch, 2> operands_;
  WorkspaceLayout::Part terms_;
};

REGISTER_OP(elementwise_add, DeclareBinary<Arithmetic::kAdd>);
REGISTER_OP(elementwise_mul, DeclareBinary<Arithmetic::kMultiply>);
REGISTER_OP(elementwise_div, DeclareBinary<Arithmetic::kDivide>);
PLO_REGISTER_KERNEL_TABLE(elementwise_div, PortableKernels<BinaryPlan<Arithmetic::kDivide>>());
PLO_REGISTER_KERNEL_TABLE(elementwise_div_grad,
                          PortableKernels<BinaryGradPlan<Arithmetic::kDivide>>());
PLO_REGISTER_KERNEL_TABLE(elementwise_add, PortableKernels<BinaryPlan<Arithmetic::kAdd>>());
PLO_REGISTER_KERNEL_TABLE(elementwise_add_grad,
                          PortableKernels<BinaryGradPlan<Arithmetic::kAdd>>());
PLO_REGISTER_KERNEL_TABLE(elementwise_mul, PortableKernels<BinaryPlan<Arithmetic::kMultiply>>());
PLO_REGISTER_KERNEL_TABLE(elementwise_mul_grad,
                          PortableKernels<BinaryGradPlan<Arithmetic::kMultiply>>());

}  // namespace
}  // namespace plo::detail
