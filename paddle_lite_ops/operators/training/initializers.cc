// Ops that give parameters their first values.

#include "math/elementwise/cast.h"
#include "paddle_lite_ops/operators/common/finite_attr.h"
#include "paddle_lite_ops/operators/common/kernel_adapter.h"
#include "paddle_lite_ops/operators/common/random_attrs.h"
#include "paddle_lite_ops/platform/cuda.h"

namespace plo::detail {
namespace {

void DeclareSource(OpMaker& op, const std::string& comment) {
  op.AddComment(comment + " Given no input, it appends to a program.");
  op.AddOutput("Out", "The tensor.");
  op.AddAttr<std::vector<int64_t>>("shape", "The sizes.").EqualGreaterThan(0);
  op.AddAttr<DType>("dtype", "The dtype.").InEnum(Floats::List()).SetDefault(DType::kFloat32);
}

void SetOut(ShapeContext& c) {
  const auto sizes = c.Attr<std::vector<int64_t>>("shape");
  c.SetOutput("Out", Shape(sizes.begin(), sizes.end()), c.Attr<DType>("dtype"));
}

void DeclareRandom(OpMaker& op, const std::string& distribution) {
  DeclareSource(op, distribution +
                        " random numbers: new ones in each run of a program, but "
                        "always the same in a startup program.");
  AddSeedAndStep(op);
}

void InferRandom(ShapeContext& c) {
  RequireStep(c);
  SetOut(c);
}

void DeclareUniform(OpMaker& op) {
  DeclareRandom(op, "Uniform");
  AddFinite(op, "min", "The lower bound.", -1);
  AddFinite(op, "max", "The upper bound, which only rounding to the dtype can reach.", 1);
  op.SetInferShape([](ShapeContext& c) {
    const auto low = c.Attr<double>("min");
    c.Require(c.Attr<double>("max") >= low, "max", "must be at least min, {}", low);
    InferRandom(c);
  });
}

void DeclareGaussian(OpMaker& op) {
  DeclareRandom(op, "Normal");
  AddFinite(op, "mean", "The mean.", 0);
  AddFinite(op, "std", "The standard deviation.", 1).EqualGreaterThan(0);
  op.SetInferShape(InferRandom);
}

void RunUniform(const KernelContext& c) {
  const OutputTensor out = c.Output("Out");
  FillUniform(TargetOf(c), out.dtype(), SeedOf(c), c.Attr<double>("min"), c.Attr<double>("max"),
              out.data(), out.numel());
}

void RunGaussian(const KernelContext& c) {
  const OutputTensor out = c.Output("Out");
  FillNormal(TargetOf(c), out.dtype(), SeedOf(c), c.Attr<double>("mean"), c.Attr<double>("std"),
             out.data(), out.numel());
}

void DeclareAssignValue(OpMaker& op) {
  DeclareSource(op, "A tensor of the given values.");
  op.AddAttr<std::vector<double>>("values", "The elements, in row-major order.");
  op.SetInferShape([](ShapeContext& c) {
    const int64_t count = std::ssize(c.Attr<std::vector<double>>("values"));
    c.Require(CountElements(c.Attr<std::vector<int64_t>>("shape")) == count, "shape",
              "must hold the {} values", count);
    SetOut(c);
  });
}

class AssignValuePlan : public KernelPlan {
 public:
  explicit AssignValuePlan(const KernelRequest& request) : bytes_(request.Output("Out").bytes()) {
    const auto values = request.Attr<std::vector<double>>("values");
    Cast({}, DType::kFloat64, values.data(), request.dtype(), bytes_.data(), std::ssize(values));
  }

  void Run(const KernelContext& c) const override {
    auto* out = static_cast<std::byte*>(c.Output("Out").data());
    if (c.place().is_cuda()) {
      CopyOnStream(out, bytes_.data(), bytes_.size(), true, c.stream());
    } else {
      std::ranges::copy(bytes_, out);
    }
  }

 private:
  std::vector<std::byte> bytes_;
};

REGISTER_OP(uniform_random, DeclareUniform);
REGISTER_OP(gaussian_random, DeclareGaussian);
REGISTER_OP(assign_value, DeclareAssignValue);
PLO_REGISTER_KERNEL_TABLE(uniform_random, PortableKernels(RunUniform));
PLO_REGISTER_KERNEL_TABLE(gaussian_random, PortableKernels(RunGaussian));
PLO_REGISTER_KERNEL_TABLE(assign_value, PortableKernels<AssignValuePlan>());

}  // namespace
}  // namespace plo::detail
