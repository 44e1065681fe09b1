// Ops that map each element on its own.

#include "math/cpu/sigmoid.h"
#include "paddle_lite_ops/operators/common/bounds_attrs.h"
#include "paddle_lite_ops/operators/common/kernel_adapter.h"

namespace plo::detail {
namespace {

void DeclareUnary(OpMaker& op, std::string comment) {
  op.AddComment(std::move(comment));
  op.AddInput("X", "A floating-point tensor.").InEitherOrder();
  op.AddOutput("Out", "The result, in the memory order of X.");
  op.SetInferShape([](ShapeContext& c) {
    c.RequireDType("X", Floats::List());
    c.SetOutputs("Out", c.Inputs("X"));
  });
}

void DeclareRelu(OpMaker& op) {
  DeclareUnary(op, "The larger of X and 0. NaN stays NaN, and the gradient at 0 is 0.");
  op.AddGradOp().Reads("Out").ReadsGrad("Out");
}

void DeclareLeakyRelu(OpMaker& op) {
  DeclareUnary(op, "X where it is positive, else X times alpha.");
  op.AddAttr<double>("alpha", "The slope below zero.").SetDefault(0.02);
  op.AddGradOp().Reads("X").ReadsGrad("Out");
}

void RunRectifier(const KernelContext& c, const char* signs, const char* values, double slope,
                  const char* result) {
  const OutputTensor out = c.Output(result);
  Rectify(TargetOf(c), out.dtype(), c.Input(signs).data(), c.Input(values).data(), slope,
          out.data(), out.numel());
}

void Relu(const KernelContext& c) { RunRectifier(c, "X", "X", 0, "Out"); }
void ReluGrad(const KernelContext& c) { RunRectifier(c, "Out", "Out@GRAD", 0, "X@GRAD"); }
void LeakyRelu(const KernelContext& c) {
  RunRectifier(c, "X", "X", c.Attr<double>("alpha"), "Out");
}
void LeakyReluGrad(const KernelContext& c) {
  RunRectifier(c, "X", "Out@GRAD", c.Attr<double>("alpha"), "X@GRAD");
}

void DeclareScale(OpMaker& op) {
  DeclareUnary(op, "X times a constant, plus another.");
  op.AddAttr<double>("scale", "The factor.").SetDefault(1);
  op.AddAttr<double>("bias", "The term.").SetDefault(0);
  op.AddAttr<bool>("bias_after_scale", "If false, the result is (X + bias) * scale.")
      .SetDefault(true);
  op.SetGradMaker([](GradContext& g) {
    const VarMap scaled =
        g.Append("scale", {{"X", {g.OutputGrad("Out")}}}, {{"scale", g.Attr<double>("scale")}});
    g.SetInputGrad("X", scaled.at("Out")[0]);
  });
}

void RunScale(const KernelContext& c) {
  const OutputTensor out = c.Output("Out");
  // Adding -0 changes nothing, not even a zero's sign.
  const double bias = c.Attr<double>("bias") == 0 ? -0.0 : c.Attr<double>("bias");
  const bool after = c.Attr<bool>("bias_after_scale");
  Scale(TargetOf(c), out.dtype(), c.Input("X").data(), after ? -0.0 : bias, c.Attr<double>("scale"),
        after ? bias : -0.0, out.data(), out.numel());
}

void DeclareClip(OpMaker& op) {
  DeclareUnary(op, "X, kept within bounds. NaN stays NaN, and the gradient at a bound is 0.");
  AddBounds(op);
  op.AddGradOp().Reads("Out").ReadsGrad("Out");
}

void RunClip(const KernelContext& c) {
  const OutputTensor out = c.Output("Out");
  Clip(TargetOf(c), out.dtype(), ReadBounds(c), c.Input("X").data(), out.data(), out.numel());
}

void RunClipGrad(const KernelContext& c) {
  const OutputTensor out = c.Output("X@GRAD");
  ClipGrad(TargetOf(c), out.dtype(), ReadBounds(c), c.Input("Out").data(),
           c.Input("Out@GRAD").data(), out.data(), out.numel());
}

void DeclareFunction(OpMaker& op, Function function, const char* comment) {
  DeclareUnary(op, comment);
  if (function == Function::kPow) op.AddAttr<double>("factor", "The exponent.").SetDefault(1);
  op.AddGradOp().Reads("X").ReadsGrad("Out");
}

template <Function kFunction, bool kGradient>
void RunFunction(const KernelContext& c) {
  const OutputTensor out = c.Output(kGradient ? "X@GRAD" : "Out");
  Apply(TargetOf(c), out.dtype(), kFunction,
        kFunction == Function::kPow ? c.Attr<double>("factor") : 0, c.Input("X").data(),
        kGradient ? c.Input("Out@GRAD").data() : nullptr, out.data(), out.numel());
}

class VectorSigmoid : public KernelPlan {
 public:
  static KernelTable Kernels() {
    KernelTable table;
    for (const cpu::Isa isa : cpu::UsableIsas()) {
      table.push_back({Format("eigen_{}", cpu::NameOf(isa)), Device::kCPU,
                       -static_cast<int>(table.size()),
                       [isa](const KernelRequest& request) -> KernelChoice {
                         if (request.dtype() != DType::kFloat32)
                           return Decline("it takes only float32");
                         return std::make_shared<VectorSigmoid>(isa);
                       }});
    }
    return table;
  }

