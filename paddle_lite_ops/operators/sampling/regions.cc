// roi_align and roi_pool.

#include "math/sampling/regions.h"

#include "math/sampling/bundle_widths.h"
#include "paddle_lite_ops/operators/common/finite_attr.h"
#include "paddle_lite_ops/operators/common/images.h"
#include "paddle_lite_ops/operators/common/kernel_adapter.h"

namespace plo::detail {
namespace {

constexpr int kMostBins = 1 << 15;

void DeclareRegions(OpMaker& op, const std::string& comment) {
  op.AddComment(comment +
                "\n\nA box of the image -1 gives zeros. Any other that has no image, or is not "
                "finite, raises a ValueError; on a GPU, at the next call that brings a result to "
                "the host.");
  op.AddInput("X", "[batch, channels, height, width], or channels last: see data_format.")
      .InEitherOrder();
  op.AddInput("ROIs",
              "Floating-point rows (x1, y1, x2, y2). Without RoisLod or BatchIndices, either the "
              "batch is one image or each row has the number of its image in front.")
      .WithoutGradient();
  op.AddInput("RoisLod", "Integers: where each image's boxes start, and then where the last end.")
      .AsDispensable();
  op.AddInput("BatchIndices", "Integers: the image of each box.").AsDispensable();
  op.AddOutput(
      "Out",
      "[boxes, channels, pooled_height, pooled_width], in the layout and memory order of X.");
  for (const auto& [name, doc] : {std::pair("pooled_height", "The rows of bins."),
                                  {"pooled_width", "The columns of bins."}}) {
    op.AddAttr<int>(name, doc).SetDefault(1).GreaterThan(0).EqualLessThan(kMostBins);
  }
  AddFinite(op, "spatial_scale", "Turns the boxes' units into cells.", 1).GreaterThan(0);
  AddLayout(op, "data_format", 2);
}

void InferRegions(ShapeContext& c) {
  const bool last = NamesChannelsLast(c, "data_format");
  c.RequireDType("X", Floats::List());
  c.RequireDType("ROIs", Floats::List());
  const Shape sizes = RequireSpatialSizes(c, "X", last, 2, 2);
  c.Require(sizes[0] * sizes[1] <= INT32_MAX / 2, "X", "must have planes of under 2^30 cells");
  const VarInfo& x = c.Input("X");
  const Shape& boxes = c.Input("ROIs").shape();
  c.Require(boxes.size() == 2, "ROIs", "must have 2 axes");
  c.Require(Max(boxes[0], x.shape()[0]) <= INT32_MAX, "ROIs",
            "must have under 2^31 boxes, of as few images");
  PLO_ENFORCE(!c.HasInput("RoisLod") || !c.HasInput("BatchIndices"),
              "RoisLod and BatchIndices exclude each other");
  if (c.HasInput("RoisLod") || c.HasInput("BatchIndices")) {
    const char* slot = c.HasInput("RoisLod") ? "RoisLod" : "BatchIndices";
    const Dim length = c.HasInput("RoisLod") ? x.shape()[0] + 1 : boxes[0];
    c.RequireDType(slot, {DType::kInt32, DType::kInt64});
    c.Require(SameShape(c.Input(slot).shape(), {length}), slot, "must be a list of {}", length);
    c.Require(boxes[1] == 4, "ROIs", "must have 4 columns");
  } else {
    c.Require(boxes[1] == 5 || (boxes[1] == 4 && x.shape()[0] == 1), "ROIs",
              "must have 5 columns, or 4 with RoisLod, BatchIndices or a batch of one image");
  }
  Shape shape = WithSpatialSizes(x.shape(), last,
                                 {c.Attr<int>("pooled_height"), c.Attr<int>("pooled_width")});
  shape[0] = boxes[0];
  c.SetOutput("Out", shape, x.dtype(), x.order());
}

void DeclareRoiAlign(OpMaker& op) {
  DeclareRegions(op, "Cuts each box into bins, and averages bilinear samples in each.");
  op.AddAttr<int>("sampling_ratio",
                  "A bin's samples on each axis. Unless positive, its length in cells, rounded up.")
      .SetDefault(-1)
      .EqualLessThan(kMostBins);
  op.AddAttr<bool>("aligned",
                   "Cells have their centres at half-integers. Otherwise at integers, and a box is "
                   "at least one cell long.")
      .SetDefault(false);
  op.SetInferShape(InferRegions);
  op.AddGradOp().Reads("ROIs").Reads("RoisLod").Reads("BatchIndices").ReadsGrad("Out");
}

void DeclareRoiPool(OpMaker& op) {
  DeclareRegions(
      op,
      "Rounds each box to whole cells, cuts it into bins, and takes the maximum of each. "
      "NaN is passed over, and an empty bin gives 0.");
  op.AddOutput("Argmax", "int64: each maximum's position in its plane, or -1.")
      .AsIntermediate()
      .AsDispensable();
  op.SetInferShape([](ShapeContext& c) {
    InferRegions(c);
    c.SetOutput("Argmax", c.Output("Out").shape(), DType::kInt64, c.Output("Out").order());
  });
  op.AddGradOp()
      .Reads("ROIs")
      .Reads("RoisLod")
      .Reads("BatchIndices")
      .Reads("Argmax")
      .ReadsGrad("Out");
}

template <bool kTakesMax, bool kBackward>
class RegionPlan : public KernelPlan {
 public:
  explicit RegionPlan(const KernelRequest& request) {
    const bool last = NamesChannelsLast(request, "data_format");
    const TensorInfo &x = request.Input("X"), &boxes = request.Input("ROIs");
    std::tie(p_.in, p_.out) =
        PlanesOf(x, kBackward ? request.Input("Out@GRAD") : request.Output("Out"), last);
    std::ranges::copy(SpatialSizes<int64_t>(x.shape(), last), p_.sizes.begin());
    p_.bins = {request.Attr<int>("pooled_height"), request.Attr<int>("pooled_width")};
    p_.dtype = x.dtype();
    p_.box_dtype = boxes.dtype();
    p_.images = boxes.shape()[1] == 5 ? BoxImages::kFirstColumn : BoxImages::kOnlyOne;
    for (const auto& [slot, kind] :
         {std::pair("RoisLod", BoxImages::kOffsets), {"BatchIndices", BoxImages::kIndices}}) {
      if (!request.HasInput(slot)) continue;
      images_ = slot;
      p_.images = kind;
      p_.wide_images = request.Input(slot).dtype() == DType::kInt64;
    }
    p_.scale = request.Attr<double>("spatial_scale");
    p_.takes_max = kTakesMax;
    if (!kTakesMax) {
      p_.samples = std::max(request.Attr<int>("sampling_ratio"), 0);
      p_.aligned = request.Attr<bool>("aligned");
    }

    AlignInputs();
    if (!kTakesMax && PaysToTurnBoxes(request.place().device, p_.dtype, p_.in, p_.out, kBackward)) {
      p_.in.last = p_.out.last = true;
      for (const char* slot : {"X", "Out", "Out@GRAD", "X@GRAD"}) PutChannelsLast(slot);
    }
    Workspace rehearsal = Workspace::ForRehearsal();
    kRun({request.place().device}, p_, {}, rehearsal);
    SetWorkspaceSize(rehearsal.used());
  }

