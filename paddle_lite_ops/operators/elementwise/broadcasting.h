#pragma once

// What the ops share whose operands stretch to one shape.

#include <optional>
#include <string_view>

#include "paddle_lite_ops/operators/common/kernel_adapter.h"
#include "paddle_lite_ops/operators/common/shape_rules.h"

namespace plo::detail {

// With an axis of -1 the last axes go together.
template <typename Size>
std::vector<Size> Aligned(int64_t axis, const std::vector<Size>& shape, size_t rank) {
  return PadRank(shape, rank, axis < 0 || shape.size() == rank ? rank - shape.size() : axis);
}

inline void InferBroadcast(ShapeContext& c, std::initializer_list<const char*> slots, int64_t axis,
                           DType dtype) {
  size_t least = SIZE_MAX, rank = 0;
  for (const char* slot : slots) {
    least = std::min(least, c.Input(slot).shape().size());
    rank = std::max(rank, c.Input(slot).shape().size());
  }
  c.Require(axis <= static_cast<int64_t>(rank - least), "axis",
            "must be at most the difference of the ranks, {}", rank - least);
  const char* first = *slots.begin();
  Shape shape = Aligned(axis, c.Input(first).shape(), rank);
  // An operand of a lower rank fits either order only if it lies along one axis.
  bool last = false, fits = true;
  for (const char* slot : slots) {
    const VarInfo& operand = c.Input(slot);
    const auto stretched = Broadcast(shape, Aligned(axis, operand.shape(), rank));
    c.Require(stretched.has_value(), slot,
              "must match the shape of {}, {}, except where either has size 1",
              slots.size() == 2 ? first : "the others",
              slots.size() == 2 ? c.Input(first).shape() : shape);
    shape = stretched.value_or(shape);
    const auto is_long = [](const Dim& size) { return !(size == 1).is_true(); };
    const bool whole = operand.shape().size() == rank;
    last = last || (whole && operand.order() == MemoryOrder::kChannelsLast);
    fits = fits && (whole || std::ranges::count_if(operand.shape(), is_long) <= 1);
  }
  const MemoryOrder order = last && fits ? MemoryOrder::kChannelsLast : MemoryOrder::kRowMajor;
  for (const char* slot : slots)
    c.RequireOrder(slot, c.Input(slot).shape().size() == rank ? order : MemoryOrder::kRowMajor);
  c.SetOutput("Out", shape, dtype, order);
}

enum class Operands : uint8_t { kFloats, kIntegers, kNumbers, kCompared };

inline void DeclareBinary(OpMaker& op, Operands operands) {
  const bool floats = operands == Operands::kFloats, compares = operands == Operands::kCompared;
  const bool integers = operands == Operands::kIntegers;
  op.AddInput("X", floats ? "A floating-point tensor."
                          : (integers ? "A tensor of integers." : "A tensor of numbers."))
      .InEitherOrder();
  op.AddInput("Y", "Another, of the same dtype.").InEitherOrder();
  op.AddOutput("Out", compares ? "The result, bool." : "The result.");
  op.AddAttr<int>("axis",
                  "The axis at which the operand of lower rank starts. With -1 their last axes go "
                  "together, as in NumPy.")
      .EqualGreaterThan(-1)
      .SetDefault(-1);
  op.SetInferShape([=](ShapeContext& c) {
    const DType dtype = c.Input("X").dtype();
    c.RequireDType(
        "X", floats ? Floats::List() : (integers ? Types<PLO_INTEGERS>::List() : Numbers::List()));
    c.RequireDType("Y", {dtype});
    InferBroadcast(c, {"X", "Y"}, c.Attr<int64_t>("axis"), compares ? DType::kBool : dtype);
  });
}

// The shapes of a kernel's operands as they lie in memory, with the rank of the result.
class Broadcasting {
 public:
  template <typename Tensor>
  Broadcasting(const KernelContext& c, const Tensor& out)
      : Broadcasting(c, out, c.Attr<int64_t>("axis")) {}

  template <typename Tensor>
  Broadcasting(const KernelContext& c, const Tensor& out, int64_t axis)
      : c_(c), axis_(axis), order_(out.order()), full_(InMemoryOrder(out.shape(), order_)) {}

  int64_t count() const { return CountElements(full_); }
  StridedIndex IndexOf(std::string_view slot) const {
    return StridedIndex::Broadcast(ShapeOf(slot), full_);
  }
  Reduction CopiesOf(std::string_view slot) const { return {full_, ShapeOf(slot)}; }

 private:
  std::vector<int64_t> ShapeOf(std::string_view slot) const {
    return InMemoryOrder(Aligned<int64_t>(axis_, c_.Input(slot).shape(), full_.size()), order_);
  }

  const KernelContext& c_;
  int64_t axis_;
  MemoryOrder order_;
  std::vector<int64_t> full_;
};

template <typename T, typename Loops, typename F, typename Out>
void MapBinary(const KernelContext& c, Loops on, const F& function, Out* out) {
  const Broadcasting shapes(c, c.Output("Out"));
  on.Map(shapes.count(), function, out, Strided{c.Input("X").data<T>(), shapes.IndexOf("X")},
         Strided{c.Input("Y").data<T>(), shapes.IndexOf("Y")});
}

// Gives X and Y their gradients. fill(slot, terms) writes one at the result's size.
template <typename T, typename Loops, typename F>
void SumGradients(const KernelContext& c, Loops on, const Broadcasting& shapes, const F& fill) {
  std::optional<T*> scratch;
  for (const char* slot : {"X", "Y"}) {
    if (!c.HasOutput(GradSlot(slot))) continue;
    T* gradient = c.Output(GradSlot(slot)).data<T>();
    const Reduction copies = shapes.CopiesOf(slot);
    if (copies.terms() == 1) {
      fill(slot, gradient);
      continue;
    }
    if (!scratch) scratch = on.template Scratch<T>(shapes.count());
    fill(slot, *scratch);
    Reduce(on, Fold::kSum, copies, *scratch, gradient);
  }
}

// For a gradient that is term(x, y, upstream), once `term.is_for_x` has been set.
template <typename T, typename Loops, typename F>
void DifferentiateBinary(const KernelContext& c, Loops on, F term) {
  const Broadcasting shapes(c, c.Input("Out@GRAD"));
  SumGradients<T>(c, on, shapes, [&](std::string_view slot, T* terms) {
    term.is_for_x = slot == "X";
    on.Map(shapes.count(), term, terms, Strided{c.Input("X").data<T>(), shapes.IndexOf("X")},
           Strided{c.Input("Y").data<T>(), shapes.IndexOf("Y")}, c.Input("Out@GRAD").data<T>());
  });
}

}  // namespace plo::detail
