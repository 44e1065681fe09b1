#include "paddle_lite_ops/operators/common/choice_attr.h"
#include "paddle_lite_ops/operators/common/kernel_adapter.h"
#include "paddle_lite_ops/operators/common/layout_attr.h"

namespace plo::detail {
namespace {

enum class SlopeFor : uint8_t { kAll, kChannel, kElement };

ChoiceAttr<SlopeFor> SlopesAttr() { return {"mode", {"all", "channel", "element"}}; }

// That of Alpha, with the rank of X.
template <typename Size>
std::vector<Size> ShapeOfSlopes(const AttrReader& attrs, const std::vector<Size>& x) {
  const SlopeFor mode = SlopesAttr().Read(attrs);
  std::vector<Size> shape(x.size(), 1);
  for (size_t axis = 1; axis < x.size() && mode != SlopeFor::kAll; ++axis) {
    if (mode == SlopeFor::kElement || axis == ChannelAxis(attrs, "data_format", x.size()))
      shape[axis] = x[axis];
  }
  return shape;
}

void DeclarePrelu(OpMaker& op) {
  op.AddComment("X where it is positive, else X times a slope that is trained.");
  op.AddInput("X", "A floating-point tensor.").InEitherOrder();
  op.AddInput("Alpha", "The slopes, in the dtype of X and in any shape.");
  op.AddOutput("Out",
               "The result; in the memory order of X, unless each element has its own slope.");
  SlopesAttr().Add(op,
                   "One slope for all of X, for each channel, or for each element of a sample.");
  AddLayout(op, "data_format");
  op.SetInferShape([](ShapeContext& c) {
    const SlopeFor mode = SlopesAttr().Read(c);
    c.RequireDType("X", Floats::List());
    c.RequireDType("Alpha", {c.Input("X").dtype()});
    c.Require(mode == SlopeFor::kAll || c.Input("X").shape().size() >= 2, "X",
              "must have a batch axis and another");
    if (mode == SlopeFor::kElement) c.RequireOrder("X", MemoryOrder::kRowMajor);
    Dim wanted = 1, given = 1;
    for (const Dim& size : ShapeOfSlopes<Dim>(c, c.Input("X").shape())) wanted *= size;
    for (const Dim& size : c.Input("Alpha").shape()) given *= size;
    c.Require(given == wanted, "Alpha", "must have {} elements", wanted);
    c.SetOutputs("Out", c.Inputs("X"));
  });
  op.AddGradOp().Reads("X").Reads("Alpha").ReadsGrad("Out");
}

// Of X and of Alpha, as they lie in memory.
std::array<std::vector<int64_t>, 2> ShapesInMemory(const KernelContext& c) {
  const InputTensor x = c.Input("X");
  return {InMemoryOrder(x.shape(), x.order()),
          InMemoryOrder(ShapeOfSlopes<int64_t>(c, x.shape()), x.order())};
}

struct Bend {
  template <typename W>
  PLO_BODY W operator()(W x, W value, W slope) const {
    return x > 0 ? value : value * slope;
  }
  template <typename W>
  PLO_BODY W operator()(W x, W upstream) const {
    return x > 0 ? 0 : x * upstream;
  }
};

template <typename T, typename Loops>
void BendAll(const KernelContext& c, Loops on, const char* values, const char* out) {
  const auto [full, slopes] = ShapesInMemory(c);
  on.Map(c.Input("X").numel(), Bend(), c.Output(out).data<T>(), c.Input("X").data<T>(),
         c.Input(values).data<T>(),
         Strided{c.Input("Alpha").data<T>(), StridedIndex::Broadcast(slopes, full)});
}

template <typename T, typename Loops>
void Prelu(const KernelContext& c, Loops on) {
  BendAll<T>(c, on, "X", "Out");
}

template <typename T, typename Loops>
void PreluGrad(const KernelContext& c, Loops on) {
  if (c.HasOutput("X@GRAD")) BendAll<T>(c, on, "Out@GRAD", "X@GRAD");
  if (!c.HasOutput("Alpha@GRAD")) return;
  const auto [full, slopes] = ShapesInMemory(c);
  const InputTensor x = c.Input("X");
  T* terms = on.template Scratch<T>(x.numel());
  on.Map(x.numel(), Bend(), terms, x.data<T>(), c.Input("Out@GRAD").data<T>());
  Reduce(on, Fold::kSum, Reduction(full, slopes), terms, c.Output("Alpha@GRAD").data<T>());
}

REGISTER_OP(prelu, DeclarePrelu);
REGISTER_OP_KERNELS(prelu, Prelu, PLO_FLOATS);
REGISTER_OP_KERNELS(prelu_grad, PreluGrad, PLO_FLOATS);

}  // namespace
}  // namespace plo::detail