  explicit VectorSigmoid(cpu::Isa isa) : isa_(isa) {}

  void Run(const KernelContext& c) const override {
    const OutputTensor out = c.Output("Out");
    cpu::Sigmoid(isa_, c.Input("X").data<float>(), out.data<float>(), out.numel());
  }

 private:
  cpu::Isa isa_;
};

void DeclareCast(OpMaker& op) {
  op.AddComment(
      "Converts to another dtype.\n\n"
      "Floats become integers by dropping the fraction; they saturate, and NaN gives 0. Integers "
      "wrap around.");
  op.AddInput("X", "Any tensor.").InEitherOrder();
  op.AddOutput("Out", "The result, in the memory order of X.");
  op.AddAttr<DType>("out_dtype", "The dtype of Out.");
  op.AddAttr<DType>("in_dtype", "If given, X must have this dtype.").AsOptional();
  op.SetInferShape([](ShapeContext& c) {
    if (c.HasAttr("in_dtype")) c.RequireDType("X", {c.Attr<DType>("in_dtype")});
    c.SetOutput("Out", c.Input("X").shape(), c.Attr<DType>("out_dtype"), c.Input("X").order());
  });
  op.AddGradOp().ReadsGrad("Out");
}

#define PLO_REGISTER_FUNCTION(type, function, comment)                                      \
  REGISTER_OP(type, [](OpMaker& op) { DeclareFunction(op, Function::function, comment); }); \
  PLO_REGISTER_KERNEL_TABLE(type, PortableKernels(RunFunction<Function::function, false>)); \
  PLO_REGISTER_KERNEL_TABLE(type##_grad, PortableKernels(RunFunction<Function::function, true>))

PLO_REGISTER_FUNCTION(abs, kAbs, "The absolute value. The gradient at 0 is 0.");
PLO_REGISTER_FUNCTION(erf, kErf, "The error function.");
PLO_REGISTER_FUNCTION(exp, kExp, "e to the power of X.");
PLO_REGISTER_FUNCTION(log, kLog, "The natural logarithm.");
PLO_REGISTER_FUNCTION(pow, kPow, "X to a constant power.");
PLO_REGISTER_FUNCTION(sigmoid, kSigmoid, "1 / (1 + exp(-X)).");
PLO_REGISTER_FUNCTION(sqrt, kSqrt, "The square root.");
PLO_REGISTER_FUNCTION(tanh, kTanh, "The hyperbolic tangent.");
PLO_REGISTER_KERNEL_TABLE(sigmoid, VectorSigmoid::Kernels());

REGISTER_OP(clip, DeclareClip);
REGISTER_OP(relu, DeclareRelu);
REGISTER_OP(leaky_relu, DeclareLeakyRelu);
REGISTER_OP(scale, DeclareScale);
REGISTER_OP(cast, DeclareCast);
PLO_REGISTER_KERNEL_TABLE(clip, PortableKernels(RunClip));
PLO_REGISTER_KERNEL_TABLE(clip_grad, PortableKernels(RunClipGrad));
PLO_REGISTER_KERNEL_TABLE(relu, PortableKernels(Relu));
PLO_REGISTER_KERNEL_TABLE(relu_grad, PortableKernels(ReluGrad));
PLO_REGISTER_KERNEL_TABLE(leaky_relu, PortableKernels(LeakyRelu));
PLO_REGISTER_KERNEL_TABLE(leaky_relu_grad, PortableKernels(LeakyReluGrad));
PLO_REGISTER_KERNEL_TABLE(scale, PortableKernels(RunScale));
PLO_REGISTER_KERNEL_TABLE(cast, PortableKernels(CopyXToOut));
PLO_REGISTER_KERNEL_TABLE(cast_grad, PortableKernels(CopyGradientBack));

}  // namespace
}  // namespace plo::detail
