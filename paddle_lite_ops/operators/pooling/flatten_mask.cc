#include "math/pooling/flatten_mask.h"

#include "paddle_lite_ops/operators/common/kernel_adapter.h"

namespace plo::detail {
namespace {

void DeclareFlattenMask(OpMaker& op) {
  op.AddComment(
      "Numbers max pooling's indices over the whole tensor, as ONNX does, instead of each "
      "plane.\n\n"
      "An index outside its plane gives -1.");
  op.AddInput("Mask", "[batch, channels, ...] in int64, with up to 3 spatial axes.");
  op.AddInput("Like", "The tensor that was pooled. Its values are not read.")
      .AsShapeOnly()
      .InEitherOrder();
  op.AddOutput("Out", "The indices.");
  op.AddAttr<bool>("column_major", "Within a plane, the first axis counts fastest.")
      .SetDefault(false);
  op.SetInferShape([](ShapeContext& c) {
    c.RequireDType("Mask", {DType::kInt64});
    const Shape &mask = c.Input("Mask").shape(), &like = c.Input("Like").shape();
    c.Require(mask.size() >= 3 && mask.size() <= 5, "Mask", "must have 3 to 5 axes");
    c.Require(like.size() == mask.size(), "Like", "must have the {} axes of Mask", mask.size());
    c.Require(like[0] == mask[0] && like[1] == mask[1], "Like",
              "must have the batch and the channels of Mask, {}", mask);
    for (size_t i = 2; i < like.size(); ++i)
      c.Require(like[i] > 0, "Like", "must have spatial sizes of at least 1");
    c.SetOutputs("Out", c.Inputs("Mask"));
  });
}

void RunFlattenMask(const KernelContext& c) {
  const InputTensor mask = c.Input("Mask");
  const std::vector<int64_t> like = c.Input("Like").shape();
  const int64_t planes = like[0] * like[1];
  FlattenMask(TargetOf(c), planes, mask.numel() / Max(planes, 1), {like.begin() + 2, like.end()},
              c.Attr<bool>("column_major"), mask.data<int64_t>(), c.Output("Out").data<int64_t>());
}

REGISTER_OP(flatten_mask, DeclareFlattenMask);
PLO_REGISTER_KERNEL_TABLE(flatten_mask, PortableKernels(RunFlattenMask));

}  // namespace
}  // namespace plo::detail