  void Run(const KernelContext& c) const override {
    const void* winners = nullptr;
    if (kTakesMax) winners = kBackward ? c.Input("Argmax").data() : DataOrNull(c, "Argmax");
    Workspace workspace(c.workspace(), workspace_size());
    kRun(TargetOf(c), p_,
         {c.Input("ROIs").data(), images_ == nullptr ? nullptr : c.Input(images_).data(),
          c.Input(kBackward ? "Out@GRAD" : "X").data(),
          c.Output(kBackward ? "X@GRAD" : "Out").data(),
          static_cast<int64_t*>(const_cast<void*>(winners))},
         workspace);
  }

 private:
  static constexpr auto kRun = kBackward ? PoolRegionsGradient : PoolRegions;

  RegionProblem p_{};
  const char* images_ = nullptr;
};

REGISTER_OP(roi_align, DeclareRoiAlign);
REGISTER_OP(roi_pool, DeclareRoiPool);
PLO_REGISTER_KERNEL_TABLE(roi_align, PortableKernels<RegionPlan<false, false>>());
PLO_REGISTER_KERNEL_TABLE(roi_align_grad, PortableKernels<RegionPlan<false, true>>());
PLO_REGISTER_KERNEL_TABLE(roi_pool, PortableKernels<RegionPlan<true, false>>());
PLO_REGISTER_KERNEL_TABLE(roi_pool_grad, PortableKernels<RegionPlan<true, true>>());

}  // namespace
}  // namespace plo::detail
