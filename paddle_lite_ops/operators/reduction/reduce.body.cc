#include <algorithm>
#include <cmath>
#include <functional>

#include "math/copy/strided.h"
#include "paddle_lite_ops/operators/common/kernel_adapter.h"
#include "paddle_lite_ops/operators/common/shape_rules.h"

namespace plo::detail {
namespace {

void DeclareMean(OpMaker& op) {
  op.AddComment("The mean of all elements, as a 0-D tensor. That of an empty tensor is NaN.");
  op.AddInput("X", "A floating-point tensor.").InEitherOrder();
  op.AddOutput("Out", "The mean.");
  op.SetInferShape([](ShapeContext& c) {
    c.RequireDType("X", Floats::List());
    c.SetOutput("Out", {}, c.Input("X").dtype());
  });
  op.AddGradOp().ReadsGrad("Out");
}

// For each axis, whether it is reduced. With `all` no attribute is read.
std::vector<bool> ReducedAxes(const AttrReader& attrs, size_t rank, bool all = false) {
  std::vector<int64_t> axes;
  if (!all && rank != 0 && !attrs.Attr<bool>("reduce_all"))
    axes = attrs.Attr<std::vector<int64_t>>("dim");
  std::vector<bool> reduced(rank, axes.empty());
  for (const int64_t axis : axes) reduced[axis < 0 ? axis + rank : axis] = true;
  return reduced;
}

template <Fold kFold>
void InferReduce(ShapeContext& c) {
  const VarInfo& x = c.Input("X");
  c.RequireDType("X", kFold == Fold::kMean ? Floats::List() : Reducible::List());
  for (const char* name : {"in_dtype", "out_dtype"}) {
    c.Require(!c.HasAttr(name) || c.Attr<DType>(name) == x.dtype(), name,
              "must be the dtype of X, {}; cast X first for another", x.dtype());
  }
  if (!c.Attr<bool>("reduce_all") && !x.shape().empty()) RequireAxes(c, "dim");
  const std::vector<bool> reduced = ReducedAxes(c, x.shape().size());
  Shape shape;
  for (size_t i = 0; i < reduced.size(); ++i) {
    const bool may_be_empty = !reduced[i] || kFold == Fold::kSum || kFold == Fold::kMean;
    c.Require(may_be_empty || x.shape()[i] > 0, "X",
              "must have something to choose from on axis {}", i);
    if (!reduced[i] || c.Attr<bool>("keep_dim")) shape.push_back(reduced[i] ? 1 : x.shape()[i]);
  }
  // The axes that are left keep their order in memory only if the channels stay where they are.
  const bool keeps_order = shape.size() == reduced.size();
  const bool is_same = reduced.size() < 3 || reduced[1] ||
                       std::all_of(reduced.begin() + 2, reduced.end(), std::identity());
  if (!keeps_order && !is_same) c.RequireOrder("X", MemoryOrder::kRowMajor);
  if (shape.empty()) shape.emplace_back(1);
  c.SetOutput("Out", shape, x.dtype(), keeps_order ? x.order() : MemoryOrder::kRowMajor);
}

template <Fold kFold>
void DeclareReduce(OpMaker& op) {
  constexpr std::array kComments = {
      "The sum over some axes. Floats add up in float64, and integers wrap around. The CPU first "
      "adds 16-bit terms four at a time, in float32.",
      "The mean over some axes. That of nothing is NaN.",
      "The maximum over some axes. A NaN wins, and each of several equal ones gets the whole "
      "gradient.",
      "The minimum over some axes. A NaN wins, and each of several equal ones gets the whole "
      "gradient."};
  op.AddComment(kComments[static_cast<size_t>(kFold)]);
  op.AddInput("X", kFold == Fold::kMean ? "A floating-point tensor."
                                        : "A tensor of floats, int32 or int64.")
      .InEitherOrder();
  op.AddOutput("Out", "The result; of the shape [1] if no axis is left.");
  op.AddAttr<std::vector<int64_t>>(
        "dim", "The axes; negative ones count from the end, and none means all.")
      .SetDefault({0});
  op.AddAttr<bool>("keep_dim", "Keep those axes, with size 1.").SetDefault(false);
  op.AddAttr<bool>("reduce_all", "Reduce every axis, whatever dim says.").SetDefault(false);
  op.AddAttr<DType>("in_dtype", "If given, X must have this dtype.").AsOptional();
  op.AddAttr<DType>("out_dtype", "Likewise.").AsOptional();
  op.SetInferShape(InferReduce<kFold>);
  GradOpMaker& gradient = op.AddGradOp().ReadsGrad("Out");
  if (kFold == Fold::kMax || kFold == Fold::kMin) gradient.Reads("X").Reads("Out");
}

// The shapes of X and of the result as they lie in memory, with one rank.
struct Shapes {
  explicit Shapes(const KernelContext& c, bool all = false) {
    const InputTensor x = c.Input("X");
    const std::vector<bool> reduced = ReducedAxes(c, x.shape().size(), all);
    result = x.shape();
    for (size_t i = 0; i < reduced.size(); ++i) result[i] = reduced[i] ? 1 : result[i];
    full = InMemoryOrder(x.shape(), x.order());
    result = InMemoryOrder(result, x.order());
  }

