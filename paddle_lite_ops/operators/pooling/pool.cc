#include <cmath>

#include "math/pooling/kernels.h"
#include "math/pooling/offsets_to_mask.h"
#include "paddle_lite_ops/operators/common/kernel_adapter.h"
#include "paddle_lite_ops/operators/common/window_attrs.h"

namespace plo::detail {
namespace {

struct PooledSizes {
  Shape out;
  Dim plane;  // Of the input.
  Dim offset_bytes;
};

PooledSizes SizesOfPooling(ShapeContext& c, size_t rank) {
  const size_t first = RequireImages(c, "X", rank);
  Shape shape = c.Input("X").shape();
  std::vector<Dim> lengths;
  Dim plane = 1;
  for (const math::Window<>& given : MakeWindows(ReadPoolingGeometry(c), rank)) {
    const math::Window<Dim> window = given.As<Dim>();
    Dim& size = shape[first + lengths.size()];
    const Dim input = std::exchange(size, math::OutputSize(size, window));
    if ((size > 0).is_false()) {
      c.Require(false, "X", "must be large enough for the window: on axis {}, {}",
                first + lengths.size(), DescribeMisfit(input, window));
    }
    lengths.push_back(WindowLength(input, window));
    plane *= input;
  }
  return {shape, plane, OffsetBytes(lengths, plane)};
}

Dim BytesOfOffsets(const PooledSizes& sizes) {
  Dim bytes = sizes.offset_bytes;
  for (const Dim& size : sizes.out) bytes *= size;
  return bytes;
}

// Sets Out, and Offsets if asked. Returns the size of an input plane.
Dim InferPooling(ShapeContext& c, size_t rank, bool with_offsets) {
  const PooledSizes sizes = SizesOfPooling(c, rank);
  const VarInfo& x = c.Input("X");
  c.SetOutput("Out", sizes.out, x.dtype(), x.order());
  if (with_offsets && IsFloating(x.dtype()))
    c.SetOutput("Offsets", {BytesOfOffsets(sizes)}, DType::kUInt8);
  return sizes.plane;
}

void AddPoolingSlots(OpMaker& op, size_t rank) {
  op.AddInput("X",
              Format("[batch, channels, {}], or channels last: see data_format.", AxisNames(rank)))
      .InEitherOrder();
  op.AddOutput("Out", "One value per window, in the memory order of X.");
}

void AddOffsets(OpMaker& op) { op.AddOutput("Offsets", "Each window's winning tap.").AsPrivate(); }

void AddNanPolicy(OpMaker& op) {
  op.AddAttr<std::string>("nan_policy",
                          "With propagate a NaN is the maximum, and the last one gives the index, "
                          "as in PyTorch. With ignore NaNs are passed over, as in Paddle.")
      .InEnum({"propagate", "ignore"})
      .SetDefault("propagate");
}

template <size_t kRank>
void DeclareMaxPoolWithIndex(OpMaker& op) {
  op.AddComment(Format(
      "{}-D max pooling that also gives where each maximum is.\n\n"
      "Padding never wins. Among equals the first in row-major order wins, and takes the whole "
      "gradient. A window with nothing to choose gives -inf (for integers, the lowest value), "
      "index -1 and no gradient.",
      kRank));
  AddPoolingSlots(op, kRank);
  op.AddOutput("Mask", "Each maximum's flat position within its unpadded (batch, channel) plane.");
  AddOffsets(op);
  AddPoolingGeometry(op, kRank);
  AddNanPolicy(op);
  op.AddAttr<DType>("mask_dtype", "The dtype of Mask.")
      .InEnum({DType::kInt32, DType::kInt64})
      .SetDefault(DType::kInt32);
  op.SetInferShape([](ShapeContext& c) {
    c.RequireDType("X", Numbers::List());
    const Dim plane = InferPooling(c, kRank, true);
    const auto mask_dtype = c.Attr<DType>("mask_dtype");
    PLO_ENFORCE(mask_dtype == DType::kInt64 || !(plane <= kMaxInt32Plane).is_false(),
                kPlaneTooLarge, plane);
    c.SetOutput("Mask", c.Output("Out").shape(), mask_dtype, c.Output("Out").order());
  });
  op.AddGradOp().Reads("X").Reads("Offsets").ReadsGrad("Out");
}

PoolingType TypeOf(const AttrReader& attrs) {
  const auto type = attrs.Attr<std::string>("pooling_type");
  return type == "max" ? PoolingType::kMax : (type == "avg" ? PoolingType::kAvg : PoolingType::kLp);
}

template <size_t kRank>
void DeclarePool(OpMaker& op) {
  op.AddComment(Format(
      "{}-D max, average or Lp pooling.\n\n"
      "Max is that of max_pool{}d_with_index, and the only type that takes integers. Lp is "
      "(sum of |x|^p)^(1/p); a zero's gradient is 0. The average or norm of a window that holds "
      "only padding is 0.",
      kRank, kRank));
  AddPoolingSlots(op, kRank);
  AddOffsets(op);
  op.AddAttr<std::string>("pooling_type", "What a window gives.")
      .InEnum({"max", "avg", "lp"})
      .SetDefault("max");
  AddPoolingGeometry(op, kRank);
  AddNanPolicy(op);
  op.AddAttr<bool>("exclusive",
                   "Whether an average leaves padding out of its divisor. Cells that only "
                   "ceil_mode adds never count.")
      .SetDefault(true);
  op.AddAttr<int64_t>("divisor_override", "If not 0, every average's divisor.")
      .EqualGreaterThan(0)
      .SetDefault(0);
  op.AddAttr<double>("norm_type", "The finite p of Lp pooling.")
      .GreaterThan(0)
      .SetDefault(2)
      .AddCustomChecker(
          [](double p) { PLO_ENFORCE(std::isfinite(p), "norm_type must be finite, got {}", p); });
  op.SetInferShape([](ShapeContext& c) {
    const bool max = TypeOf(c) == PoolingType::kMax;
    c.RequireDType("X", max ? Numbers::List() : Floats::List());
    InferPooling(c, kRank, max);
  });
  op.AddGradOp().Reads("X").Reads("Out").Reads("Offsets").ReadsGrad("Out");
}

template <size_t kRank>
void DeclareOffsetsToMask(OpMaker& op) {
  op.AddComment(Format(
      "The Mask of max_pool{}d_with_index, from the offsets that max pooling keeps for its "
      "gradient.\n\n"
      "Second derivatives in PyTorch use it. The offsets' format may change between releases.",
      kRank));
  op.AddInput("Offsets", "The bytes that pooling kept.");
  op.AddInput("X",
              "The tensor that was pooled, with its axes as they lay in memory. It is not read.")
      .AsShapeOnly();
  op.AddOutput("Mask", "The positions, in int64.");
  AddPoolingGeometry(op, kRank);
  op.SetInferShape([](ShapeContext& c) {
    c.RequireDType("Offsets", {DType::kUInt8});
    const PooledSizes sizes = SizesOfPooling(c, kRank);
    const Shape bytes = {BytesOfOffsets(sizes)};
    c.Require(SameShape(c.Input("Offsets").shape(), bytes), "Offsets", "must have the shape {}",
              bytes);
    c.SetOutput("Mask", sizes.out, DType::kInt64);
  });
}

class OffsetsToMaskPlan : public KernelPlan {
 public:
  explicit OffsetsToMaskPlan(const KernelRequest& request) {
    const LaidOut x = LayOut(request.Input("X"), request);
    problem_ = MakePoolingProblem(x.shape, ReadPoolingGeometry(request), {.layout = x.layout});
    problem_.offset_bytes = problem_.natural_offset_bytes();
  }

