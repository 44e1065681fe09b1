// Maxima over groups of channels: Paddle's adjacent ones, and darknet's strided ones.

#include <cmath>
#include <limits>

#include "paddle_lite_ops/operators/common/kernel_adapter.h"
#include "paddle_lite_ops/operators/common/scalar_body.h"
#include "paddle_lite_ops/operators/common/shape_rules.h"

namespace plo::detail {
namespace {

// `pooled` gives the channels of Out from those of X.
void DeclareChannelMax(OpMaker& op, Dim (*pooled)(const ShapeContext&, const Dim&)) {
  op.AddInput("X", "A floating-point tensor.").InEitherOrder();
  op.AddOutput("Out",
               "The maxima, in the memory order of X. The first of equals takes the gradient.");
  op.AddAttr<int>("axis", "That of the channels; negative ones count from the end.").SetDefault(1);
  op.SetInferShape([pooled](ShapeContext& c) {
    c.RequireDType("X", Floats::List());
    Shape shape = c.Input("X").shape();
    Dim& channels = shape[RequireAxis(c, "X", shape.size())];
    channels = pooled(c, channels);
    c.SetOutput("Out", shape, c.Input("X").dtype(), c.Input("X").order());
  });
  op.AddGradOp().Reads("X").ReadsGrad("Out");
}

void DeclareMaxout(OpMaker& op) {
  op.AddComment("The maximum of each group of adjacent channels. NaN wins.");
  op.AddAttr<int>("groups", "The channels in a group.").GreaterThan(1);
  DeclareChannelMax(op, [](const ShapeContext& c, const Dim& channels) {
    const int groups = c.Attr<int>("groups");
    c.Require(channels % groups == 0, "X", "must have a multiple of {} channels", groups);
    return channels / groups;
  });
}

void DeclareDepthMaxPool(OpMaker& op) {
  op.AddComment(
      "darknet's pooling in depth: channel c is the maximum of the channels c, c + out_channels "
      "and so on. NaN is passed over.");
  op.AddAttr<int>("out_channels", "The channels of Out.").SetDefault(1).GreaterThan(0);
  DeclareChannelMax(op, [](const ShapeContext& c, const Dim& channels) {
    const Dim pooled = c.Attr<int>("out_channels");
    c.Require(channels >= pooled, "X", "must have at least {} channels", pooled);
    return pooled;
  });
}

template <bool kAdjacent>
struct Groups {
  // Elements of X.
  struct Group {
    int64_t first, end, step;
  };

  template <typename Tensor>
  Groups(const KernelContext& c, const Tensor& pooled) {
    const size_t axis = AxisOf(c, pooled.shape().size());
    const InputTensor x = c.Input("X");
    // If either is channels-last, both lie that way.
    const bool by_x = x.order() == MemoryOrder::kChannelsLast;
    const AxisView view = by_x ? ViewOf({x.shape(), x.dtype(), x.order()}, axis)
                               : ViewOf({pooled.shape(), x.dtype(), pooled.order()}, axis);
    inner = view.inner;
    channels = x.shape()[axis];
    groups = pooled.shape()[axis];
    members = groups == 0 ? 0 : channels / groups;
  }

  PLO_HOST_DEVICE Group Of(int64_t output) const {
    const int64_t row = Quotient(output, inner), column = output - row * inner;
    if (kAdjacent) return {row * members * inner + column, (row + 1) * members * inner, inner};
    const int64_t outer = Quotient(row, groups);
    return {output + outer * (channels - groups) * inner, (outer + 1) * channels * inner,
            groups * inner};
  }

  // -1 if all are passed over.
  template <typename T>
  PLO_HOST_DEVICE static int64_t Winner(const T* x, const Group& group) {
    int64_t winner = -1;
    Compute<T> best = 0;
    for (int64_t i = group.first; i < group.end; i += group.step) {
      const Compute<T> value = x[i];
      if (kAdjacent && std::isnan(value)) return i;
      const bool wins = winner < 0 ? !std::isnan(value) : value > best;
      winner = wins ? i : winner;
      best = wins ? value : best;
    }
    return winner;
  }

  template <typename T, typename Loops>
  static void Forward(const KernelContext& c, Loops on) {
    const Groups g(c, c.Output("Out"));
    const T* x = c.Input("X").data<T>();
    T* out = c.Output("Out").data<T>();
    const auto pool = [=] PLO_BODY(int64_t i) {
      const int64_t winner = Winner(x, g.Of(i));
      out[i] = winner < 0 ? Narrow<T>(-std::numeric_limits<float>::infinity()) : x[winner];
    };
    on.ForEach(c.Output("Out").numel(), Scalar{pool}, 4 * g.members);
  }

  template <typename T, typename Loops>
  static void Backward(const KernelContext& c, Loops on) {
    const Groups g(c, c.Input("Out@GRAD"));
    const T *x = c.Input("X").data<T>(), *upstream = c.Input("Out@GRAD").data<T>();
    T* x_grad = c.Output("X@GRAD").data<T>();
    const auto spread = [=] PLO_BODY(int64_t i) {
      const Group group = g.Of(i);
      const int64_t winner = Winner(x, group);
      for (int64_t j = group.first; j < group.end; j += group.step)
        x_grad[j] = j == winner ? upstream[i] : Narrow<T>(0);
    };
    on.ForEach(c.Input("Out@GRAD").numel(), Scalar{spread}, 8 * g.members);
  }

  int64_t inner, channels, groups, members;
};

REGISTER_OP(maxout, DeclareMaxout);
REGISTER_OP(depth_max_pool, DeclareDepthMaxPool);
REGISTER_OP_KERNELS(maxout, Groups<true>::Forward, PLO_FLOATS);
REGISTER_OP_KERNELS(maxout_grad, Groups<true>::Backward, PLO_FLOATS);
REGISTER_OP_KERNELS(depth_max_pool, Groups<false>::Forward, PLO_FLOATS);
REGISTER_OP_KERNELS(depth_max_pool_grad, Groups<false>::Backward, PLO_FLOATS);

}  // namespace
}  // namespace plo::detail
