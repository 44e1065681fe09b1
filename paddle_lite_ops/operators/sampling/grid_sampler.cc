#include <limits>

#include "math/sampling/bundle_widths.h"
#include "math/sampling/grid_sample.h"
#include "paddle_lite_ops/operators/common/choice_attr.h"
#include "paddle_lite_ops/operators/common/images.h"
#include "paddle_lite_ops/operators/common/kernel_adapter.h"

namespace plo::detail {
namespace {

ChoiceAttr<Filter> GridMode() { return {"mode", {"nearest", "bilinear", "bicubic"}}; }
ChoiceAttr<GridPadding> PaddingMode() {
  return {"padding_mode", {"zeros", "border", "reflection"}};
}

void DeclareGridSampler(OpMaker& op) {
  op.AddComment("Reads images or volumes at the points of a grid.");
  op.AddInput("X", "[batch, channels, height, width], or with a depth too; see data_format.")
      .InEitherOrder();
  op.AddInput("Grid",
              "[batch, the spatial sizes of Output, 2 or 3], in the dtype of X. A point is (x, y) "
              "or (x, y, z), where -1 and 1 are the ends of each axis.");
  op.AddOutput("Output", "The samples, in the memory order of X.");
  GridMode().Add(op, "The filter, for volumes too. nearest rounds half to even.", Filter::kLinear);
  PaddingMode().Add(op, "What lies beyond the ends.");
  op.AddAttr<bool>("align_corners", "The ends are the outer cells' centres, and not their edges.")
      .SetDefault(true);
  op.AddAttr<std::string>("nan_policy",
                          "Whether a point that the padding leaves NaN or infinite gives NaN or 0. "
                          "Under nearest it always gives 0.")
      .InEnum({"propagate", "ignore"})
      .SetDefault("propagate");
  AddLayout(op, "data_format");
  op.SetInferShape([](ShapeContext& c) {
    const bool last = NamesChannelsLast(c, "data_format");
    c.RequireDType("X", Floats::List());
    c.RequireDType("Grid", {c.Input("X").dtype()});
    const Shape sizes = RequireSpatialSizes(c, "X", last, 2, 3);
    const auto rank = std::ssize(sizes);
    c.Require(sizes[0] * sizes[1] * (rank == 3 ? sizes[2] : 1) <= INT32_MAX, "X",
              "must have planes of under 2^31 cells");
    const VarInfo& x = c.Input("X");
    const Shape& grid = c.Input("Grid").shape();
    c.Require(grid.size() == x.shape().size(), "Grid", "must have {} axes, as X has", rank + 2);
    c.Require(grid[0] == x.shape()[0], "Grid", "must have the batch of X, {}", x.shape()[0]);
    c.Require(grid.back() == rank, "Grid", "must have {} coordinates on its last axis", rank);
    c.SetOutput("Output", WithSpatialSizes(x.shape(), last, SpatialSizes<Dim>(grid, true)),
                x.dtype(), x.order());
  });
  op.AddGradOp().Reads("X").Reads("Grid").ReadsGrad("Output");
}

template <bool kBackward>
class GridSamplerPlan : public KernelPlan {
 public:
  explicit GridSamplerPlan(const KernelRequest& request) : p_(ProblemOf(request)) {
    AlignInputs();
    if (kBackward && p_.filter != Filter::kCubic &&
        PaysToTurn(request.place().device, p_.dtype, p_.in, p_.out)) {
      p_.in.last = p_.out.last = true;
      for (const char* slot : {"X", "Output@GRAD", "X@GRAD"}) PutChannelsLast(slot);
    }
    if (!kBackward) return;
    if (!request.WantsOutput("Grid@GRAD")) SkipInput("X");
    if (!request.WantsOutput("X@GRAD")) return;
    Workspace rehearsal = Workspace::ForRehearsal();
    GridSampleInputGradient({request.place().device}, p_, nullptr, nullptr, nullptr, rehearsal);
    SetWorkspaceSize(rehearsal.used());
  }

  void Run(const KernelContext& c) const override {
    const void *x = c.Input("X").data(), *grid = c.Input("Grid").data();
    if (!kBackward) return GridSample(TargetOf(c), p_, x, grid, c.Output("Output").data());
    const void* upstream = c.Input("Output@GRAD").data();
    if (c.HasOutput("Grid@GRAD"))
      GridSampleGridGradient(TargetOf(c), p_, x, grid, upstream, c.Output("Grid@GRAD").data());
    Workspace workspace(c.workspace(), workspace_size());
    if (c.HasOutput("X@GRAD"))
      GridSampleInputGradient(TargetOf(c), p_, grid, upstream, c.Output("X@GRAD").data(),
                              workspace);
  }

 private:
  static GridProblem ProblemOf(const KernelRequest& request) {
    const bool last = NamesChannelsLast(request, "data_format");
    const TensorInfo& x = request.Input("X");
    const auto [in, out] =
        PlanesOf(x, kBackward ? request.Input("Output@GRAD") : request.Output("Output"), last);
    const auto sizes = SpatialSizes<int64_t>(x.shape(), last);
    const Filter filter = GridMode().Read(request);
    const bool gives_nan =
        filter != Filter::kNearest && request.Attr<std::string>("nan_policy") == "propagate";
    GridProblem p{.in = in,
                  .out = out,
                  .rank = static_cast<int>(sizes.size()),
                  .sizes = {1, 1, 1},
                  .out_width = request.Input("Grid").shape()[sizes.size()],
                  .dtype = x.dtype(),
                  .filter = filter,
                  .padding = PaddingMode().Read(request),
                  .corners = request.Attr<bool>("align_corners"),
                  .not_finite = gives_nan ? std::numeric_limits<double>::quiet_NaN() : 0};
    std::copy(sizes.rbegin(), sizes.rend(), p.sizes.begin());
    return p;
  }

  GridProblem p_;
};

REGISTER_OP(grid_sampler, DeclareGridSampler);
PLO_REGISTER_KERNEL_TABLE(grid_sampler, PortableKernels<GridSamplerPlan<false>>());
PLO_REGISTER_KERNEL_TABLE(grid_sampler_grad, PortableKernels<GridSamplerPlan<true>>());

}  // namespace
}  // namespace plo::detail
