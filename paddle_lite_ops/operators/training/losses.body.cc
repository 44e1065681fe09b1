// Losses, element by element, and the accuracy. Cross-entropy over classes is in reduction/.

#include <cmath>

#include "paddle_lite_ops/operators/common/kernel_adapter.h"
#include "paddle_lite_ops/operators/common/scalar_body.h"

namespace plo::detail {
namespace {

void RequireLikeX(ShapeContext& c, std::initializer_list<const char*> slots) {
  const VarInfo& x = c.Input("X");
  c.RequireDType("X", Floats::List());
  for (const char* slot : slots) {
    if (!c.HasInput(slot)) continue;
    c.RequireDType(slot, {x.dtype()});
    c.Require(SameShape(c.Input(slot).shape(), x.shape()), slot, "must have the shape of X, {}",
              x.shape());
  }
}

void DeclareLogisticLoss(OpMaker& op) {
  op.AddComment("The cross-entropy of each label and the sigmoid of its logit, without overflow.");
  op.AddInput("X", "Floating-point logits.");
  op.AddInput("Label", "From 0 to 1, with the shape and the dtype of X.").WithoutGradient();
  op.AddOutput("Out", "The losses.");
  op.AddAttr<int>("ignore_index", "A label that has no loss.").SetDefault(-100);
  op.AddAttr<bool>("normalize", "Divide by the number of labels that count.").SetDefault(false);
  op.SetInferShape([](ShapeContext& c) {
    RequireLikeX(c, {"Label"});
    c.SetOutputs("Out", c.Inputs("X"));
  });
  op.SetAutocast(Autocast::kFloat32);
  op.AddGradOp().Reads("X").Reads("Label").ReadsGrad("Out");
}

template <typename W>
struct LogisticLoss {
  PLO_BODY W operator()(W x, W label, W share) const {
    const W loss = (x > 0 ? 1 - label : -label) * x + math::Log1p(math::Exp(-std::fabs(x)));
    return label == ignored ? 0 : loss * share;
  }
  // The lesser of the sigmoid and its complement has all its digits.
  PLO_BODY W operator()(W x, W label, W share, W upstream) const {
    const W lesser = 1 / (1 + math::Exp(std::fabs(x)));
    return label == ignored ? 0 : (x > 0 ? 1 - label - lesser : lesser - label) * share * upstream;
  }

