#include "math/loops/planes.h"
#include "paddle_lite_ops/operators/common/kernel_adapter.h"
#include "paddle_lite_ops/operators/common/random_attrs.h"

namespace plo::detail {
namespace {

void DeclareDropout(OpMaker& op) {
  op.AddComment(
      "Sets elements to 0 at random. Both devices and both memory orders drop the same ones.");
  op.AddInput("X", "A floating-point tensor.").InEitherOrder();
  op.AddOutput("Out", "The result, in the memory order of X.");
  op.AddOutput("Mask", "In training, uint8: 1 where the element is kept.")
      .AsIntermediate()
      .AsDispensable();
  op.AddAttr<double>("dropout_prob", "The chance that an element is dropped.")
      .EqualGreaterThan(0)
      .EqualLessThan(1)
      .SetDefault(0.5);
  op.AddAttr<std::string>("dropout_implementation",
                          "How the mean is kept: by scaling down in a test, or as in PyTorch by "
                          "scaling up in training.")
      .InEnum({"downgrade_in_infer", "upscale_in_train"})
      .SetDefault("downgrade_in_infer");
  op.AddAttr<bool>("is_test", "Drop nothing.").SetDefault(false);
  op.AddAttr<bool>("fix_seed", "Drop the same elements at every step.").SetDefault(false);
  AddSeedAndStep(op);
  op.SetInferShape([](ShapeContext& c) {
    const VarInfo& x = c.Input("X");
    c.RequireDType("X", Floats::List());
    RequireStep(c);
    c.SetOutputs("Out", {x});
    if (!c.Attr<bool>("is_test")) c.SetOutput("Mask", x.shape(), DType::kUInt8, x.order());
  });
  op.AddGradOp().Reads("Mask").ReadsGrad("Out");
}

template <typename W>
struct Keep {
  explicit Keep(const KernelContext& c) {
    const double kept = 1 - c.Attr<double>("dropout_prob");
    const bool scales_up = c.Attr<std::string>("dropout_implementation") == "upscale_in_train";
    if (scales_up != c.Attr<bool>("is_test")) factor = static_cast<W>(scales_up ? 1 / kept : kept);
  }

  PLO_BODY W operator()(W value) const { return value * factor; }
  PLO_BODY W operator()(W value, uint8_t is_kept) const {
    return is_kept != 0 ? value * factor : 0;
  }

  W factor = 1;
};

struct DrawMask {
  using IsScalar = void;

  PLO_BODY void operator()(int64_t i) const {
    int64_t number = i;
    if (planes.last) {
      const Planes::Place place = planes.Locate(i);
      number = (place.image * planes.channels + place.channel) * planes.positions + place.position;
    }
    mask[i] = Draw(seed.Now(), number) >= chance;
  }

  Planes planes;
  Seed seed;
  double chance;
  uint8_t* mask;
};

template <typename T, typename Loops>
void Dropout(const KernelContext& c, Loops on) {
  const InputTensor x = c.Input("X");
  const Keep<Compute<T>> keep(c);
  T* out = c.Output("Out").data<T>();
  if (c.Attr<bool>("is_test")) return on.Map(x.numel(), keep, out, x.data<T>());
  Planes planes{};
  if (x.order() == MemoryOrder::kChannelsLast)
    planes = {x.shape()[0], x.numel() / x.shape()[0] / x.shape()[1], x.shape()[1], true};
  const Seed seed = c.Attr<bool>("fix_seed") ? Seed{c.Attr<int64_t>("seed")} : SeedOf(c);
  auto* mask = c.HasOutput("Mask") ? c.Output("Mask").data<uint8_t>()
                                   : on.template Scratch<uint8_t>(x.numel());
  on.ForEach(x.numel(), DrawMask{planes, seed, c.Attr<double>("dropout_prob"), mask}, 8);
  on.Map(x.numel(), keep, out, x.data<T>(), static_cast<const uint8_t*>(mask));
}

template <typename T, typename Loops>
void DropoutGrad(const KernelContext& c, Loops on) {
  const InputTensor upstream = c.Input("Out@GRAD");
  const Keep<Compute<T>> keep(c);
  T* gradient = c.Output("X@GRAD").data<T>();
  if (c.Attr<bool>("is_test")) return on.Map(upstream.numel(), keep, gradient, upstream.data<T>());
  on.Map(upstream.numel(), keep, gradient, upstream.data<T>(), c.Input("Mask").data<uint8_t>());
}

REGISTER_OP(dropout, DeclareDropout);
REGISTER_OP_KERNELS(dropout, Dropout, PLO_FLOATS);
REGISTER_OP_KERNELS(dropout_grad, DropoutGrad, PLO_FLOATS);

}  // namespace
}  // namespace plo::detail
