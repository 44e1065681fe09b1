#include "paddle_lite_ops/operators/common/images.h"
#include "paddle_lite_ops/operators/common/scalar_body.h"

namespace plo::detail {
namespace {

void DeclareGather(OpMaker& op) {
  op.AddComment("Takes the elements that a Mask names. An index outside its plane gives 0.");
  op.AddInput("X", "Floating-point images with 1 to 3 spatial axes.").InEitherOrder();
  op.AddInput("Indices", "int64 positions within a plane, for the batch and the channels of X.")
      .InEitherOrder();
  op.AddOutput("Out", "Shaped like Indices, in the memory order of X.");
  AddLayout(op, "data_format");
  op.SetInferShape([](ShapeContext& c) {
    const bool last = NamesChannelsLast(c, "data_format");
    c.RequireDType("X", Floats::List());
    c.RequireDType("Indices", {DType::kInt64});
    const size_t rank = RequireSpatialSizes(c, "X", last, 1, 3).size();
    const Shape sizes = RequireSpatialSizes(c, "Indices", last, rank, rank);
    const VarInfo& x = c.Input("X");
    const Shape shape = WithSpatialSizes(x.shape(), last, sizes);
    c.Require(SameShape(c.Input("Indices").shape(), shape), "Indices", "must have the shape {}",
              shape);
    c.RequireOrder("Indices", x.order());
    c.SetOutput("Out", shape, x.dtype(), x.order());
  });
  op.AddGradOp().Reads("Indices").ReadsGrad("Out");
}

struct Sources {
  explicit Sources(const KernelContext& c) : indices(c.Input("Indices").data<int64_t>()) {
    std::tie(in, out) =
        PlanesOf(c.Input("X"), c.Input("Indices"), NamesChannelsLast(c, "data_format"));
  }

  // The element of X that an output takes, or -1.
  PLO_HOST_DEVICE int64_t Of(int64_t i) const {
    const Planes::Place place = out.Locate(i);
    if (indices[i] < 0 || indices[i] >= in.positions) return -1;
    return in.At(place.image, indices[i], place.channel);
  }

  const int64_t* indices;
  Planes in{}, out{};
};

template <typename T, typename Loops>
void Gather(const KernelContext& c, Loops on) {
  const Sources sources(c);
  const T* x = c.Input("X").data<T>();
  T* out = c.Output("Out").data<T>();
  on.ForEach(sources.out.size(), Scalar{[=] PLO_BODY(int64_t i) {
               const int64_t source = sources.Of(i);
               out[i] = source < 0 ? Narrow<T>(0) : x[source];
             }});
}

template <typename T, typename Loops>
void GatherGrad(const KernelContext& c, Loops on) {
  const Sources sources(c);
  const T* upstream = c.Input("Out@GRAD").data<T>();
  on.ScatterAdd(sources.out.size(), c.Output("X@GRAD").data<T>(), sources.in.size(),
                [=] PLO_BODY(int64_t i, const Scatter& add) { add(sources.Of(i), upstream[i]); });
}

REGISTER_OP(gather_from_planes, DeclareGather);
REGISTER_OP_KERNELS(gather_from_planes, Gather, PLO_FLOATS);
REGISTER_OP_KERNELS(gather_from_planes_grad, GatherGrad, PLO_FLOATS);

}  // namespace
}  // namespace plo::detail
