#include "math/pooling/unpool.h"
#include "math/pooling/problem.h"
#include "paddle_lite_ops/operators/common/kernel_adapter.h"
#include "paddle_lite_ops/operators/common/window_attrs.h"

namespace plo::detail {
namespace {

// The size of spatial axis i of the output.
Dim UnpooledSize(const ShapeContext& c, size_t rank, size_t first, size_t i) {
  using List = std::vector<int64_t>;
  if (c.HasInput("Like")) return c.Input("Like").shape()[first + i];
  if (c.HasAttr("output_size")) return c.Attr<List>("output_size")[i];
  PLO_ENFORCE(c.HasAttr("ksize"), "ksize is required unless Like or output_size is given");
  const auto windows =
      MakeWindows({c.Attr<List>("ksize"), c.Attr<List>("strides"), c.Attr<List>("paddings")}, rank);
  Dim size = TransposedSize(c.Input("X").shape()[first + i], windows[i].As<Dim>());
  c.Require(size > 0, "paddings", "must leave an output, but axis {} would have size {}", first + i,
            size);
  return size;
}

template <size_t kRank>
void DeclareUnpool(OpMaker& op) {
  op.AddComment(Format(
      "{}-D unpooling: zeros, with each value put at its index.\n\n"
      "Among equal indices the last in row-major order wins, and alone gets the gradient. Index -1 "
      "is skipped. Any other index out of range is never written and raises a ValueError; on a "
      "GPU, at the next call that brings a result to the host.",
      kRank));
  op.AddInput("X",
              Format("[batch, channels, {}], or channels last: see data_format.", AxisNames(kRank)))
      .InEitherOrder();
  op.AddInput("Indices",
              "Shaped like X, int32 or int64: positions within a plane of Out, such as a Mask.")
      .InEitherOrder();
  op.AddInput("Like",
              "Gives the spatial sizes of Out, such as the tensor that was pooled. Its values are "
              "not read.")
      .AsDispensable()
      .AsShapeOnly()
      .InEitherOrder();
  op.AddOutput("Out", "The unpooled tensor, in the memory order of X.");
  AddPerAxisAttr(op, kRank, "ksize",
                 "The pooling's window. Without Like or output_size, Out has size (size - 1) * "
                 "stride - paddings + ksize.")
      .AsOptional();
  AddStrides(op, kRank);
  AddPaddings(op, kRank);
  AddPerAxisAttr(op, kRank, "output_size", "The spatial sizes of Out, unless Like is given.")
      .AsOptional();
  op.AddAttr<std::string>("unpooling_type", "The pooling that is undone.")
      .InEnum({"max"})
      .SetDefault("max");
  AddLayout(op, "data_format", kRank);
  op.SetInferShape([](ShapeContext& c) {
    c.RequireDType("X", Numbers::List());
    c.RequireDType("Indices", {DType::kInt32, DType::kInt64});
    const size_t first = RequireImages(c, "X", kRank);
    if (c.HasInput("Like")) RequireImages(c, "Like", kRank);
    const VarInfo& x = c.Input("X");
    c.Require(SameShape(c.Input("Indices").shape(), x.shape()), "Indices",
              "must have the shape of X, {}", x.shape());
    c.RequireOrder("Indices", x.order());
    Shape shape = x.shape();
    for (size_t i = 0; i < kRank; ++i) shape[first + i] = UnpooledSize(c, kRank, first, i);
    c.SetOutput("Out", shape, x.dtype(), x.order());
  });
  op.AddGradOp().Reads("Indices").ReadsGrad("Out");
}

template <bool kBackward>
class UnpoolPlan : public KernelPlan {
 public:
  explicit UnpoolPlan(const KernelRequest& request) {
    const LaidOut x = LayOut(request.Input("X"), request);
    const bool last = x.layout == math::Layout::kChannelsLast;
    const int64_t outer = last ? x.shape[0] : x.shape[0] * x.shape[1],
                  inner = last ? x.shape.back() : 1;
    const int64_t planes = Max(outer * inner, 1);
    const TensorInfo& result = kBackward ? request.Input("Out@GRAD") : request.Output("Out");
    problem_ = {outer,
                request.Input("X").numel() / planes,
                result.numel() / planes,
                inner,
                SizeOf(request.dtype()),
                SizeOf(request.Input("Indices").dtype())};
    SetWorkspaceSize(PrepareUnpool(request.place().device, problem_, kBackward));
  }

  void Run(const KernelContext& c) const override {
    (kBackward ? UnpoolBackward : Unpool)(
        TargetOf(c), problem_, c.Input(kBackward ? "Out@GRAD" : "X").data(),
        c.Input("Indices").data(), c.Output(kBackward ? "X@GRAD" : "Out").data(), c.workspace());
  }

 private:
  UnpoolProblem problem_{};
};

#define PLO_REGISTER_UNPOOL(type, rank)                                  \
  REGISTER_OP(type, DeclareUnpool<rank>);                                \
  PLO_REGISTER_KERNEL_TABLE(type, PortableKernels<UnpoolPlan<false>>()); \
  PLO_REGISTER_KERNEL_TABLE(type##_grad, PortableKernels<UnpoolPlan<true>>())

PLO_REGISTER_UNPOOL(unpool1d, 1);
PLO_REGISTER_UNPOOL(unpool, 2);
PLO_REGISTER_UNPOOL(unpool3d, 3);

}  // namespace
}  // namespace plo::detail
