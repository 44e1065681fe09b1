#include <algorithm>
#include <cmath>
#include <limits>

#include "paddle_lite_ops/operators/common/random_attrs.h"
#include "paddle_lite_ops/operators/pooling/picks.h"

namespace plo::detail {
namespace {

using List = std::vector<int64_t>;

template <typename T>
std::vector<T> PerAxis(const AttrReader& attrs, const char* name, size_t rank) {
  const std::vector<T> list = attrs.Attr<std::vector<T>>(name);
  PLO_ENFORCE(list.size() == 1 || list.size() == rank,
              "{} must have 1 entry, or {} for the axes of X, got {}", name, rank, list);
  return list.size() == 1 ? std::vector<T>(rank, list[0]) : list;
}

void InferFractional(ShapeContext& c) {
  const bool last = NamesChannelsLast(c, "data_format");
  c.RequireDType("X", Floats::List());
  RequireStep(c);
  const Shape from = RequireSpatialSizes(c, "X", last, 1, 3);
  const size_t rank = from.size();
  const VarInfo& x = c.Input("X");
  Shape to;
  if (c.HasInput("Like")) {
    to = RequireSpatialSizes(c, "Like", last, rank, rank);
  } else if (c.HasAttr("output_size")) {
    for (const int64_t size : PerAxis<int64_t>(c, "output_size", rank)) to.emplace_back(size);
  } else {
    PLO_ENFORCE(c.HasAttr("output_ratio"), "one of Like, output_size and output_ratio is required");
    for (const double ratio : PerAxis<double>(c, "output_ratio", rank))
      to.push_back(from[to.size()] * ratio);
  }
  const List window = PerAxis<int64_t>(c, "ksize", rank);
  for (size_t i = 0; i < rank; ++i) {
    c.Require(to[i] > 0 && to[i] + window[i] - 1 <= from[i], "X",
              "must have room for {} distinct windows of {}", to, window);
  }
  if (c.HasInput("Samples")) {
    const Shape shape = {x.shape()[0], x.shape()[last ? rank + 1 : 1], std::ssize(from)};
    c.RequireDType("Samples", {x.dtype()});
    c.Require(SameShape(c.Input("Samples").shape(), shape), "Samples", "must have the shape {}",
              shape);
  }
  c.SetOutput("Out", WithSpatialSizes(x.shape(), last, to), x.dtype(), x.order());
  c.SetOutput("Mask", c.Output("Out").shape(), DType::kInt64, x.order());
}

void DeclareFractional(OpMaker& op) {
  op.AddComment(
      "Max pooling over windows at uneven, random strides, on 1 to 3 axes.\n\n"
      "With a = (size - ksize) / (output size - 1) and a plane's sample u, window o starts at "
      "floor((o + u) a) - floor(u a), and the last at size - ksize. NaN wins.");
  op.AddInput("X", "Floating-point images; see data_format.").InEitherOrder();
  op.AddInput(
        "Samples",
        "[batch, channels, spatial axes], in the dtype of X, from 0 to 1. By default they are "
        "drawn.")
      .AsDispensable()
      .WithoutGradient();
  op.AddInput("Like", "Gives the spatial sizes of Out. Its values are not read.")
      .AsDispensable()
      .AsShapeOnly()
      .InEitherOrder();
  op.AddOutput("Out", "The maxima, in the memory order of X.");
  op.AddOutput("Mask", "int64: the position of each within its plane.");
  op.AddAttr<std::vector<int>>("ksize", "The window's sizes, or one for all.").GreaterThan(0);
  op.AddAttr<List>("output_size", "The spatial sizes of Out, unless Like is given.")
      .AsOptional()
      .GreaterThan(0);
  op.AddAttr<std::vector<double>>("output_ratio", "Failing both, what multiplies those of X.")
      .AsOptional()
      .GreaterThan(0)
      .EqualLessThan(1);
  AddLayout(op, "data_format");
  AddSeedAndStep(op);
  op.SetInferShape(InferFractional);
  op.AddGradOp().Reads("Mask").ReadsGrad("Out").SetGradMaker([](GradContext& g) {
    const VarMap inputs = {{"X", {g.OutputGrad("X@GRAD")}}, {"Indices", {g.Input("Mask")}}};
    const AttributeMap attrs = {{"data_format", g.Attr<std::string>("data_format")}};
    g.SetInputGrad("Out@GRAD", g.Append("gather_from_planes", inputs, attrs).at("Out")[0]);
  });
}

template <typename Real>
struct UnevenWindows : PooledImages {
  template <typename Tensor>
  UnevenWindows(const KernelContext& c, const Tensor& pooled)
      : PooledImages(c, pooled),
        rank(static_cast<int>(pooled.shape().size()) - 2),
        window(TripleOf(PerAxis<int64_t>(c, "ksize", rank))) {
    for (int axis = 0; axis < 3; ++axis) {
      const int64_t room = in_sizes[axis] - window[axis], gaps = out_sizes[axis] - 1;
      strides[axis] = gaps == 0 ? 0 : static_cast<Real>(room) / static_cast<Real>(gaps);
      per_cell[axis] = gaps == 0 ? 0 : static_cast<double>(gaps) / static_cast<double>(room);
    }
  }

