#include <limits>

#include "paddle_lite_ops/operators/common/random_attrs.h"
#include "paddle_lite_ops/operators/common/window_attrs.h"
#include "paddle_lite_ops/operators/pooling/picks.h"

namespace plo::detail {
namespace {

using List = std::vector<int64_t>;

void DeclareStochastic(OpMaker& op) {
  op.AddComment(
      "Caffe's stochastic pooling: each window gives one of its elements, with a chance in "
      "proportion to its value.\n\n"
      "The size is rounded up, and windows are cut at the edge. One that is wholly beyond it gives "
      "0.");
  op.AddInput("X", "Floating-point images that are nowhere negative; see data_format.")
      .InEitherOrder();
  op.AddOutput("Out", "The result, in the memory order of X.");
  op.AddOutput("Mask", "int64: the position that each window picked, or -1.").AsIntermediate();
  AddPerAxisAttr(op, 2, "ksize", "The window.");
  AddStrides(op, 2);
  op.AddAttr<bool>("is_test", "Give the expectation instead: the sum of squares over the sum.")
      .SetDefault(false);
  AddLayout(op, "data_format", 2);
  AddSeedAndStep(op);
  op.SetInferShape([](ShapeContext& c) {
    const bool last = NamesChannelsLast(c, "data_format");
    c.RequireDType("X", Floats::List());
    RequireStep(c);
    Shape sizes = RequireSpatialSizes(c, "X", last, 2, 2);
    for (size_t i = 0; i < 2; ++i) {
      const math::Window<Dim> window{.ksize = c.Attr<List>("ksize")[i],
                                     .stride = c.Attr<List>("strides")[i],
                                     .ceil_mode = true,
                                     .keep_last_window = true};
      sizes[i] = math::OutputSize(sizes[i], window);
      c.Require(sizes[i] > 0, "X", "must have room for a window of {}", c.Attr<List>("ksize"));
    }
    const VarInfo& x = c.Input("X");
    c.SetOutput("Out", WithSpatialSizes(x.shape(), last, sizes), x.dtype(), x.order());
    c.SetOutput("Mask", c.Output("Out").shape(), DType::kInt64, x.order());
  });
  op.AddGradOp().Reads("X").Reads("Mask").ReadsGrad("Out");
}

struct EvenWindows : PooledImages {
  struct Moments {
    // Caffe's divisor, which a window of zeros leaves positive.
    PLO_HOST_DEVICE double divisor() const { return sum + std::numeric_limits<float>::min(); }

    double sum, squares;
  };

  template <typename Tensor>
  EvenWindows(const KernelContext& c, const Tensor& pooled)
      : PooledImages(c, pooled),
        window(TripleOf(c.Attr<List>("ksize"))),
        strides(TripleOf(c.Attr<List>("strides"))) {}

  PLO_HOST_DEVICE Block Of(int64_t output) const {
    Block block{CellAt(output, out_sizes), {}};
    for (int axis = 0; axis < 3; ++axis) {
      block.first[axis] *= strides[axis];
      block.end[axis] = Min(block.first[axis] + window[axis], in_sizes[axis]);
    }
    return block;
  }

  // The outputs whose windows hold a position.
  PLO_HOST_DEVICE Block Around(int64_t position) const {
    Block block{{}, CellAt(position, in_sizes)};
    for (int axis = 0; axis < 3; ++axis) {
      const int64_t cell = block.end[axis];
      block.first[axis] = Quotient(Max(cell - window[axis] + strides[axis], 0), strides[axis]);
      block.end[axis] = Min(Quotient(cell, strides[axis]) + 1, out_sizes[axis]);
    }
    return block;
  }

  template <typename T>
  PLO_HOST_DEVICE Moments MomentsOf(const T* plane, int64_t output) const {
    Moments moments{};
    Of(output).ForEach(in_sizes, [&](int64_t position) {
      const double value = plane[position * in.position_step()];
      moments.sum += value;
      moments.squares += value * value;
    });
    return moments;
  }

  Triple window, strides;
};

template <typename T, typename Loops>
void Stochastic(const KernelContext& c, Loops on) {
  const EvenWindows w(c, c.Output("Out"));
  const T* x = c.Input("X").data<T>();
  T* out = c.Output("Out").data<T>();
  auto* mask = c.Output("Mask").data<int64_t>();
  const Seed seed = SeedOf(c);
  const bool is_test = c.Attr<bool>("is_test");
  const auto pool = [=] PLO_BODY(int64_t i) {
    const Planes::Place place = w.out.Locate(i);
    const T* plane = x + w.in.At(place.image, 0, place.channel);
    const EvenWindows::Moments moments = w.MomentsOf(plane, place.position);
    mask[i] = -1;
    out[i] = Narrow<T>(moments.squares / moments.divisor());
    if (is_test) return;
    // Numbered channels-first, so that the layout does not change the draws.
    const int64_t number = (place.image * w.out.channels + place.channel) * w.out.positions;
    const double wanted = Draw(seed.Now(), number + place.position) * moments.sum;
    double sum = 0;
    w.Of(place.position).ForEach(w.in_sizes, [&](int64_t position) {
      const T value = plane[position * w.in.position_step()];
      sum += value;
      if (mask[i] >= 0 || !(sum >= wanted)) return;
      mask[i] = position;
      out[i] = value;
    });
  };
  on.ForEach(w.out.size(), Scalar{pool}, 32);
}

template <typename T, typename Loops>
void StochasticGrad(const KernelContext& c, Loops on) {
  const EvenWindows w(c, c.Input("Out@GRAD"));
  const bool is_test = c.Attr<bool>("is_test");
  const T* upstream = c.Input("Out@GRAD").data<T>();
  const T* x = is_test ? c.Input("X").data<T>() : nullptr;
  const int64_t* mask = is_test ? nullptr : c.Input("Mask").data<int64_t>();
  T* x_grad = c.Output("X@GRAD").data<T>();
  const auto gather = [=] PLO_BODY(int64_t i) {
    const Planes::Place place = w.in.Locate(i);
    const Block outputs = w.Around(place.position);
    if (!is_test) {
      x_grad[i] = w.SumPicks(place, outputs, mask, upstream);
      return;
    }
    double sum = 0;
    outputs.ForEach(w.out_sizes, [&](int64_t output) {
      const EvenWindows::Moments m =
          w.MomentsOf(x + w.in.At(place.image, 0, place.channel), output);
      sum += upstream[w.out.At(place.image, output, place.channel)] *
             (2.0 * x[i] - m.squares / m.divisor()) / m.divisor();
    });
    x_grad[i] = Narrow<T>(sum);
  };
  on.ForEach(w.in.size(), Scalar{gather}, 32);
}

REGISTER_OP(stochastic_pool2d, DeclareStochastic);
REGISTER_OP_KERNELS(stochastic_pool2d, Stochastic, PLO_FLOATS);
REGISTER_OP_KERNELS(stochastic_pool2d_grad, StochasticGrad, PLO_FLOATS);

}  // namespace
}  // namespace plo::detail
