// Ops whose positions come from the data.

#include "math/base/deferred_error.h"
#include "paddle_lite_ops/operators/common/scalar_body.h"
#include "paddle_lite_ops/operators/common/shape_rules.h"

namespace plo::detail {
namespace {

// An input of int32 or int64.
struct Positions {
  Positions(const KernelContext& c, const char* slot)
      : data(c.Input(slot).data()),
        count(c.Input(slot).numel()),
        is_wide(c.Input(slot).dtype() == DType::kInt64) {}

  PLO_BODY int64_t operator[](int64_t i) const {
    return is_wide ? static_cast<const int64_t*>(data)[i] : static_cast<const int32_t*>(data)[i];
  }

  const void* data;
  int64_t count;
  bool is_wide;
};

// The range must hold 0, which stands for no error.
template <typename Loops>
void RequireWithin(Loops on, const Positions positions, const char* slot, int64_t least,
                   int64_t end) {
  if constexpr (!Loops::kOnGpu) {
    for (int64_t i = 0; on.runs() && i < positions.count; ++i) {
      PLO_ENFORCE(positions[i] >= least && positions[i] < end, "{} must be from {} to {}, got {}",
                  slot, least, end - 1, positions[i]);
    }
  }
  // Asked for in a rehearsal too, as the first time allocates.
  volatile int64_t* record = Loops::kOnGpu ? DeferredRecord(Deferred::kIndex) : nullptr;
  on.ForEach(Loops::kOnGpu ? positions.count : 0, Scalar{[=] PLO_BODY(int64_t i) {
               if (positions[i] < least || positions[i] >= end) *record = positions[i];
             }});
}

void DeclareGatherAlong(OpMaker& op) {
  op.AddComment("The slices of X along an axis that Index names, as `numpy.take`.");
  op.AddInput("X", "Any tensor.");
  op.AddInput("Index", "int32 or int64 positions; negative ones count from the end.");
  op.AddOutput("Out", "Shaped like X, with the axes of Index in place of that one.");
  op.AddAttr<int>("axis", "The axis; negative ones count from the end.").SetDefault(0);
  op.SetInferShape([](ShapeContext& c) {
    c.RequireDType("Index", {DType::kInt32, DType::kInt64});
    Shape shape = c.Input("X").shape();
    const Shape& index = c.Input("Index").shape();
    const auto axis = static_cast<ptrdiff_t>(RequireAxis(c, "X", shape.size()));
    Dim count = 1;
    for (const Dim& size : index) count *= size;
    c.Require(shape[axis] > 0 || count == 0, "X", "must have slices to choose from");
    shape.insert(shape.erase(shape.begin() + axis), index.begin(), index.end());
    c.SetOutput("Out", shape, c.Input("X").dtype());
  });
  op.AddGradOp().Reads("Index").ReadsGrad("Out");
}

struct Slices {
  explicit Slices(const KernelContext& c)
      : index(c, "Index"),
        view(AxisView::Of(c.Input("X").shape(), AxisOf(c, c.Input("X").shape().size()))) {}

  int64_t results() const { return view.outer * index.count * view.inner; }

  // The element of X that a result is, or -1.
  PLO_BODY int64_t SourceOf(int64_t i) const {
    const int64_t slice = Quotient(i, view.inner), outer = Quotient(slice, index.count);
    const int64_t given = index[slice - outer * index.count],
                  position = given < 0 ? given + view.length : given;
    if (position < 0 || position >= view.length) return -1;
    return i + (outer * view.length + position - slice) * view.inner;
  }

  Positions index;
  AxisView view;
};

template <typename Word>
struct TakeSlices {
  using IsScalar = void;

  PLO_BODY void operator()(int64_t i) const {
    const int64_t source = slices.SourceOf(i);
    out[i] = source < 0 ? 0 : x[source];
  }

  Slices slices;
  const Word* x;
  Word* out;
};

template <typename T, typename Loops>
void GatherAlong(const KernelContext& c, Loops on) {
  const Slices slices(c);
  RequireWithin(on, slices.index, "Index", -slices.view.length, slices.view.length);
  VisitWord(sizeof(T), [&]<typename Word>() {
    on.ForEach(slices.results(),
               TakeSlices<Word>{slices, static_cast<const Word*>(c.Input("X").data()),
                                static_cast<Word*>(c.Output("Out").data())});
  });
}

template <typename T, typename Loops>
void GatherAlongGrad(const KernelContext& c, Loops on) {
  const Slices slices(c);
  const T* upstream = c.Input("Out@GRAD").data<T>();
  on.ScatterAdd(
      slices.results(), c.Output("X@GRAD").data<T>(), slices.view.size(),
      [=] PLO_BODY(int64_t i, const Scatter& add) { add(slices.SourceOf(i), upstream[i]); });
}

template <bool kAppends>
void DeclareOneHot(OpMaker& op) {
  op.AddComment(kAppends
                    ? "For each class, a new last axis that is 1 at its position and 0 elsewhere."
                    : "As `one_hot_v2`, but the new axis replaces a last one of size 1.");
  op.AddInput("X", "int32 or int64 classes, from 0 to depth - 1.");
  op.AddOutput("Out", "The result.");
  op.AddAttr<int64_t>("depth", "The number of classes.").GreaterThan(0);
  op.AddAttr<DType>("dtype", "The dtype of Out.")
      .InEnum(Numbers::List())
      .SetDefault(DType::kFloat32);
  op.AddAttr<bool>("allow_out_of_range", "Any other class gives zeros, and no error.")
      .SetDefault(false);
  op.SetInferShape([](ShapeContext& c) {
    c.RequireDType("X", {DType::kInt32, DType::kInt64});
    Shape shape = c.Input("X").shape();
    if (kAppends) shape.emplace_back(1);
    c.Require(shape.empty() ? Condition(false) : shape.back() == 1, "X",
              "must have a last axis of size 1; one_hot_v2 appends one");
    shape.back() = c.Attr<int64_t>("depth");
    c.SetOutput("Out", shape, c.Attr<DType>("dtype"));
  });
}

template <typename Out>
struct MarkClasses {
  using IsScalar = void;

  PLO_BODY void operator()(int64_t i) const {
    const int64_t row = Quotient(i, depth);
    out[i] = Narrow<Out>(classes[row] == i - row * depth);
  }

  Positions classes;
  int64_t depth;
  Out* out;
};

template <typename T, typename Loops>
void OneHot(const KernelContext& c, Loops on) {
  const Positions classes(c, "X");
  const auto depth = c.Attr<int64_t>("depth");
  const OutputTensor out = c.Output("Out");
  if (!c.Attr<bool>("allow_out_of_range")) RequireWithin(on, classes, "X", 0, depth);
  Numbers::Visit(out.dtype(), [&]<typename Out>() {
    on.ForEach(out.numel(), MarkClasses<Out>{classes, depth, out.data<Out>()});
  });
}

REGISTER_OP(gather, DeclareGatherAlong);
REGISTER_OP(one_hot, DeclareOneHot<false>);
REGISTER_OP(one_hot_v2, DeclareOneHot<true>);
REGISTER_OP_KERNELS(gather, GatherAlong, PLO_FLOATS, PLO_INTEGERS, bool);
REGISTER_OP_KERNELS(gather_grad, GatherAlongGrad, PLO_FLOATS);
REGISTER_OP_KERNELS(one_hot, OneHot, int32_t, int64_t);
REGISTER_OP_KERNELS(one_hot_v2, OneHot, int32_t, int64_t);

}  // namespace
}  // namespace plo::detail
