// Ops that join tensors along an axis, and that cut them apart.

#include "math/copy/concat.h"
#include "math/copy/strided.h"
#include "paddle_lite_ops/operators/common/kernel_adapter.h"
#include "paddle_lite_ops/operators/common/shape_rules.h"

namespace plo::detail {
namespace {

void InferConcat(ShapeContext& c) {
  const VarInfo first = c.Inputs("X")[0];
  c.RequireDType("X", {first.dtype()});
  const size_t axis = RequireAxis(c, "X", first.shape().size());
  Shape shape = first.shape();
  Dim total = 0;
  MemoryOrder order = first.order();
  for (const VarInfo& x : c.Inputs("X")) {
    c.Require(x.shape().size() == shape.size(), "X", "must hold tensors of one rank");
    shape[axis] = x.shape()[axis];
    c.Require(SameShape(x.shape(), shape), "X", "must hold tensors that differ only on axis {}",
              axis);
    for (size_t i = 0; i < shape.size(); ++i)
      shape[i] = x.shape()[i].known() ? x.shape()[i] : shape[i];
    total += shape[axis];
    if (x.order() == MemoryOrder::kChannelsLast) order = x.order();
  }
  shape[axis] = std::move(total);
  c.RequireOrder("X", order);
  c.SetOutput("Out", shape, first.dtype(), order);
}

void DeclareConcat(OpMaker& op) {
  op.AddComment("Joins tensors along an axis.");
  op.AddInput("X", "Tensors of one dtype, whose shapes differ only on the axis.")
      .AsDuplicable()
      .InEitherOrder();
  op.AddOutput("Out", "The result; channels-last in memory if any of X is.");
  op.AddAttr<int>("axis", "The axis; negative ones count from the end.").SetDefault(0);
  op.SetInferShape(InferConcat);
  op.AddGradOp().ReadsGrad("Out");
}

void InferSplit(ShapeContext& c) {
  const VarInfo& x = c.Input("X");
  const size_t axis = RequireAxis(c, "X", x.shape().size());
  const auto sections = c.Attr<std::vector<int64_t>>("sections");
  const auto count = c.Attr<int64_t>("num");
  PLO_ENFORCE(sections.empty() != (count == 0), "either num or sections must be given");
  const Dim length = x.shape()[axis];
  Shape lengths(sections.begin(), sections.end());
  if (count != 0) {
    c.Require(length % count == 0, "num", "must divide the size of the axis, {}", length);
    lengths.assign(count, length / count);
  } else {
    c.Require(std::ranges::count(sections, -1) <= 1, "sections", "must have at most one -1");
    Dim rest = length;
    for (const int64_t section : sections) rest = rest - Max(section, 0);
    const auto open = std::ranges::find(sections, -1);
    c.Require(open == sections.end() ? rest == 0 : rest >= 0, "sections",
              "must add up to the size of the axis, {}", length);
    if (open != sections.end()) lengths[open - sections.begin()] = rest;
  }
  std::vector<VarInfo> parts;
  for (const Dim& each : lengths) {
    Shape shape = x.shape();
    shape[axis] = each;
    parts.emplace_back(shape, x.dtype(), x.order());
  }
  c.SetOutputs("Out", parts);
}

void DeclareSplit(OpMaker& op) {
  op.AddComment("Cuts a tensor into parts along an axis.");
  op.AddInput("X", "Any tensor.").InEitherOrder();
  op.AddOutput("Out", "Copies, in the memory order of X.").AsDuplicable();
  op.AddAttr<int>("axis", "The axis; negative ones count from the end.").SetDefault(0);
  op.AddAttr<int>("num", "So many equal parts.")
      .EqualGreaterThan(0)
      .EqualLessThan(1 << 16)
      .SetDefault(0);
  op.AddAttr<std::vector<int64_t>>("sections", "Or parts of these sizes; one -1 takes the rest.")
      .EqualGreaterThan(-1)
      .EqualLessThan(kMaxElements)
      .SetDefault({});
  op.SetInferShape(InferSplit);
  op.SetGradMaker([](GradContext& g) {
    std::vector<Var> parts;
    parts.reserve(g.Outputs("Out").size());
    for (size_t i = 0; i < g.Outputs("Out").size(); ++i) parts.push_back(g.OutputGrad("Out", i));
    g.SetInputGrad(
        "X", g.Append("concat", {{"X", parts}}, {{"axis", g.Attr<int64_t>("axis")}}).at("Out")[0]);
  });
}

// A tensor as rows, in each of which its parts lie side by side.
class PartsPlan : public KernelPlan {
 protected:
  PartsPlan(const KernelRequest& request, const TensorInfo& whole)
      : axis_(AxisOf(request, whole.shape().size())), view_(ViewOf(whole, axis_)) {
    view_.inner *= static_cast<int64_t>(SizeOf(whole.dtype()));
  }

  template <typename Tensor>
  int64_t WidthOf(const Tensor& part) const {
    return part.shape()[axis_] * view_.inner;
  }

  // `start` counts the bytes of a row.
  void CopyPart(const KernelContext& c, const char* whole, int64_t start,
                const OutputTensor& part) const {
    CopyStrided(TargetOf(c), 1, {view_.outer, WidthOf(part)}, {view_.length * view_.inner, 1},
                static_cast<const std::byte*>(c.Input(whole).data()) + start, part.data());
  }

  size_t axis_;
  AxisView view_;  // With `inner` in bytes.
};

struct ConcatPlan : PartsPlan {
  explicit ConcatPlan(const KernelRequest& request) : PartsPlan(request, request.Output("Out")) {
    std::vector<int64_t> widths(request.InputCount("X"));
    for (size_t i = 0; i < widths.size(); ++i) widths[i] = WidthOf(request.Input("X", i));
    if (!request.place().is_cuda()) JoinsRows(widths);
  }

  void Run(const KernelContext& c) const override {
    std::vector<JoinedPart> parts(c.InputCount("X"));
    for (size_t i = 0; i < parts.size(); ++i)
      parts[i] = {c.Input("X", i).data(), WidthOf(c.Input("X", i))};
    JoinRows(TargetOf(c), view_.outer, parts, c.Output("Out").data());
  }
};

struct ConcatGradPlan : PartsPlan {
  explicit ConcatGradPlan(const KernelRequest& request)
      : PartsPlan(request, request.Input("Out@GRAD")) {}

  void Run(const KernelContext& c) const override {
    int64_t start = 0;
    for (size_t i = 0; i < c.InputCount("X"); start += WidthOf(c.Input("X", i++))) {
      if (c.HasOutput("X@GRAD", i)) CopyPart(c, "Out@GRAD", start, c.Output("X@GRAD", i));
    }
  }
};

struct SplitPlan : PartsPlan {
  explicit SplitPlan(const KernelRequest& request) : PartsPlan(request, request.Input("X")) {}

  void Run(const KernelContext& c) const override {
    int64_t start = 0;
    for (size_t i = 0; c.HasOutput("Out", i); start += WidthOf(c.Output("Out", i++)))
      CopyPart(c, "X", start, c.Output("Out", i));
  }
};

REGISTER_OP(concat, DeclareConcat);
REGISTER_OP(split, DeclareSplit);
PLO_REGISTER_KERNEL_TABLE(concat, PortableKernels<ConcatPlan>());
PLO_REGISTER_KERNEL_TABLE(concat_grad, PortableKernels<ConcatGradPlan>());
PLO_REGISTER_KERNEL_TABLE(split, PortableKernels<SplitPlan>());

}  // namespace
}  // namespace plo::detail