  void Run(const KernelContext& c) const override {
    OffsetsToMask(TargetOf(c), problem_, c.Input("Offsets").data(),
                  c.Output("Mask").data<int64_t>());
  }

 private:
  PoolingProblem problem_;
};

// Which of the two declarations an op has.
enum class Family : uint8_t { kWithIndex, kPool };

PoolingProblem ProblemOf(const KernelRequest& request, Family family, bool with_mask,
                         bool with_offsets) {
  const LaidOut x = LayOut(request.Input("X"), request);
  const bool ignore_nan = request.Attr<std::string>("nan_policy") == "ignore";
  math::PoolingOptions options{
      .dtype = request.dtype(),
      .layout = x.layout,
      .nan_policy = ignore_nan ? math::NanPolicy::kIgnore : math::NanPolicy::kPropagate};
  if (family == Family::kPool) {
    options.type = TypeOf(request);
    options.exclusive = request.Attr<bool>("exclusive");
    options.divisor_override = request.Attr<int64_t>("divisor_override");
    options.norm_type = request.Attr<double>("norm_type");
  }
  if (with_mask) options.mask_dtype = request.Attr<DType>("mask_dtype");
  PoolingProblem problem = MakePoolingProblem(x.shape, ReadPoolingGeometry(request), options);
  if (with_offsets) problem.offset_bytes = problem.natural_offset_bytes();
  return problem;
}

class ForwardKernel : public KernelPlan {
 public:
  static const auto& Table() { return PoolingForwardKernels(); }