  W ignored;
};

// One over the number of labels that count, or 1 if there are none.
template <typename T, typename Loops>
void FindShare(Loops on, int64_t count, const T* labels, Compute<T> ignored, Compute<T>* share) {
  on.SumAcross(
      AxisView{count, 1, 1},
      [=] PLO_BODY(int64_t i, int64_t /*c*/) { return labels[i] != ignored; },
      [=] PLO_BODY(int64_t /*c*/, double sum) {
        *share = static_cast<Compute<T>>(1 / Max(sum, 1.0));
      });
}

// `upstream` is nothing, or the result's gradient.
template <typename T, typename Loops, typename... Upstream>
void MapLogisticLoss(const KernelContext& c, Loops on, T* out, const Upstream*... upstream) {
  using W = Compute<T>;
  const int64_t count = c.Input("X").numel();
  const T* labels = c.Input("Label").data<T>();
  const LogisticLoss<W> loss{static_cast<W>(Narrow<T>(c.Attr<int64_t>("ignore_index")))};
  W* share = on.template Scratch<W>(1);
  FindShare(on, c.Attr<bool>("normalize") ? count : 0, labels, loss.ignored, share);
  on.Map(count, loss, out, c.Input("X").data<T>(), labels,
         Strided{static_cast<const W*>(share), StridedIndex({count}, {0})}, upstream...);
}

template <typename T, typename Loops>
void SigmoidCrossEntropy(const KernelContext& c, Loops on) {
  MapLogisticLoss(c, on, c.Output("Out").data<T>());
}

template <typename T, typename Loops>
void SigmoidCrossEntropyGrad(const KernelContext& c, Loops on) {
  MapLogisticLoss(c, on, c.Output("X@GRAD").data<T>(), c.Input("Out@GRAD").data<T>());
}

void DeclareSmoothL1(OpMaker& op) {
  op.AddComment(
      "For each sample, the sum over d = InsideWeight * (X - Y) of OutsideWeight times: "
      "(sigma * d)^2 / 2 where |d| < 1 / sigma^2, and |d| - 0.5 / sigma^2 elsewhere.");
  op.AddInput("X", "A floating-point tensor with a batch axis.");
  op.AddInput("Y", "The target, of the same shape and dtype.");
  op.AddInput("InsideWeight", "Likewise.").AsDispensable().WithoutGradient();
  op.AddInput("OutsideWeight", "Likewise.").AsDispensable().WithoutGradient();
  op.AddOutput("Out", "[batch, 1].");
  op.AddAttr<double>("sigma", "Sets where the loss turns linear.").GreaterThan(0).SetDefault(1);
  op.SetInferShape([](ShapeContext& c) {
    RequireLikeX(c, {"Y", "InsideWeight", "OutsideWeight"});
    c.Require(!c.Input("X").shape().empty(), "X", "must have a batch axis");
    c.SetOutput("Out", {c.Input("X").shape()[0], 1}, c.Input("X").dtype());
  });
  op.SetAutocast(Autocast::kFloat32);
  op.AddGradOp()
      .Reads("X")
      .Reads("Y")
      .Reads("InsideWeight")
      .Reads("OutsideWeight")
      .ReadsGrad("Out");
}

template <typename T>
struct Distances {
  using W = Compute<T>;

  explicit Distances(const KernelContext& c)
      : x(c.Input("X").data<T>()),
        y(c.Input("Y").data<T>()),
        inside(c.HasInput("InsideWeight") ? c.Input("InsideWeight").data<T>() : nullptr),
        outside(c.HasInput("OutsideWeight") ? c.Input("OutsideWeight").data<T>() : nullptr),
        bend(c.Attr<W>("sigma") * c.Attr<W>("sigma")) {
    const AxisView samples = AxisView::Of(c.Input("X").shape(), 0);
    view = {samples.length, samples.inner, 1};
  }

  static PLO_BODY W WeightAt(const T* weights, int64_t i) {
    return weights == nullptr ? 1 : static_cast<W>(weights[i]);
  }
  PLO_BODY W At(int64_t i) const {
    return (static_cast<W>(x[i]) - static_cast<W>(y[i])) * WeightAt(inside, i);
  }

  PLO_BODY W Loss(int64_t i) const {
    const W size = std::fabs(At(i));
    return (size * bend < 1 ? size * bend * size / 2 : size - 1 / (2 * bend)) *
           WeightAt(outside, i);
  }
  PLO_BODY W Slope(int64_t i) const {
    const W steep = At(i) * bend;
    return (steep > 1 ? 1 : (steep < -1 ? -1 : steep)) * WeightAt(inside, i) * WeightAt(outside, i);
  }