  std::vector<int64_t> full, result;
};

template <Fold kFold, bool kAll = false>
struct Folding {
  template <typename T, typename Loops>
  static void Forward(const KernelContext& c, Loops on) {
    const Shapes shapes(c, kAll);
    Reduce(on, kFold, {shapes.full, shapes.result}, c.Input("X").data<T>(),
           c.Output("Out").data<T>());
  }
};

template <typename W>
struct Share {
  PLO_BODY W operator()(W upstream) const { return upstream / count; }

  W count;
};

template <bool kAverages, bool kAll = false>
struct Spreading {
  template <typename T, typename Loops>
  static void Backward(const KernelContext& c, Loops on) {
    const Shapes shapes(c, kAll);
    const InputTensor upstream = c.Input("Out@GRAD");
    const T* shares = upstream.data<T>();
    if constexpr (kAverages) {
      const int64_t count = c.Input("X").numel() / Max(upstream.numel(), 1);
      T* divided = on.template Scratch<T>(upstream.numel());
      on.Map(upstream.numel(), Share<Compute<T>>{static_cast<Compute<T>>(count)}, divided, shares);
      shares = divided;
    }
    if (!on.runs()) return;
    std::vector<int64_t> strides(shapes.full.size());
    for (int64_t i = std::ssize(strides), step = sizeof(T); i-- > 0; step *= shapes.result[i])
      strides[i] = shapes.result[i] == 1 ? 0 : step;
    CopyStrided(on.target(), sizeof(T), shapes.full, strides, shares, c.Output("X@GRAD").data());
  }
};

struct IfExtreme {
  template <typename W>
  PLO_BODY W operator()(W x, W extreme, W upstream) const {
    return ((x == extreme) | std::isnan(x)) ? upstream : 0;
  }
};

template <typename T, typename Loops>
void ToExtremes(const KernelContext& c, Loops on) {
  const Shapes shapes(c);
  const StridedIndex index = StridedIndex::Broadcast(shapes.result, shapes.full);
  on.Map(index.count(), IfExtreme(), c.Output("X@GRAD").data<T>(), c.Input("X").data<T>(),
         Strided{c.Input("Out").data<T>(), index}, Strided{c.Input("Out@GRAD").data<T>(), index});
}

using MeanOfAll = Folding<Fold::kMean, true>;
using SpreadingOverAll = Spreading<true, true>;

REGISTER_OP(mean, DeclareMean);
REGISTER_OP(reduce_sum, DeclareReduce<Fold::kSum>);
REGISTER_OP(reduce_mean, DeclareReduce<Fold::kMean>);
REGISTER_OP(reduce_max, DeclareReduce<Fold::kMax>);
REGISTER_OP(reduce_min, DeclareReduce<Fold::kMin>);
REGISTER_OP_KERNELS(mean, MeanOfAll::Forward, PLO_FLOATS);
REGISTER_OP_KERNELS(reduce_sum, Folding<Fold::kSum>::Forward, PLO_FLOATS, int32_t, int64_t);
REGISTER_OP_KERNELS(reduce_mean, Folding<Fold::kMean>::Forward, PLO_FLOATS);
REGISTER_OP_KERNELS(reduce_max, Folding<Fold::kMax>::Forward, PLO_FLOATS, int32_t, int64_t);
REGISTER_OP_KERNELS(reduce_min, Folding<Fold::kMin>::Forward, PLO_FLOATS, int32_t, int64_t);
REGISTER_OP_KERNELS(mean_grad, SpreadingOverAll::Backward, PLO_FLOATS);
REGISTER_OP_KERNELS(reduce_sum_grad, Spreading<false>::Backward, PLO_FLOATS);
REGISTER_OP_KERNELS(reduce_mean_grad, Spreading<true>::Backward, PLO_FLOATS);
REGISTER_OP_KERNELS(reduce_max_grad, ToExtremes, PLO_FLOATS);
REGISTER_OP_KERNELS(reduce_min_grad, ToExtremes, PLO_FLOATS);

}  // namespace
}  // namespace plo::detail