  static PoolingProblem Problem(const KernelRequest& request, Family family) {
    return ProblemOf(request, family, family == Family::kWithIndex && request.WantsOutput("Mask"),
                     request.WantsOutput("Offsets"));
  }

  ForwardKernel(std::shared_ptr<const ForwardPlan> plan, const PoolingProblem& problem)
      : plan_(std::move(plan)), with_mask_(problem.mask_bytes != 0) {
    SetWorkspaceSize(plan_->workspace_size);
    SkipOutput("Mask");
    if (plan_->uses_offsets) ProvideOutput("Offsets");
  }

  void Run(const KernelContext& c) const override {
    plan_->run({c.Input("X").data(), c.Output("Out").data(),
                with_mask_ ? c.Output("Mask").data() : nullptr,
                plan_->uses_offsets ? c.Output("Offsets").data() : nullptr, c.workspace(),
                c.stream()});
  }

 private:
  std::shared_ptr<const ForwardPlan> plan_;
  bool with_mask_;
};

class BackwardKernel : public KernelPlan {
 public:
  static const auto& Table() { return PoolingBackwardKernels(); }

  static PoolingProblem Problem(const KernelRequest& request, Family family) {
    return ProblemOf(request, family, false, request.HasInput("Offsets"));
  }

  BackwardKernel(std::shared_ptr<const BackwardPlan> plan, const PoolingProblem& /*problem*/)
      : plan_(std::move(plan)) {
    SetWorkspaceSize(plan_->workspace_size);
    if (!plan_->reads_x) SkipInput("X");
    if (!plan_->reads_out) SkipInput("Out");
    if (!plan_->uses_offsets) SkipInput("Offsets");
  }

  void Run(const KernelContext& c) const override {
    plan_->run({c.Input("X").data(), plan_->reads_out ? c.Input("Out").data() : nullptr,
                plan_->uses_offsets ? c.Input("Offsets").data() : nullptr,
                c.Input("Out@GRAD").data(), c.Output("X@GRAD").data(), c.workspace(), c.stream()});
  }

 private:
  std::shared_ptr<const BackwardPlan> plan_;
};

template <typename Kernel>
KernelTable Import(Family family) {
  KernelTable table = ImportKernels(
      Kernel::Table(), [family](const KernelRequest& request, const auto& planner) -> KernelChoice {
        const PoolingProblem problem = Kernel::Problem(request, family);
        const auto answer = planner(problem);
        if (!answer.plan()) return Decline("{}", answer.reason());
        return std::make_shared<Kernel>(answer.plan(), problem);
      });
  // The libraries give no indices.
  if (family == Family::kWithIndex) {
    std::erase_if(table, [](const auto& row) { return row.priority == kByNameOnly; });
  }
  return table;
}

#define PLO_REGISTER_POOLING(type, declare, family)               \
  REGISTER_OP(type, declare);                                     \
  PLO_REGISTER_KERNEL_TABLE(type, Import<ForwardKernel>(family)); \
  PLO_REGISTER_KERNEL_TABLE(type##_grad, Import<BackwardKernel>(family))

PLO_REGISTER_POOLING(max_pool1d_with_index, DeclareMaxPoolWithIndex<1>, Family::kWithIndex);
PLO_REGISTER_POOLING(max_pool2d_with_index, DeclareMaxPoolWithIndex<2>, Family::kWithIndex);
PLO_REGISTER_POOLING(max_pool3d_with_index, DeclareMaxPoolWithIndex<3>, Family::kWithIndex);
PLO_REGISTER_POOLING(pool1d, DeclarePool<1>, Family::kPool);
PLO_REGISTER_POOLING(pool2d, DeclarePool<2>, Family::kPool);
PLO_REGISTER_POOLING(pool3d, DeclarePool<3>, Family::kPool);

REGISTER_OP(offsets_to_mask1d, DeclareOffsetsToMask<1>);
PLO_REGISTER_KERNEL_TABLE(offsets_to_mask1d, PortableKernels<OffsetsToMaskPlan>());
REGISTER_OP(offsets_to_mask2d, DeclareOffsetsToMask<2>);
PLO_REGISTER_KERNEL_TABLE(offsets_to_mask2d, PortableKernels<OffsetsToMaskPlan>());
REGISTER_OP(offsets_to_mask3d, DeclareOffsetsToMask<3>);
PLO_REGISTER_KERNEL_TABLE(offsets_to_mask3d, PortableKernels<OffsetsToMaskPlan>());

}  // namespace
}  // namespace plo::detail
