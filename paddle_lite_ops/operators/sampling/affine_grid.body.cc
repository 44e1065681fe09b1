#include <array>

#include "paddle_lite_ops/op.h"

namespace plo::detail {
namespace {

using List = std::vector<int64_t>;

void DeclareAffineGrid(OpMaker& op) {
  op.AddComment("A grid for `grid_sampler`: Theta times (x, y, 1) or (x, y, z, 1), for each cell.");
  op.AddInput("Theta", "[batch, 2, 3], or [batch, 3, 4] for volumes.");
  op.AddInput("Like",
              "Channels-first images that give the spatial sizes. Their values are not read.")
      .AsDispensable()
      .AsShapeOnly()
      .InEitherOrder();
  op.AddOutput("Output", "[batch, the spatial sizes, 2 or 3].");
  op.AddAttr<List>("output_shape",
                   "The shape of such images, unless Like is given. Its first two entries are not "
                   "used.")
      .SetDefault({});
  op.AddAttr<bool>(
        "align_corners",
        "-1 and 1 are the outer cells' centres, and not their edges. A lone cell is at 0.")
      .SetDefault(true);
  op.SetInferShape([](ShapeContext& c) {
    c.RequireDType("Theta", Floats::List());
    const char* source = c.HasInput("Like") ? "Like" : "output_shape";
    const auto listed = c.Attr<List>("output_shape");
    Shape shape =
        c.HasInput("Like") ? c.Input("Like").shape() : Shape(listed.begin(), listed.end());
    const int64_t rank = std::ssize(shape) - 2;
    c.Require(rank == 2 || rank == 3, source,
              "must give a batch, channels and 2 or 3 spatial sizes");
    const Shape& theta = c.Input("Theta").shape();
    c.Require(!theta.empty() && SameShape(theta, {theta.empty() ? 0 : theta[0], rank, rank + 1}),
              "Theta", "must be [batch, {}, {}]", rank, rank + 1);
    shape.erase(shape.begin());
    for (int64_t i = 1; i <= rank; ++i)
      c.Require(shape[i] >= 0, source, "must have no negative size");
    shape[0] = theta[0];
    shape.emplace_back(rank);
    c.SetOutput("Output", shape, c.Input("Theta").dtype());
  });
  op.AddGradOp().ReadsGrad("Output").SetGradMaker([](GradContext& g) {
    const VarMap inputs = {{"Theta", {g.OutputGrad("Theta@GRAD")}}, {"Like", g.Inputs("Like")}};
    g.SetInputGrad("Output@GRAD", g.Append("affine_grid", inputs, g.Attrs()).at("Output")[0]);
  });
}

// The cells of a grid, before Theta.
struct BaseGrid {
  BaseGrid(const KernelContext& c, const List& shape) : rank(static_cast<int>(shape.back())) {
    for (int axis = 0; axis < rank; ++axis) {
      sizes[axis] = shape[rank - axis];
      pitches[axis] = std::exchange(points, points * sizes[axis]);
      steps[axis] = 2.0 / static_cast<double>(Max(sizes[axis] - c.Attr<bool>("align_corners"), 1));
    }
  }

  // The entry of (x, y, 1) or (x, y, z, 1) at a point.
  PLO_HOST_DEVICE double At(int64_t point, int axis) const {
    if (axis == rank) return 1;
    const int64_t row = Quotient(point, pitches[axis]);
    const int64_t cell = row - Quotient(row, sizes[axis]) * sizes[axis];
    return static_cast<double>(2 * cell + 1 - sizes[axis]) * steps[axis] / 2;
  }

  int rank;
  int64_t points = 1;
  std::array<int64_t, 3> sizes{}, pitches{};
  std::array<double, 3> steps{};
};

template <typename T, typename Loops>
void AffineGrid(const KernelContext& c, Loops on) {
  const BaseGrid base(c, c.Output("Output").shape());
  const T* theta = c.Input("Theta").data<T>();
  T* out = c.Output("Output").data<T>();
  const auto make_point = [=] PLO_BODY(int64_t i) {
    const int rank = base.rank;
    const int64_t image = Quotient(i, base.points), point = i - image * base.points;
    const double x = base.At(point, 0), y = base.At(point, 1), z = base.At(point, 2);
    for (int axis = 0; axis < rank; ++axis) {
      const T* row = theta + (image * rank + axis) * (rank + 1);
      out[i * rank + axis] = Narrow<T>(row[0] * x + row[1] * y + row[2] * z +
                                       (rank == 3 ? static_cast<double>(row[3]) : 0));
    }
  };
  on.ForEach(c.Output("Output").numel() / base.rank, make_point, 32);
}

template <typename T, typename Loops>
void AffineGridGrad(const KernelContext& c, Loops on) {
  const BaseGrid base(c, c.Input("Output@GRAD").shape());
  const T* upstream = c.Input("Output@GRAD").data<T>();
  T* theta_grad = c.Output("Theta@GRAD").data<T>();
  on.SumAcross(
      {1, c.Output("Theta@GRAD").numel(), base.points},
      [=] PLO_BODY(int64_t i, int64_t entry) {
        const int64_t point = i - entry * base.points;
        const int64_t row = base.rank == 2 ? entry / 3 : entry / 4;
        const int64_t image = base.rank == 2 ? row / 2 : row / 3;
        return upstream[(image * (base.points - 1) + point) * base.rank + row] *
               base.At(point, static_cast<int>(entry - row * (base.rank + 1)));
      },
      [=] PLO_BODY(int64_t entry, double sum) { theta_grad[entry] = Narrow<T>(sum); });
}

REGISTER_OP(affine_grid, DeclareAffineGrid);
REGISTER_OP_KERNELS(affine_grid, AffineGrid, PLO_FLOATS);
REGISTER_OP_KERNELS(affine_grid_grad, AffineGridGrad, PLO_FLOATS);

}  // namespace
}  // namespace plo::detail
