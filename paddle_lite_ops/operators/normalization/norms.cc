// Batch, instance, group and layer normalization, and the fused form of the first three.

#include "math/window/output_size.h"
#include "paddle_lite_ops/operators/common/choice_attr.h"
#include "paddle_lite_ops/operators/common/kernel_adapter.h"
#include "paddle_lite_ops/operators/common/layout_attr.h"
#include "paddle_lite_ops/operators/normalization/norm_plans.h"

namespace plo::detail {
namespace {

enum class Norm : uint8_t { kBatch, kInstance, kGroup };

ChoiceAttr<Norm> NormAttr() { return {"norm", {"batch", "instance", "group"}}; }
ChoiceAttr<FusedActivation::Kind> ActivationAttr() {
  return {"activation", {"none", "relu", "leaky_relu", "relu6", "silu", "gelu", "hard_swish"}};
}

constexpr const char* kDtypes = "in float32, or float64 if X is.";

bool FromBatch(const AttrReader& attrs) {
  return !attrs.Attr<bool>("is_test") && !attrs.Attr<bool>("use_global_stats");
}

void AddImages(OpMaker& op) {
  op.AddInput("X", "[batch, channels, ...], or channels last: see data_layout.").InEitherOrder();
}

void AddOptionalAffine(OpMaker& op, const char* each = "channel") {
  op.AddInput("Scale", Format("A factor for each {}, {}", each, kDtypes)).AsDispensable();
  op.AddInput("Bias", "A term for each, likewise.").AsDispensable();
}

void AddUpdates(OpMaker& op) {
  op.AddOutput("MeanOut", "In training, the new running mean.")
      .AsIntermediate()
      .AsDispensable()
      .AsInPlaceOf("Mean");
  op.AddOutput("VarianceOut", "In training, the new running variance.")
      .AsIntermediate()
      .AsDispensable()
      .AsInPlaceOf("Variance");
}

void AddEpsilon(OpMaker& op) {
  op.AddAttr<double>("epsilon", "Is added to the variance.").EqualGreaterThan(0).SetDefault(1e-5);
}

void AddBatchAttrs(OpMaker& op) {
  op.AddAttr<double>(
        "momentum",
        "The share of the running statistics that a step keeps; PyTorch's is 1 minus this.")
      .EqualGreaterThan(0)
      .EqualLessThan(1)
      .SetDefault(0.9);
  AddEpsilon(op);
  op.AddAttr<bool>("is_test", "Use the running statistics, and leave them as they are.")
      .SetDefault(false);
  op.AddAttr<bool>("use_global_stats", "The same, for a layer that is frozen during training.")
      .SetDefault(false);
  AddLayout(op, "data_layout");
}

GradOpMaker& AddStatisticsAndGradient(OpMaker& op) {
  op.AddOutput("Statistics",
               "float64 [groups, 4]. With a row (a, b, c, d), x is normalized to "
               "(x * a - b - c) * d.")
      .AsIntermediate();
  return op.AddGradOp().Reads("X").Reads("Scale").Reads("Statistics").ReadsGrad("Y");
}

void RequireEntries(ShapeContext& c, const Dim& count, std::initializer_list<const char*> slots) {
  for (const char* slot : slots) {
    if (!c.HasInput(slot)) continue;
    c.RequireDType(slot, {WidenedDType(c.Input("X").dtype())});
    c.Require(SameShape(c.Input(slot).shape(), {count}), slot, "must have the shape [{}]", count);
  }
}

// Sets Y unless it is to be pooled, and returns the channels.
Dim InferImages(ShapeContext& c, bool pools = false) {
  c.RequireDType("X", Floats::List());
  if (NamesChannelsLast(c, "data_layout")) c.RequireOrder("X", MemoryOrder::kRowMajor);
  const VarInfo& x = c.Input("X");
  c.Require(x.shape().size() >= 2, "X", "must have a batch axis and a channel axis");
  const Dim channels = x.shape()[ChannelAxis(c, "data_layout", x.shape().size())];
  RequireEntries(c, channels, {"Scale", "Bias"});
  if (!pools) c.SetOutputs("Y", {x});
  return channels;
}

// Sets Statistics too, and returns the groups.
Dim InferNorm(ShapeContext& c, Norm norm, bool pools = false) {
  const Dim channels = InferImages(c, pools), images = c.Input("X").shape()[0];
  Dim groups = norm == Norm::kBatch ? channels : images * channels;
  if (norm == Norm::kGroup) {
    const auto in_image = c.Attr<int64_t>("groups");
    c.Require(channels % in_image == 0, "groups", "must divide the {} channels", channels);
    c.Require(channels > 0, "X", "must have channels");
    groups = images * in_image;
  }
  c.SetOutput("Statistics", {groups, 4}, DType::kFloat64);
  return groups;
}

void InferUpdates(ShapeContext& c, const Dim& channels) {
  RequireEntries(c, channels, {"Mean", "Variance"});
  if (!FromBatch(c)) return;
  c.SetOutputs("MeanOut", c.Inputs("Mean"));
  c.SetOutputs("VarianceOut", c.Inputs("Variance"));
}

Planes PlanesOf(const KernelRequest& request) {
  const TensorInfo& x = request.Input("X");
  const size_t axis = ChannelAxis(request, "data_layout", x.shape().size());
  const bool last = axis != 1 || x.order() == MemoryOrder::kChannelsLast || x.shape().size() == 2;
  int64_t positions = 1;
  for (size_t i = 1; i < x.shape().size(); ++i) positions *= i == axis ? 1 : x.shape()[i];
  return {x.shape()[0], positions, x.shape()[axis], last};
}

NormProblem ProblemOf(const KernelRequest& request, Norm norm) {
  const TensorInfo& x = request.Input("X");
  const Planes planes = PlanesOf(request);
  const int64_t in_group =
      norm == Norm::kGroup ? planes.channels / request.Attr<int64_t>("groups") : 1;
  NormProblem p = norm == Norm::kBatch ? NormProblem::OfBatch(planes, x.dtype())
                                       : NormProblem::OfGroups(planes, in_group, x.dtype());
  p.epsilon = request.Attr<double>("epsilon");
  if (norm != Norm::kBatch) return p;
  p.from_running = !FromBatch(request);
  p.momentum = request.Attr<double>("momentum");
  return p;
}

template <Norm kNorm>
NormProblem ProblemOf(const KernelRequest& request) {
  return ProblemOf(request, kNorm);
}

void DeclareBatchNorm(OpMaker& op) {
  op.AddComment(Format(
      "Normalizes each channel: (X - mean) / sqrt(variance + epsilon) * Scale + Bias.\n\n"
      "In training, the mean and the biased variance are the batch's, and a persistable Mean and "
      "Variance move towards them in place. A constant channel then gives exactly Bias, even with "
      "an epsilon of 0. Scale, Bias, Mean and Variance have one entry per channel, {}",
      kDtypes));
  AddImages(op);
  op.AddInput("Scale", "Multiplies the result.");
  op.AddInput("Bias", "Is added to the result.");
  op.AddInput("Mean", "The running mean.");
  op.AddInput("Variance", "The running variance.");
  op.AddOutput("Y", "The result, in the memory order of X.");
  AddUpdates(op);
  op.AddOutput("SavedMean", "The mean that was used.").AsIntermediate();
  op.AddOutput("SavedVariance", "As in Paddle, 1 / sqrt(variance + epsilon).").AsIntermediate();
  AddBatchAttrs(op);
  op.SetInferShape([](ShapeContext& c) {
    InferUpdates(c, InferImages(c));
    c.SetOutputs("SavedMean", c.Inputs("Mean"));
    c.SetOutputs("SavedVariance", c.Inputs("Mean"));
  });
  op.AddGradOp().Reads("X").Reads("Scale").Reads("SavedMean").Reads("SavedVariance").ReadsGrad("Y");
}

template <Norm kNorm>
void DeclarePerImage(OpMaker& op) {
  op.AddComment(kNorm == Norm::kGroup
                    ? "Normalizes each group of adjacent channels of each image, as `batch_norm` "
                      "does a channel in training."
                    : "Normalizes each channel of each image, as `batch_norm` does a channel in "
                      "training.");
  AddImages(op);
  AddOptionalAffine(op);
  op.AddOutput("Y", "The result, in the memory order of X.");
  if (kNorm == Norm::kGroup) op.AddAttr<int64_t>("groups", "Those of an image.").GreaterThan(0);
  AddEpsilon(op);
  AddLayout(op, "data_layout");
  op.SetInferShape([](ShapeContext& c) { InferNorm(c, kNorm); });
  AddStatisticsAndGradient(op);
}

math::Window<> WindowOf(const AttrReader& attrs) {
  const auto padding = attrs.Attr<int64_t>("pool_padding");
  return {.ksize = attrs.Attr<int64_t>("pool_ksize"),
          .stride = 2,
          .pad_begin = padding,
          .pad_end = padding,
          .ceil_mode = attrs.Attr<bool>("ceil_mode")};
}

size_t HeightAxis(const AttrReader& attrs) {
  return NamesChannelsLast(attrs, "data_layout") ? 1 : 2;
}

void InferPooling(ShapeContext& c) {
  const VarInfo& x = c.Input("X");
  c.Require(x.shape().size() == 4, "X", "must have four axes to be pooled");
  PLO_ENFORCE(!c.HasInput("Residual"), "pool_ksize and Residual do not go together");
  Shape shape = x.shape();
  for (const size_t axis : {HeightAxis(c), HeightAxis(c) + 1}) {
    const Dim size = x.shape()[axis];
    shape[axis] = math::OutputSize(size, WindowOf(c).As<Dim>());
    c.Require(size > 0, "X", "must not have empty planes");
    c.Require(shape[axis] > 0, "X", "must have planes in which a window fits");
  }
  c.Require(x.shape()[1] * x.shape()[2] * x.shape()[3] <= 1 << 30, "X",
            "must have at most 2^30 elements in an image to be pooled");
  c.SetOutput("Y", shape, x.dtype(), x.order());
  c.SetOutput("Winners", shape, x.dtype(), x.order());
  c.SetOutput("Taps", shape, DType::kUInt8, x.order());
}

void InferFusedNorm(ShapeContext& c) {
  const Norm norm = NormAttr().Read(c);
  PLO_ENFORCE(c.HasAttr("groups") == (norm == Norm::kGroup),
              "groups must be given for the norm 'group', and for no other");
  const bool has_running = c.HasInput("Mean");
  PLO_ENFORCE(has_running == c.HasInput("Variance") && (norm == Norm::kBatch || !has_running),
              "Mean and Variance go together, and only with the norm 'batch'");
  const bool pools = c.HasAttr("pool_ksize");
  const Dim groups = InferNorm(c, norm, pools);
  if (pools) InferPooling(c);
  if (has_running) InferUpdates(c, groups);
  if (c.HasInput("Batches")) {
    c.RequireDType("Batches", {DType::kInt64});
    c.Require(c.Input("Batches").shape().empty(), "Batches", "must have the shape []");
    c.Require(groups > 0, "X", "must have channels for its batches to be counted");
    PLO_ENFORCE(has_running, "Batches goes only with Mean and Variance");
    if (FromBatch(c)) c.SetOutputs("BatchesOut", c.Inputs("Batches"));
  }
  const VarInfo& x = c.Input("X");
  if (!has_running || FromBatch(c)) {
    c.SetOutput("SavedMean", {groups}, WidenedDType(x.dtype()));
    c.SetOutput("UnbiasedVariance", {groups}, WidenedDType(x.dtype()));
  }
  if (!c.HasInput("Residual")) return;
  c.RequireDType("Residual", {x.dtype()});
  c.Require(SameShape(c.Input("Residual").shape(), x.shape()), "Residual",
            "must have the shape of X, {}", x.shape());
  c.RequireOrder("Residual", x.order());
}

void DeclareFusedNorm(OpMaker& op) {
  op.AddComment(
      "`batch_norm`, `instance_norm` or `group_norm`, then a residual, an activation and max "
      "pooling.\n\n"
      "Each step is rounded as an op of its own would be, but only the last is stored: the "
      "gradient computes the others again.");
  AddImages(op);
  AddOptionalAffine(op);
  op.AddInput("Mean", "The running mean. Without it, the statistics are always those of X.")
      .AsDispensable();
  op.AddInput("Variance", "The running variance.").AsDispensable();
  op.AddInput("Residual", "Shaped like X, and added before the activation.")
      .AsDispensable()
      .InEitherOrder();
  op.AddInput("Batches", "One int64, PyTorch's `num_batches_tracked`.").AsDispensable();
  op.AddOutput("Y", "The result, in the memory order of X.");
  AddUpdates(op);
  op.AddOutput("BatchesOut", "In training, one more.")
      .AsIntermediate()
      .AsDispensable()
      .AsInPlaceOf("Batches");
  op.AddOutput("SavedMean", "Each group's mean, if the statistics are those of X.")
      .AsIntermediate()
      .AsDispensable();
  op.AddOutput("UnbiasedVariance", "Likewise its unbiased variance, which PyTorch keeps running.")
      .AsIntermediate()
      .AsDispensable();
  op.AddOutput("Winners", "With pooling, the element of X that gave each maximum.")
      .AsIntermediate()
      .AsDispensable();
  op.AddOutput("Taps", "Likewise its place in the window, as 3 * row + column, in uint8.")
      .AsIntermediate()
      .AsDispensable();
  NormAttr().Add(op, "Which op normalizes.");
  op.AddAttr<int64_t>("groups", "For `group_norm`.").GreaterThan(0).AsOptional();
  ActivationAttr().Add(op, "As PyTorch's of that name. gelu is the exact one.");
  op.AddAttr<double>("alpha", "The slope of leaky_relu below zero.").SetDefault(0.02);
  op.AddAttr<int64_t>(
        "pool_ksize",
        "The side of the windows of 2-D max pooling, at stride 2. Not with a residual.")
      .EqualGreaterThan(2)
      .EqualLessThan(3)
      .AsOptional();
  op.AddAttr<int64_t>("pool_padding", "Its padding on every side.")
      .EqualGreaterThan(0)
      .EqualLessThan(1)
      .SetDefault(0);
  op.AddAttr<bool>("ceil_mode", "As in `pool2d`.").SetDefault(false);
  AddBatchAttrs(op);
  op.AddAttr<bool>("unbiased", "Variance moves towards the unbiased variance, as in PyTorch.")
      .SetDefault(false);
  op.SetInferShape(InferFusedNorm);
  AddStatisticsAndGradient(op).Reads("Bias").Reads("Residual").Reads("Winners").Reads("Taps");
}

NormProblem FusedProblemOf(const KernelRequest& request) {
  NormProblem p = ProblemOf(request, NormAttr().Read(request));
  p.from_running = p.from_running && request.HasInput("Mean");
  p.runs_unbiased = request.Attr<bool>("unbiased");
  p.activation = {ActivationAttr().Read(request), request.Attr<double>("alpha")};
  if (!request.HasAttr("pool_ksize")) return p;
  const math::Window<> window = WindowOf(request);
  const auto& shape = request.Input("X").shape();
  const int64_t height = shape[HeightAxis(request)], width = shape[HeightAxis(request) + 1];
  const auto narrow = [](int64_t size) { return static_cast<int>(size); };
  p.pool = {narrow(window.ksize),
            narrow(window.pad_begin),
            narrow(height),
            narrow(width),
            narrow(math::OutputSize(height, window)),
            narrow(math::OutputSize(width, window)),
            PlanesOf(request)};
  return p;
}

// The rows, and their length.
template <typename Size>
std::pair<Size, Size> RowsOf(const AttrReader& attrs, const std::vector<Size>& shape) {
  const auto axis = attrs.Attr<int64_t>("begin_norm_axis"), rank = std::ssize(shape);
  PLO_ENFORCE(axis >= -rank && axis < rank, "begin_norm_axis must be an axis of X, got {} for {}",
              axis, shape);
  std::pair<Size, Size> rows{1, 1};
  for (int64_t i = 0; i < rank; ++i) {
    Size& product = i < (axis + rank) % rank ? rows.first : rows.second;
    product = product * shape[i];
  }
  return rows;
}

void DeclareLayerNorm(OpMaker& op) {
  op.AddComment("Normalizes over the last axes, as `batch_norm` does over a channel in training.");
  op.AddInput("X", "A floating-point tensor.");
  AddOptionalAffine(op, "position on those axes, as one axis");
  op.AddOutput("Y", "The result.");
  op.AddAttr<int64_t>("begin_norm_axis", "The first of them; negative ones count from the end.")
      .SetDefault(1);
  AddEpsilon(op);
  op.SetInferShape([](ShapeContext& c) {
    c.RequireDType("X", Floats::List());
    const auto [rows, length] = RowsOf<Dim>(c, c.Input("X").shape());
    RequireEntries(c, length, {"Scale", "Bias"});
    c.SetOutputs("Y", c.Inputs("X"));
    c.SetOutput("Statistics", {rows, 4}, DType::kFloat64);
  });
  AddStatisticsAndGradient(op);
}

NormProblem LayerProblemOf(const KernelRequest& request) {
  const auto [rows, length] = RowsOf<int64_t>(request, request.Input("X").shape());
  NormProblem p = NormProblem::OfRows(rows, length, request.dtype());
  p.epsilon = request.Attr<double>("epsilon");
  return p;
}

#define PLO_REGISTER_NORM(type, declare, slots, problem_of)                  \
  REGISTER_OP(type, declare);                                                \
  PLO_REGISTER_KERNEL_TABLE(type, NormKernels({NormOp::slots, problem_of})); \
  PLO_REGISTER_KERNEL_TABLE(type##_grad, NormGradKernels({NormOp::slots, problem_of}))

PLO_REGISTER_NORM(batch_norm, DeclareBatchNorm, kBatchNorm, ProblemOf<Norm::kBatch>);
PLO_REGISTER_NORM(instance_norm, DeclarePerImage<Norm::kInstance>, kPlain,
                  ProblemOf<Norm::kInstance>);
PLO_REGISTER_NORM(group_norm, DeclarePerImage<Norm::kGroup>, kPlain, ProblemOf<Norm::kGroup>);
PLO_REGISTER_NORM(layer_norm, DeclareLayerNorm, kPlain, LayerProblemOf);
PLO_REGISTER_NORM(fused_norm, DeclareFusedNorm, kFused, FusedProblemOf);

}  // namespace
}  // namespace plo::detail
