#include <algorithm>
#include <bit>
#include <cmath>

#include "math/elementwise/fill.h"
#include "math/reduction/reduce.h"
#include "paddle_lite_ops/operators/common/scalar_body.h"

namespace plo::detail {
namespace {

void DeclareTopK(OpMaker& op) {
  op.AddComment(
      "The k largest elements along the last axis, largest first. The first of equals comes first, "
      "and a NaN before numbers.");
  op.AddInput("X", "A tensor of floats, int32 or int64.");
  op.AddInput("Like", "Its last size takes the place of k. Its values are not read.")
      .AsDispensable()
      .AsShapeOnly()
      .InEitherOrder();
  op.AddOutput("Out", "The values.");
  op.AddOutput("Indices", "Their positions, in int64.");
  op.AddAttr<int64_t>("k", "How many.").GreaterThan(0).SetDefault(1);
  op.SetInferShape([](ShapeContext& c) {
    c.RequireDType("X", Reducible::List());
    Shape shape = c.Input("X").shape();
    c.Require(!shape.empty(), "X", "must have an axis");
    const bool is_lent = c.HasInput("Like");
    if (is_lent) c.Require(!c.Input("Like").shape().empty(), "Like", "must have an axis");
    const Dim k = is_lent ? c.Input("Like").shape().back() : Dim(c.Attr<int64_t>("k"));
    c.Require(shape.back() >= k, is_lent ? "Like" : "k",
              "must be at most the size of the last axis, {}", shape.back());
    shape.back() = k;
    c.SetOutput("Out", shape, c.Input("X").dtype());
    c.SetOutput("Indices", shape, DType::kInt64);
  });
  op.AddGradOp().Reads("Indices").ReadsGrad("Out");
}

// Of the positions in a row. Those beyond it come last.
template <typename T>
struct Ranking {
  PLO_BODY bool operator()(int64_t a, int64_t b) const {
    if (a >= length || b >= length) return a < b;
    const Compute<T> x = row[a], y = row[b];
    if constexpr (!std::is_integral_v<T>) {
      if (std::isnan(x) != std::isnan(y)) return std::isnan(x);
    }
    return x > y || (!(x < y) && a < b);
  }

  const T* row;
  int64_t length;
};

// Positions in rows that are `room` apart, a power of two.
template <typename T>
struct Ranked {
  PLO_BODY Ranking<T> RankingOf(int64_t row) const { return {x + row * length, length}; }

  const T* x;
  int64_t length, room;
  int64_t* order;
};

// One stage of a bitonic sort, which merges sorted runs of half that span.
template <typename T>
struct Exchange {
  PLO_BODY void operator()(int64_t i) const {
    const int64_t partner = i ^ (2 * distance == span ? span - 1 : distance);
    if (partner < i) return;
    const int64_t first = rows.order[i], second = rows.order[partner];
    if (rows.RankingOf(Quotient(i, rows.room))(first, second)) return;
    rows.order[i] = second;
    rows.order[partner] = first;
  }

  Ranked<T> rows;
  int64_t span, distance;
};

template <typename T, typename Loops>
void TopK(const KernelContext& c, Loops on) {
  const InputTensor x = c.Input("X");
  const int64_t k = c.Output("Out").shape().back(), length = x.shape().back();
  const int64_t count = k == 0 ? 0 : x.numel() / length;
  const auto room = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(length)));
  const Ranked<T> rows{x.data<T>(), length, room, on.template Scratch<int64_t>(count * room)};
  // A few short rows take less time to count than a sort takes to launch.
  const bool counts = Loops::kOnGpu && length <= 4096 && count * length * length <= 1 << 26;
  on.ForEach(count * room, Scalar{[=] PLO_BODY(int64_t i) {
               const int64_t own = i & (room - 1);
               int64_t place = own;
               if (counts && own < length) {
                 const Ranking<T> precedes = rows.RankingOf(Quotient(i, room));
                 place = 0;
                 for (int64_t other = 0; other < length; ++other)
                   place += precedes(other, own) ? 1 : 0;
               }
               rows.order[i - own + place] = own;
             }});
  if constexpr (Loops::kOnGpu) {
    for (int64_t span = 2; span <= room && !counts; span *= 2) {
      for (int64_t distance = span / 2; distance > 0; distance /= 2)
        on.ForEach(count * room, Exchange<T>{rows, span, distance});
    }
  } else if (on.runs()) {
    ParallelFor(count, 4 * length, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        int64_t* first = rows.order + row * room;
        std::partial_sort(first, first + k, first + length, rows.RankingOf(row));
      }
    });
  }
  T* out = c.Output("Out").data<T>();
  auto* indices = c.Output("Indices").data<int64_t>();
  on.ForEach(count * k, Scalar{[=] PLO_BODY(int64_t i) {
               const int64_t row = Quotient(i, k);
               indices[i] = rows.order[row * (room - k) + i];
               out[i] = rows.x[row * length + indices[i]];
             }});
}

template <typename T, typename Loops>
void TopKGrad(const KernelContext& c, Loops on) {
  const OutputTensor x_grad = c.Output("X@GRAD");
  const int64_t k = c.Input("Indices").shape().back(), length = x_grad.shape().back();
  const auto* indices = c.Input("Indices").data<int64_t>();
  const T* upstream = c.Input("Out@GRAD").data<T>();
  T* gradient = x_grad.data<T>();
  if (on.runs()) FillZeros(on.target(), x_grad.dtype(), gradient, x_grad.numel());
  on.ForEach(c.Input("Indices").numel(), Scalar{[=] PLO_BODY(int64_t i) {
               if (indices[i] >= 0 && indices[i] < length)
                 gradient[Quotient(i, k) * length + indices[i]] = upstream[i];
             }});
}

REGISTER_OP(top_k, DeclareTopK);
REGISTER_OP_KERNELS(top_k, TopK, PLO_FLOATS, int32_t, int64_t);
REGISTER_OP_KERNELS(top_k_grad, TopKGrad, PLO_FLOATS);

}  // namespace
}  // namespace plo::detail
