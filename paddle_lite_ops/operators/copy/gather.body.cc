// Ops whose positions come from the data.

#include "math/base/deferred_error.h"
#include "math/elementwise/cast.h"
#include "paddle_lite_ops/operators/common/choice_attr.h"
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

enum class Merge : uint8_t { kNone, kAdd, kMul, kMax, kMin };

ChoiceAttr<Merge> MergeAttr() { return {"reduction", {"none", "add", "mul", "max", "min"}}; }

void DeclareScatterRows(OpMaker& op) {
  op.AddComment(
      "X, with rows of Updates put where Index says, one after the other. So without a reduction "
      "the last of several stays.");
  op.AddInput("X", "A tensor of numbers.");
  op.AddInput("Index", "A list of int32 or int64 rows of X; negative ones count from the end.");
  op.AddInput("Updates", "A row for each, in the dtype of X.");
  op.AddOutput("Out", "The result.");
  MergeAttr().Add(op, "How a row is combined with the one that is there. A NaN wins.");
  op.SetInferShape([](ShapeContext& c) {
    c.RequireDType("X", Numbers::List());
    c.RequireDType("Index", {DType::kInt32, DType::kInt64});
    c.RequireDType("Updates", {c.Input("X").dtype()});
    Shape shape = c.Input("X").shape();
    c.Require(!shape.empty(), "X", "must have an axis");
    c.Require(c.Input("Index").shape().size() == 1, "Index", "must have one axis");
    c.SetOutput("Out", shape, c.Input("X").dtype());
    c.Require(shape[0] > 0 || c.Input("Index").shape()[0] == 0, "X",
              "must have rows to choose from");
    shape[0] = c.Input("Index").shape()[0];
    c.Require(SameShape(c.Input("Updates").shape(), shape), "Updates", "must be {}", shape);
  });
}

// A call takes some columns, of the rows that are its own modulo `owners`, a power of two. So the
// updates of an element keep their order.
template <typename T>
struct PutRows {
  using IsScalar = void;
  using W = Compute<T>;

  PLO_BODY T Merged(T held, T given) const {
    const W a = held, b = given;
    const auto x = static_cast<Wrapping<W>>(a), y = static_cast<Wrapping<W>>(b);
    if (merge == Merge::kAdd || merge == Merge::kMul)
      return T(static_cast<W>(merge == Merge::kAdd ? x + y : x * y));
    // NOLINTNEXTLINE(misc-redundant-expression)
    const bool stays = merge != Merge::kNone && (a != a || (merge == Merge::kMax ? a > b : a < b));
    return stays ? held : given;
  }

  PLO_BODY void operator()(int64_t call) const {
    const int64_t owner = Quotient(call, pieces), first = (call - owner * pieces) * piece;
    for (int64_t i = 0; i < index.count; ++i) {
      const int64_t row = index[i] < 0 ? index[i] + rows : index[i];
      if (row < 0 || row >= rows || (row & (owners - 1)) != owner) continue;
      for (int64_t k = first; k < Min(first + piece, width); ++k)
        out[row * width + k] = Merged(out[row * width + k], updates[i * width + k]);
    }
  }

  Positions index;
  int64_t rows, width, piece, pieces, owners;
  Merge merge;
  const T* updates;
  T* out;
};

template <typename T, typename Loops>
void ScatterRows(const KernelContext& c, Loops on) {
  const InputTensor x = c.Input("X");
  const Positions index(c, "Index");
  const int64_t rows = x.shape()[0], width = x.numel() / Max(rows, 1);
  RequireWithin(on, index, "Index", -rows, rows);
  const T *from = x.data<T>(), *updates = c.Input("Updates").data<T>();
  T* out = c.Output("Out").data<T>();
  if (on.runs()) Cast(on.target(), x.dtype(), from, x.dtype(), out, x.numel());
  constexpr int64_t kPiece = Loops::kOnGpu ? 1 : 256, kGpuThreads = 1 << 14;
  const int64_t pieces = CeilDiv(width, kPiece);
  int64_t owners = 1;
  while (Loops::kOnGpu && owners < rows && owners * pieces < kGpuThreads) owners *= 2;
  on.ForEach(
      owners * pieces,
      PutRows<T>{index, rows, width, kPiece, pieces, owners, MergeAttr().Read(c), updates, out},
      index.count * kPiece);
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
REGISTER_OP(scatter_rows, DeclareScatterRows);
REGISTER_OP(one_hot, DeclareOneHot<false>);
REGISTER_OP(one_hot_v2, DeclareOneHot<true>);
REGISTER_OP_KERNELS(gather, GatherAlong, PLO_FLOATS, PLO_INTEGERS, bool);
REGISTER_OP_KERNELS(gather_grad, GatherAlongGrad, PLO_FLOATS);
REGISTER_OP_KERNELS(scatter_rows, ScatterRows, PLO_FLOATS, PLO_INTEGERS);
REGISTER_OP_KERNELS(one_hot, OneHot, int32_t, int64_t);
REGISTER_OP_KERNELS(one_hot_v2, OneHot, int32_t, int64_t);

}  // namespace
}  // namespace plo::detail
