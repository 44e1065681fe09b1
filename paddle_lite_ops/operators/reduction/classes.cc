// Ops along an axis of classes.

#include "math/base/deferred_error.h"
#include "math/reduction/cross_entropy.h"
#include "math/reduction/softmax.h"
#include "paddle_lite_ops/operators/common/kernel_adapter.h"
#include "paddle_lite_ops/operators/common/shape_rules.h"

namespace plo::detail {
namespace {

void AddClassAxis(OpMaker& op) {
  op.AddAttr<int>("axis", "The axis of the classes; negative ones count from the end.")
      .SetDefault(-1);
}

AxisView ClassesOf(const AttrReader& c, const std::vector<int64_t>& shape) {
  return AxisView::Of(shape, AxisOf(c, shape.size()));
}

void InferArgMax(ShapeContext& c) {
  c.RequireDType("X", Numbers::List());
  Shape shape = c.Input("X").shape();
  const bool flatten = c.Attr<bool>("flatten"), keep = c.Attr<bool>("keepdims");
  const size_t axis = flatten ? 0 : RequireAxis(c, "X", shape.size());
  Dim length = 1;
  for (size_t i = flatten ? shape.size() : axis + 1; i-- > axis;) {
    length *= std::exchange(shape[i], 1);
    if (!keep) shape.erase(shape.begin() + static_cast<ptrdiff_t>(i));
  }
  c.Require(length > 0, "X", "must have something to choose from");
  c.Require(c.Attr<DType>("dtype") == DType::kInt64 || length <= INT32_MAX, "dtype",
            "must be int64 for {} positions", length);
  c.SetOutput("Out", shape, c.Attr<DType>("dtype"));
}

void DeclareArgMax(OpMaker& op) {
  op.AddComment(
      "Where the maximum is along an axis. The first of equals wins, and a NaN wins over numbers.");
  op.AddInput("X", "A tensor of numbers.");
  op.AddOutput("Out", "The positions.");
  AddClassAxis(op);
  op.AddAttr<bool>("keepdims", "Keep that axis, with size 1.").SetDefault(false);
  op.AddAttr<bool>("flatten", "Search all of X, in row-major order, instead.").SetDefault(false);
  op.AddAttr<DType>("dtype", "The dtype of Out.")
      .InEnum({DType::kInt32, DType::kInt64})
      .SetDefault(DType::kInt64);
  op.SetInferShape(InferArgMax);
}

class ArgMaxPlan : public KernelPlan {
 public:
  explicit ArgMaxPlan(const KernelRequest& request)
      : reduction_(request.Attr<bool>("flatten") ? AxisView{1, request.Input("X").numel(), 1}
                                                 : ClassesOf(request, request.Input("X").shape())) {
    SetWorkspaceSize(reduction_.WorkspaceSize(request.place().device, request.dtype()));
  }

  void Run(const KernelContext& c) const override {
    const InputTensor x = c.Input("X");
    const OutputTensor out = c.Output("Out");
    ArgMax(TargetOf(c), reduction_, x.dtype(), x.data(), out.dtype(), out.data(), c.workspace());
  }

 private:
  Reduction reduction_;
};

void InferSoftmax(ShapeContext& c) {
  c.RequireDType("X", Floats::List());
  RequireAxis(c, "X", c.Input("X").shape().size());
  c.SetOutputs("Out", c.Inputs("X"));
}

void DeclareSoftmax(OpMaker& op) {
  op.AddComment("exp(X) over its sum along an axis, without overflow.");
  op.AddInput("X", "A floating-point tensor.");
  op.AddOutput("Out", "The probabilities.");
  AddClassAxis(op);
  op.SetInferShape(InferSoftmax);
  op.SetAutocast(Autocast::kFloat32);
  op.AddGradOp().Reads("Out").ReadsGrad("Out");
}

void DeclareLogSoftmax(OpMaker& op) {
  op.AddComment("The log of the softmax, accurate for probabilities near 0 and near 1.");
  op.AddInput("X", "A floating-point tensor.");
  op.AddOutput("Out", "The log-probabilities.");
  AddClassAxis(op);
  op.SetInferShape(InferSoftmax);
  op.SetAutocast(Autocast::kFloat32);
  op.AddGradOp().Reads("X").ReadsGrad("Out");
}

template <bool kLog, bool kGradient>
class SoftmaxPlan : public KernelPlan {
 public:
  explicit SoftmaxPlan(const KernelRequest& request)
      : problem_{ClassesOf(request, request.Input("X").shape()), request.dtype(), kLog, kGradient} {
    SetWorkspaceSize(problem_.WorkspaceSize(request.place().device));
  }

  void Run(const KernelContext& c) const override {
    Softmax(TargetOf(c), problem_,
            {.given = c.Input(kGradient && !kLog ? "Out" : "X").data(),
             .upstream = kGradient ? c.Input("Out@GRAD").data() : nullptr,
             .result = c.Output(kGradient ? "X@GRAD" : "Out").data(),
             .workspace = c.workspace()});
  }