  const T *x, *y, *inside, *outside;
  W bend;
  AxisView view;
};

template <typename T, typename Loops>
void SmoothL1(const KernelContext& c, Loops on) {
  const Distances<T> distances(c);
  const int64_t length = distances.view.length;
  T* out = c.Output("Out").data<T>();
  on.SumAcross(
      AxisView{1, distances.view.outer, length},
      [=] PLO_BODY(int64_t i, int64_t /*sample*/) { return distances.Loss(i); },
      [=] PLO_BODY(int64_t sample, double sum) { out[sample] = Narrow<T>(sum); });
}

template <typename T, typename Loops>
void SmoothL1Grad(const KernelContext& c, Loops on) {
  const Distances<T> distances(c);
  const int64_t length = distances.view.length;
  const T* upstream = c.Input("Out@GRAD").data<T>();
  auto *x_grad = static_cast<T*>(DataOrNull(c, "X@GRAD")),
       *y_grad = static_cast<T*>(DataOrNull(c, "Y@GRAD"));
  on.ForEach(distances.view.size(), Scalar{[=] PLO_BODY(int64_t i) {
               const Compute<T> gradient = distances.Slope(i) * upstream[Quotient(i, length)];
               if (x_grad != nullptr) x_grad[i] = Narrow<T>(gradient);
               if (y_grad != nullptr) y_grad[i] = Narrow<T>(-gradient);
             }});
}

void DeclareAccuracy(OpMaker& op) {
  op.AddComment(
      "The share of the samples whose label is among their guesses; 0 if there are none.");
  op.AddInput("Out", "The values of `top_k`, which are not read.").AsShapeOnly();
  op.AddInput("Indices", "Its positions: int64 [batch, k].");
  op.AddInput("Label", "int64 [batch] or [batch, 1].");
  op.AddOutput("Accuracy", "float32, without axes.");
  op.AddOutput("Correct", "int32: the samples that were guessed.");
  op.AddOutput("Total", "int32: all samples.");
  op.SetInferShape([](ShapeContext& c) {
    const Shape &guesses = c.Input("Indices").shape(), &labels = c.Input("Label").shape();
    c.RequireDType("Out", Floats::List());
    c.RequireDType("Indices", {DType::kInt64});
    c.RequireDType("Label", {DType::kInt64});
    c.Require(guesses.size() == 2, "Indices", "must have two axes");
    c.Require(guesses[0] <= INT32_MAX, "Indices", "must have under 2^31 samples");
    c.Require(SameShape(labels, {guesses[0]}) || SameShape(labels, {guesses[0], 1}), "Label",
              "must have one entry for each of the {} samples", guesses[0]);
    c.SetOutput("Accuracy", {}, DType::kFloat32);
    c.SetOutput("Correct", {}, DType::kInt32);
    c.SetOutput("Total", {}, DType::kInt32);
  });
}

template <typename T, typename Loops>
void Accuracy(const KernelContext& c, Loops on) {
  const int64_t samples = c.Input("Indices").shape()[0], k = c.Input("Indices").shape()[1];
  const auto *guesses = c.Input("Indices").data<int64_t>(),
             *labels = c.Input("Label").data<int64_t>();
  auto* share = c.Output("Accuracy").data<float>();
  auto *correct = c.Output("Correct").data<int32_t>(), *total = c.Output("Total").data<int32_t>();
  const auto is_guessed = [=] PLO_BODY(int64_t i, int64_t /*c*/) {
    bool found = false;
    for (int64_t j = 0; j < k; ++j) found |= guesses[i * k + j] == labels[i];
    return found;
  };
  on.SumAcross(AxisView{samples, 1, 1}, is_guessed, [=] PLO_BODY(int64_t /*c*/, double sum) {
    *share = static_cast<float>(sum / static_cast<double>(Max(samples, 1)));
    *correct = static_cast<int32_t>(sum);
    *total = static_cast<int32_t>(samples);
  });
}

REGISTER_OP(sigmoid_cross_entropy_with_logits, DeclareLogisticLoss);
REGISTER_OP(smooth_l1_loss, DeclareSmoothL1);
REGISTER_OP(accuracy, DeclareAccuracy);
REGISTER_OP_KERNELS(sigmoid_cross_entropy_with_logits, SigmoidCrossEntropy, PLO_FLOATS);
REGISTER_OP_KERNELS(sigmoid_cross_entropy_with_logits_grad, SigmoidCrossEntropyGrad, PLO_FLOATS);
REGISTER_OP_KERNELS(smooth_l1_loss, SmoothL1, PLO_FLOATS);
REGISTER_OP_KERNELS(smooth_l1_loss_grad, SmoothL1Grad, PLO_FLOATS);
REGISTER_OP_KERNELS(accuracy, Accuracy, PLO_FLOATS);

}  // namespace
}  // namespace plo::detail
