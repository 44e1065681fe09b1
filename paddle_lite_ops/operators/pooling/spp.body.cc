#include <limits>

#include "paddle_lite_ops/operators/pooling/picks.h"

namespace plo::detail {
namespace {

// The bins of one plane, in the levels below that one.
PLO_HOST_DEVICE int64_t BinsBelow(int level) { return ((int64_t{1} << 2 * level) - 1) / 3; }

void DeclareSpp(OpMaker& op) {
  op.AddComment(
      "Spatial pyramid pooling, by Paddle's rule.\n\n"
      "Level l has 2^l windows on each axis, side by side, each ceil(size / 2^l) long and centred "
      "on the image by padding. A window of only padding gives -inf, or as an average 0.");
  op.AddInput("X", "Floating-point images; see data_format.").InEitherOrder();
  op.AddOutput("Out", "[batch, features]: level after level, each by channel, row and column.");
  op.AddOutput("Mask", "For max, int64: each maximum's position in its plane, or -1.")
      .AsIntermediate()
      .AsDispensable();
  op.AddAttr<int>("pyramid_height", "The number of levels.").GreaterThan(0).EqualLessThan(16);
  op.AddAttr<std::string>("pooling_type", "max passes NaN over; avg counts no padding.")
      .InEnum({"max", "avg"});
  AddLayout(op, "data_format", 2);
  op.SetInferShape([](ShapeContext& c) {
    const bool last = NamesChannelsLast(c, "data_format");
    c.RequireDType("X", Floats::List());
    RequireSpatialSizes(c, "X", last, 2, 2);
    const VarInfo& x = c.Input("X");
    const Shape shape = {x.shape()[0],
                         x.shape()[last ? 3 : 1] * BinsBelow(c.Attr<int>("pyramid_height"))};
    c.SetOutput("Out", shape, x.dtype());
    if (c.Attr<std::string>("pooling_type") == "max") c.SetOutput("Mask", shape, DType::kInt64);
  });
  op.AddGradOp().Reads("Mask").ReadsGrad("Out");
}

struct Pyramid : PooledImages {
  explicit Pyramid(const KernelContext& c)
      : PooledImages(c, c.Input("X")),
        height(c.Attr<int>("pyramid_height")),
        takes_max(c.Attr<std::string>("pooling_type") == "max"),
        features(in.channels * BinsBelow(height)) {}

  PLO_HOST_DEVICE int64_t Window(int level, int axis) const {
    return ((in_sizes[axis] - 1) >> level) + 1;
  }
  PLO_HOST_DEVICE int64_t Padding(int level, int axis) const {
    return ((Window(level, axis) << level) - in_sizes[axis] + 1) / 2;
  }

  // Bins are numbered by row and column.
  PLO_HOST_DEVICE Block Of(int level, int64_t bin) const {
    Block block{{0, bin >> level, bin & ((1 << level) - 1)}, {1, 0, 0}};
    for (int axis = 1; axis < 3; ++axis) {
      const int64_t start = block.first[axis] * Window(level, axis) - Padding(level, axis);
      block.first[axis] = Max(start, 0);
      block.end[axis] = Max(Min(start + Window(level, axis), in_sizes[axis]), block.first[axis]);
    }
    return block;
  }

  PLO_HOST_DEVICE static double CellsOf(const Block& b) {
    return static_cast<double>(Max((b.end[1] - b.first[1]) * (b.end[2] - b.first[2]), 1));
  }

  int height;
  bool takes_max;
  int64_t features;
};

template <typename T, typename Loops>
void Spp(const KernelContext& c, Loops on) {
  const Pyramid p(c);
  const T* x = c.Input("X").data<T>();
  T* out = c.Output("Out").data<T>();
  int64_t* mask = c.HasOutput("Mask") ? c.Output("Mask").data<int64_t>() : nullptr;
  const auto pool = [=] PLO_BODY(int64_t i) {
    const int64_t image = Quotient(i, p.features);
    int64_t rest = i - image * p.features, winner = -1;
    int level = 0;
    for (; rest >= p.in.channels << 2 * level; ++level) rest -= p.in.channels << 2 * level;
    const T* plane = x + p.in.At(image, 0, rest >> 2 * level);
    const Block block = p.Of(level, rest & ((int64_t{1} << 2 * level) - 1));
    double sum = 0, best = -std::numeric_limits<double>::infinity();
    block.ForEach(p.in_sizes, [&](int64_t position) {
      const double value = plane[position * p.in.position_step()];
      sum += value;
      if (!(value > best || (winner < 0 && value == best))) return;
      best = value;
      winner = position;
    });
    out[i] = Narrow<T>(p.takes_max ? best : sum / Pyramid::CellsOf(block));
    if (mask != nullptr) mask[i] = winner;
  };
  on.ForEach(c.Output("Out").numel(), Scalar{pool},
             p.in.positions * p.height / BinsBelow(p.height) + 16);
}

template <typename T, typename Loops>
void SppGrad(const KernelContext& c, Loops on) {
  const Pyramid p(c);
  const T* upstream = c.Input("Out@GRAD").data<T>();
  const int64_t* mask = p.takes_max ? c.Input("Mask").data<int64_t>() : nullptr;
  T* x_grad = c.Output("X@GRAD").data<T>();
  const auto gather = [=] PLO_BODY(int64_t i) {
    const Planes::Place place = p.in.Locate(i);
    const Triple cell = CellAt(place.position, p.in_sizes);
    double sum = 0;
    for (int level = 0; level < p.height; ++level) {
      int64_t bin = 0;
      for (int axis = 1; axis < 3; ++axis)
        bin = (bin << level) + Quotient(cell[axis] + p.Padding(level, axis), p.Window(level, axis));
      const int64_t at = place.image * p.features + p.in.channels * BinsBelow(level) +
                         (place.channel << 2 * level) + bin;
      if (!p.takes_max) sum += upstream[at] / Pyramid::CellsOf(p.Of(level, bin));
      if (p.takes_max && mask[at] == place.position) sum += upstream[at];
    }
    x_grad[i] = Narrow<T>(sum);
  };
  on.ForEach(p.in.size(), Scalar{gather}, 16 * p.height);
}

REGISTER_OP(spp, DeclareSpp);
REGISTER_OP_KERNELS(spp, Spp, PLO_FLOATS);
REGISTER_OP_KERNELS(spp_grad, SppGrad, PLO_FLOATS);

}  // namespace
}  // namespace plo::detail
