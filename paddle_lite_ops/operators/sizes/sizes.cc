// Ops that compute with sizes, and that pass between sizes and data.

#include <algorithm>

#include "math/elementwise/fill.h"
#include "paddle_lite_ops/framework/program.h"
#include "paddle_lite_ops/operators/common/fill_value.h"
#include "paddle_lite_ops/operators/common/kernel_adapter.h"
#include "paddle_lite_ops/operators/sizes/steps.h"

namespace plo::detail {
namespace {

constexpr int64_t kMostSizes = 1 << 10;

void AddSteps(OpMaker& op, const char* results) {
  op.AddInput("Like", "Tensors that lend their sizes. Their values are not read.")
      .AsDuplicable()
      .AsDispensable()
      .AsShapeOnly()
      .InEitherOrder();
  op.AddAttr<std::vector<std::string>>("steps", kStepsDoc);
  op.AddAttr<std::vector<int64_t>>("results", results).EqualGreaterThan(0);
}

std::vector<StepValue> ResultsOf(const AttrReader& attrs, const std::vector<Shape>& lenders) {
  return TakeSteps(attrs.Attr<std::vector<std::string>>("steps"), lenders,
                   attrs.Attr<std::vector<int64_t>>("results"));
}

std::vector<StepValue> InferResults(const ShapeContext& c) {
  std::vector<Shape> lenders;
  for (const VarInfo& lender : c.Inputs("Like")) lenders.push_back(lender.shape());
  return ResultsOf(c, lenders);
}

void DeclareSized(OpMaker& op) {
  op.AddComment(
      "Zeros with sizes that are computed from those of other tensors.\n\n"
      "It is for the inputs whose values are not read, such as Like, and then takes no memory and "
      "no time.");
  AddSteps(op, "The steps that give the sizes of Out.");
  op.AddOutput("Out", "A uint8 tensor.");
  op.SetInferShape([](ShapeContext& c) {
    Shape shape;
    for (const StepValue& result : InferResults(c)) {
      c.Require(std::holds_alternative<Dim>(result), "results", "must name integers");
      shape.push_back(std::get<Dim>(result));
      PLO_ENFORCE(!(shape.back() < 0).is_true(), "a size must not be negative, got {}", shape);
    }
    c.SetOutput("Out", shape, DType::kUInt8);
  });
}

struct SizedPlan : KernelPlan {
  explicit SizedPlan(const KernelRequest& /*request*/) {}
  void Run(const KernelContext& c) const override {
    const OutputTensor out = c.Output("Out");
    FillZeros(TargetOf(c), out.dtype(), out.data(), out.numel());
  }
};

void DeclareSizeValues(OpMaker& op) {
  op.AddComment("A list of numbers that are computed from the sizes of other tensors.");
  AddSteps(op, "The steps that give the elements of Out.");
  op.AddOutput("Out", "int64, or float64 if the steps give floats.");
  op.SetInferShape([](ShapeContext& c) {
    const std::vector<StepValue> results = InferResults(c);
    const auto is_integer = [](const StepValue& result) { return result.index() == 0; };
    const bool are_integers = std::ranges::all_of(results, is_integer);
    c.Require(are_integers || std::ranges::none_of(results, is_integer), "results",
              "must name either integers or floats");
    c.SetOutput("Out", {std::ssize(results)}, are_integers ? DType::kInt64 : DType::kFloat64);
  });
}

class SizeValuesPlan : public KernelPlan {
 public:
  explicit SizeValuesPlan(const KernelRequest& request) {
    std::vector<Shape> lenders;
    lenders.reserve(request.InputCount("Like"));
    for (size_t i = 0; i < request.InputCount("Like"); ++i)
      lenders.push_back(request.Input("Like", i).ToVarInfo().shape());
    for (const StepValue& result : ResultsOf(request, lenders)) {
      const Dim* size = std::get_if<Dim>(&result);
      bits_.push_back(size != nullptr ? static_cast<uint64_t>(size->value())
                                      : BitsOf(std::get<1>(result).value_or(0), DType::kFloat64));
    }
  }

  void Run(const KernelContext& c) const override {
    auto* out = static_cast<uint64_t*>(c.Output("Out").data());
    for (const uint64_t& bits : bits_) Fill(TargetOf(c), sizeof(bits), &bits, out++, 1);
  }

 private:
  std::vector<uint64_t> bits_;
};

void DeclareAsSizes(OpMaker& op) {
  op.AddComment(
      "Makes sizes of data, for later ops to borrow.\n\n"
      "A run stops here, reads X on the host, and plans the rest for those sizes. So it works only "
      "in a Program that neither writes the scope nor draws random numbers, and no CUDA graph can "
      "capture it.");
  op.AddInput("X", "An int64 list of a known length. Values beyond 2^58 count as that.");
  op.AddOutput("Out", "For each value v, an empty tensor of the shape [max(v, 0), max(-v, 0)].")
      .AsDuplicable();
  op.SetInferShape([](ShapeContext& c) {
    c.RequireDType("X", {DType::kInt64});
    const Shape& shape = c.Input("X").shape();
    c.Require(shape.size() == 1 && shape[0].known() && shape[0] >= 1 && shape[0] <= kMostSizes, "X",
              "must be a list of a known length, from 1 to {}", kMostSizes);
    std::vector<VarInfo> lenders;
    for (int64_t i = 0; i < shape[0].value(); ++i) {
      const char* name = "(a size from the data)";
      lenders.emplace_back(Shape{Dim::Unknown(name), Dim::Unknown(name)}, DType::kUInt8);
    }
    c.SetOutputs("Out", lenders);
  });
}

static_assert(kMeasuringOp == "as_sizes");

REGISTER_OP(sized, DeclareSized);
REGISTER_OP(size_values, DeclareSizeValues);
REGISTER_OP(as_sizes, DeclareAsSizes);
PLO_REGISTER_KERNEL_TABLE(sized, PortableKernels<SizedPlan>());
PLO_REGISTER_KERNEL_TABLE(size_values, PortableKernels<SizeValuesPlan>());

}  // namespace
}  // namespace plo::detail