  PLO_HOST_DEVICE int64_t Start(int axis, int64_t o, Real sample) const {
    const int64_t last = in_sizes[axis] - window[axis];
    if (o == out_sizes[axis] - 1) return last;
    sample = sample > 0 ? Min(sample, Real{1}) : 0;
    return Min(static_cast<int64_t>((static_cast<Real>(o) + sample) * strides[axis]) -
                   static_cast<int64_t>(sample * strides[axis]),
               last);
  }

  // The outputs whose windows may hold a cell, whatever the samples: each starts within a cell of
  // o strides, and a little more for the rounding.
  PLO_HOST_DEVICE Block Around(const Triple& cell) const {
    Block block{};
    for (int axis = 0; axis < 3; ++axis) {
      const auto at = static_cast<double>(cell[axis]);
      const double slack = static_cast<double>(in_sizes[axis]) * 0x1p-20;
      const double low = (at - static_cast<double>(window[axis]) - slack) * per_cell[axis];
      block.first[axis] = low > 0 ? static_cast<int64_t>(low) + 1 : 0;
      block.end[axis] =
          Min(static_cast<int64_t>((at + 1 + slack) * per_cell[axis]) + 1, out_sizes[axis]);
    }
    return block;
  }

  int rank;
  Triple window;
  std::array<Real, 3> strides{};
  std::array<double, 3> per_cell{};
};

template <typename T, typename Loops>
void Fractional(const KernelContext& c, Loops on) {
  using Real = Compute<T>;
  const UnevenWindows<Real> w(c, c.Output("Out"));
  const T* x = c.Input("X").data<T>();
  const T* samples = c.HasInput("Samples") ? c.Input("Samples").data<T>() : nullptr;
  const Seed seed = SeedOf(c);
  T* out = c.Output("Out").data<T>();
  auto* mask = c.Output("Mask").data<int64_t>();
  // On the CPU a call makes a row, whose windows have all but their columns in common.
  const int64_t run = Loops::kOnGpu || w.out.last ? 1 : w.out_sizes[2];
  const auto pool = [=] PLO_BODY(int64_t call) {
    const Planes::Place place = w.out.Locate(call * run);
    const Triple cell = CellAt(place.position, w.out_sizes);
    Block block{{0, 0, 0}, {1, 1, 1}};
    Real sample = 0;
    for (int axis = 3 - w.rank; axis < 3; ++axis) {
      const int64_t number = (place.image * w.in.channels + place.channel + 1) * w.rank + axis - 3;
      sample = samples != nullptr ? static_cast<Real>(samples[number])
                                  : static_cast<Real>(Draw(seed.Now(), number));
      block.first[axis] = w.Start(axis, cell[axis], sample);
      block.end[axis] = block.first[axis] + w.window[axis];
    }
    const T* plane = x + w.in.At(place.image, 0, place.channel);
    const int64_t step = w.in.position_step();
    for (int64_t k = 0; k < run; ++k) {
      block.first[2] = w.Start(2, cell[2] + k, sample);
      block.end[2] = block.first[2] + w.window[2];
      Real best = -std::numeric_limits<Real>::infinity();
      int64_t winner =
          (block.first[0] * w.in_sizes[1] + block.first[1]) * w.in_sizes[2] + block.first[2];
      block.ForEach(w.in_sizes, [&](int64_t position) {
        const Real value = plane[position * step];
        // Arithmetic, as no processor can predict such a branch.
        winner += (position - winner) * ((value > best) | std::isnan(value));
        best = std::isnan(value) ? value : Max(best, value);
      });
      out[call * run + k] = Narrow<T>(best);
      mask[call * run + k] = winner;
    }
  };
  on.ForEach(w.out.size() / run, Scalar{pool}, 16 * run);
}

// A thread of the CPU takes whole planes, and adds in the order that the gather does.
template <typename T>
void ScatterByPlanes(const PooledImages& w, const int64_t* mask, const T* upstream, T* x_grad) {
  cpu::ForEachIndex(w.in.images * w.in.channels, w.in.positions, [&](int64_t plane) {
    T* to = x_grad + plane * w.in.positions;
    std::fill_n(to, w.in.positions, 0);
    for (int64_t i = plane * w.out.positions; i < (plane + 1) * w.out.positions; ++i) {
      if (mask[i] >= 0 && mask[i] < w.in.positions) to[mask[i]] += upstream[i];
    }
  });
}

template <typename T, typename Loops>
void FractionalGrad(const KernelContext& c, Loops on) {
  const UnevenWindows<Compute<T>> w(c, c.Input("Out@GRAD"));
  const T* upstream = c.Input("Out@GRAD").data<T>();
  const auto* mask = c.Input("Mask").data<int64_t>();
  T* x_grad = c.Output("X@GRAD").data<T>();
  if constexpr (!Loops::kOnGpu && sizeof(T) >= 4) {
    if (!w.in.last && on.runs()) return ScatterByPlanes(w, mask, upstream, x_grad);
  }
  const auto gather = [=] PLO_BODY(int64_t i) {
    const Planes::Place place = w.in.Locate(i);
    x_grad[i] = w.SumPicks(place, w.Around(CellAt(place.position, w.in_sizes)), mask, upstream);
  };
  on.ForEach(w.in.size(), Scalar{gather}, 32);
}

REGISTER_OP(fractional_max_pool, DeclareFractional);
REGISTER_OP_KERNELS(fractional_max_pool, Fractional, PLO_FLOATS);
REGISTER_OP_KERNELS(fractional_max_pool_grad, FractionalGrad, PLO_FLOATS);

}  // namespace
}  // namespace plo::detail