 private:
  SoftmaxProblem problem_;
};

void InferCrossEntropy(ShapeContext& c) {
  c.RequireDType("Logits", Floats::List());
  const VarInfo& logits = c.Input("Logits");
  const size_t axis = RequireAxis(c, "Logits", logits.shape().size());
  c.Require(logits.shape()[axis] > 0, "Logits", "must have at least one class");
  Shape kept = logits.shape(), dropped = kept;
  kept[axis] = 1;
  dropped.erase(dropped.begin() + static_cast<ptrdiff_t>(axis));
  const Shape& label = c.Input("Label").shape();
  if (c.Attr<bool>("soft_label")) {
    c.RequireDType("Label", {logits.dtype()});
    c.Require(SameShape(label, logits.shape()), "Label", "must have the shape of Logits, {}",
              logits.shape());
  } else {
    c.RequireDType("Label", {DType::kInt32, DType::kInt64});
    c.Require(SameShape(label, kept) || SameShape(label, dropped), "Label",
              "must have the shape {} or {}", kept, dropped);
  }
  c.SetOutputs("Softmax", {logits});
  c.SetOutput("Loss", kept, logits.dtype());
}

void DeclareCrossEntropy(OpMaker& op) {
  op.AddComment(
      "Minus the log of the softmax, at each label.\n\n"
      "A label out of range raises a ValueError; on a GPU, at the next call that brings a result "
      "to "
      "the host, and until then it gives a loss of NaN and no gradient.");
  op.AddInput("Logits", "Floating-point scores.");
  op.AddInput(
      "Label",
      "The classes, int32 or int64: shaped like Logits, without the axis or with size 1 there.");
  op.AddOutput("Softmax", "The probabilities.").AsIntermediate().AsDispensable();
  op.AddOutput("Loss", "Shaped like Logits, with size 1 on the axis.");
  AddClassAxis(op);
  op.AddAttr<int64_t>("ignore_index", "A label that gives a loss of 0 and no gradient.")
      .SetDefault(-100);
  op.AddAttr<bool>("soft_label",
                   "Label is instead a weight per class, with the shape and dtype of Logits.")
      .SetDefault(false);
  op.AddAttr<bool>("numeric_stable_mode", "Paddle's switch. The computation is stable either way.")
      .SetDefault(true);
  op.SetInferShape(InferCrossEntropy);
  op.SetAutocast(Autocast::kFloat32);
  op.AddGradOp().Reads("Logits").Reads("Label").ReadsGrad("Loss");
}

template <bool kGradient>
struct CrossEntropyPlan : KernelPlan {
  explicit CrossEntropyPlan(const KernelRequest& request) {
    if (request.place().is_cuda()) DeferredRecord(Deferred::kLabel);
  }

  void Run(const KernelContext& c) const override {
    const InputTensor logits = c.Input("Logits"), label = c.Input("Label");
    CrossEntropyArgs args{logits.data(), label.data()};
    if constexpr (kGradient) {
      args.loss_grad = c.Input("Loss@GRAD").data();
      args.logits_grad = DataOrNull(c, "Logits@GRAD");
      args.label_grad = DataOrNull(c, "Label@GRAD");
    } else {
      args.loss = c.Output("Loss").data();
      args.softmax = DataOrNull(c, "Softmax");
    }
    CrossEntropy(TargetOf(c),
                 {ClassesOf(c, logits.shape()), logits.dtype(), label.dtype(),
                  c.Attr<int64_t>("ignore_index")},
                 args);
  }
};

REGISTER_OP(arg_max, DeclareArgMax);
REGISTER_OP(softmax, DeclareSoftmax);
REGISTER_OP(log_softmax, DeclareLogSoftmax);
REGISTER_OP(softmax_with_cross_entropy, DeclareCrossEntropy);
PLO_REGISTER_KERNEL_TABLE(arg_max, PortableKernels<ArgMaxPlan>());
PLO_REGISTER_KERNEL_TABLE(softmax, PortableKernels<SoftmaxPlan<false, false>>());
PLO_REGISTER_KERNEL_TABLE(softmax_grad, PortableKernels<SoftmaxPlan<false, true>>());
PLO_REGISTER_KERNEL_TABLE(log_softmax, PortableKernels<SoftmaxPlan<true, false>>());
PLO_REGISTER_KERNEL_TABLE(log_softmax_grad, PortableKernels<SoftmaxPlan<true, true>>());
PLO_REGISTER_KERNEL_TABLE(softmax_with_cross_entropy, PortableKernels<CrossEntropyPlan<false>>());
PLO_REGISTER_KERNEL_TABLE(softmax_with_cross_entropy_grad,
                          PortableKernels<CrossEntropyPlan<true>>());

}  // namespace
}  // namespace plo::detail
