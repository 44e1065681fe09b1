// Ops that map each element on its own. An activation is a struct here, and a line at the end.

#include <cmath>
#include <numbers>

#include "paddle_lite_ops/operators/common/bounds_attrs.h"

namespace plo::detail {
namespace {

// W is float or double. An activation has a kDoc, Value(x), and Gradient(x, upstream); it may hide
// any of these too, and with attributes it has ReadAttrs.
struct Activation {
  // What Gradient is given as x.
  static constexpr const char* kReads = "X";

  static void AddAttrs(OpMaker& /*op*/) {}
};

template <typename W>
struct Relu : Activation {
  static constexpr const char* kDoc =
      "The larger of X and 0. NaN stays NaN, and the gradient at 0 is 0.";
  static constexpr const char* kReads = "Out";

  PLO_BODY W Value(W x) const { return x <= 0 ? 0 : x; }
  PLO_BODY W Gradient(W out, W upstream) const { return out <= 0 ? 0 : upstream; }
};

template <typename W>
struct LeakyRelu : Activation {
  static constexpr const char* kDoc = "X where it is positive, else X times alpha.";

  static void AddAttrs(OpMaker& op) {
    op.AddAttr<double>("alpha", "The slope below zero.").SetDefault(0.02);
  }
  void ReadAttrs(const AttrReader& attrs, DType /*dtype*/) { alpha = attrs.Attr<W>("alpha"); }

  PLO_BODY W Value(W x) const { return Gradient(x, x); }
  // A slope of 0 gives 0 even for an infinity.
  PLO_BODY W Gradient(W x, W upstream) const {
    return x <= 0 ? (alpha == 0 ? 0 : upstream * alpha) : upstream;
  }

  W alpha;
};

template <typename W>
struct Clip : Activation {
  static constexpr const char* kDoc =
      "X, kept within bounds. NaN stays NaN, and the gradient at a bound is 0.";
  static constexpr const char* kReads = "Out";

  static void AddAttrs(OpMaker& op) { AddBounds(op); }
  void ReadAttrs(const AttrReader& attrs, DType dtype) {
    Floats::Visit(dtype, [&]<typename T>() {
      const auto [low, high] = ClipperOf<T>(ReadBounds(attrs));
      clip = {static_cast<W>(low), static_cast<W>(high)};
    });
  }

  PLO_BODY W Value(W x) const { return clip(x); }
  PLO_BODY W Gradient(W out, W upstream) const {
    const bool is_low = out <= clip.low && std::isfinite(clip.low);
    return is_low || (out >= clip.high && std::isfinite(clip.high)) ? 0 : upstream;
  }

  Clipper<W> clip;
};

template <typename W>
struct Abs : Activation {
  static constexpr const char* kDoc = "The absolute value. The gradient at 0 is 0.";

  PLO_BODY W Value(W x) const { return std::fabs(x); }
  PLO_BODY W Gradient(W x, W upstream) const {
    return (x > 0 ? 1 : (x < 0 ? -1 : x * 0)) * upstream;
  }
};

template <typename W>
struct Erf : Activation {
  static constexpr const char* kDoc = "The error function.";

  PLO_BODY W Value(W x) const { return math::Erf(x); }
  PLO_BODY W Gradient(W x, W upstream) const {
    return static_cast<W>(2 * std::numbers::inv_sqrtpi) * math::Exp(-x * x) * upstream;
  }
};

template <typename W>
struct Exp : Activation {
  static constexpr const char* kDoc = "e to the power of X.";

  PLO_BODY W Value(W x) const { return math::Exp(x); }
  PLO_BODY W Gradient(W x, W upstream) const { return math::Exp(x) * upstream; }
};

template <typename W>
struct Log : Activation {
  static constexpr const char* kDoc = "The natural logarithm.";

  PLO_BODY W Value(W x) const { return math::Log(x); }
  PLO_BODY W Gradient(W x, W upstream) const { return upstream / x; }
};

template <typename W>
struct Sigmoid : Activation {
  static constexpr const char* kDoc = "1 / (1 + exp(-X)).";

  PLO_BODY W Value(W x) const { return 1 / (1 + math::Exp(-x)); }
  // y * (1 - y) would cancel in the tails.
  PLO_BODY W Gradient(W x, W upstream) const {
    const W small = math::Exp(-std::fabs(x));
    return small / ((1 + small) * (1 + small)) * upstream;
  }
};

template <typename W>
struct Sqrt : Activation {
  static constexpr const char* kDoc = "The square root.";

  PLO_BODY W Value(W x) const { return std::sqrt(x); }
  PLO_BODY W Gradient(W x, W upstream) const { return upstream / (2 * std::sqrt(x)); }
};

template <typename W>
struct Tanh : Activation {
  static constexpr const char* kDoc = "The hyperbolic tangent.";

  PLO_BODY W Value(W x) const { return math::Tanh(x); }
  PLO_BODY W Gradient(W x, W upstream) const { return Sigmoid<W>().Gradient(2 * x, 4) * upstream; }
};

template <typename W>
struct Swish : Activation {
  static constexpr const char* kDoc = "X times the sigmoid of beta * X. With beta 1 it is SiLU.";

  static void AddAttrs(OpMaker& op) { op.AddAttr<double>("beta", "The factor.").SetDefault(1); }
  void ReadAttrs(const AttrReader& attrs, DType /*dtype*/) { beta = attrs.Attr<W>("beta"); }

  PLO_BODY W Value(W x) const { return x * Sigmoid<W>().Value(beta * x); }
  PLO_BODY W Gradient(W x, W upstream) const {
    return (Sigmoid<W>().Value(beta * x) + Sigmoid<W>().Gradient(beta * x, beta) * x) * upstream;
  }

  W beta;
};

template <typename W>
struct Gelu : Activation {
  static constexpr const char* kDoc =
      "X times the chance that a standard normal number is below X.";

  static void AddAttrs(OpMaker& op) {
    op.AddAttr<bool>("approximate", "Use the form with tanh.").SetDefault(false);
  }

  PLO_BODY W Value(W x) const { return x * Below(x); }
  PLO_BODY W Gradient(W x, W upstream) const {
    constexpr auto kPeak = static_cast<W>(std::numbers::inv_sqrtpi / std::numbers::sqrt2);
    return (Below(x) + x * kPeak * math::Exp(x * x / -2)) * upstream;
  }
  static PLO_BODY W Below(W x) {
    return (1 + math::Erf(x * static_cast<W>(1 / std::numbers::sqrt2))) / 2;
  }
};

// (1 + tanh(z)) / 2 is the sigmoid of 2 z.
template <typename W>
struct ApproximateGelu : Activation {
  static constexpr double kLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  static constexpr double kCubic = 0.044715 * kLinear;

  PLO_BODY W Value(W x) const { return x * Sigmoid<W>().Value(Argument(x)); }
  PLO_BODY W Gradient(W x, W upstream) const {
    const W bend = Sigmoid<W>().Gradient(Argument(x), x);
    const W slope = static_cast<W>(kLinear) * bend + static_cast<W>(3 * kCubic) * bend * x * x;
    return (Sigmoid<W>().Value(Argument(x)) + slope) * upstream;
  }
  static PLO_BODY W Argument(W x) {
    return x * (static_cast<W>(kLinear) + static_cast<W>(kCubic) * x * x);
  }
};

template <typename W>
struct Cos : Activation {
  static constexpr const char* kDoc = "The cosine.";

  PLO_BODY W Value(W x) const { return std::cos(x); }
  PLO_BODY W Gradient(W x, W upstream) const { return -std::sin(x) * upstream; }
};

template <typename W>
struct Sin : Activation {
  static constexpr const char* kDoc = "The sine.";

  PLO_BODY W Value(W x) const { return std::sin(x); }
  PLO_BODY W Gradient(W x, W upstream) const { return std::cos(x) * upstream; }
};

template <typename W>
struct Softplus : Activation {
  static constexpr const char* kDoc = "log(1 + exp(X)), without overflow.";

  PLO_BODY W Value(W x) const { return (x > 0 ? x : 0) + math::Log1p(math::Exp(-std::fabs(x))); }
  PLO_BODY W Gradient(W x, W upstream) const { return Sigmoid<W>().Value(x) * upstream; }
};

template <typename W>
struct HardSwish : Activation {
  static constexpr const char* kDoc = "X times X + 3, kept within 0 and 6, over 6.";

  PLO_BODY W Value(W x) const { return x * (Clipper<W>{0, 6}(x + 3) * (W{1} / 6)); }
  PLO_BODY W Gradient(W x, W upstream) const {
    return (x <= -3 ? 0 : (x >= 3 ? 1 : x * (W{1} / 3) + W{0.5})) * upstream;
  }
};

template <typename W>
struct Rint : Activation {
  static constexpr const char* kDoc =
      "The nearest whole number; of two, the even one. The gradient is 0.";

  PLO_BODY W Value(W x) const { return std::rint(x); }
  PLO_BODY W Gradient(W /*x*/, W /*upstream*/) const { return 0; }
};

template <typename W>
struct Floor : Activation {
  static constexpr const char* kDoc = "X, rounded down. The gradient is 0.";

  PLO_BODY W Value(W x) const { return std::floor(x); }
  PLO_BODY W Gradient(W /*x*/, W /*upstream*/) const { return 0; }
};

template <typename W>
struct Pow : Activation {
  static constexpr const char* kDoc = "X to a constant power.";

  static void AddAttrs(OpMaker& op) { op.AddAttr<double>("factor", "The exponent.").SetDefault(1); }
  void ReadAttrs(const AttrReader& attrs, DType /*dtype*/) { factor = attrs.Attr<W>("factor"); }

  PLO_BODY W Value(W x) const { return math::Pow(x, factor); }
  PLO_BODY W Gradient(W x, W upstream) const {
    return (factor == 0 ? 0 : factor * math::Pow(x, factor - 1)) * upstream;
  }

  W factor;
};

// Pow for the factors 2, 3 and -1, which need no logarithm.
template <typename W>
struct SmallPow : Pow<W> {
  PLO_BODY W Value(W x) const {
    return this->factor < 0 ? 1 / x : x * x * (this->factor == 3 ? x : 1);
  }
  PLO_BODY W Gradient(W x, W upstream) const {
    const W inverse = 1 / x;
    return this->factor * (this->factor < 0 ? inverse * inverse : x * (this->factor == 3 ? x : 1)) *
           upstream;
  }
};

template <typename F>
struct Applied {
  template <typename W>
  PLO_BODY W operator()(W x) const {
    return function.Value(x);
  }
  template <typename W>
  PLO_BODY W operator()(W x, W upstream) const {
    return function.Gradient(x, upstream);
  }

  F function;
};

void DeclareUnary(OpMaker& op, std::string comment) {
  op.AddComment(std::move(comment));
  op.AddInput("X", "A floating-point tensor.").InEitherOrder();
  op.AddOutput("Out", "The result, in the memory order of X.");
  op.SetInferShape([](ShapeContext& c) {
    c.RequireDType("X", Floats::List());
    c.SetOutputs("Out", c.Inputs("X"));
  });
}

template <template <typename> typename F>
struct ActivationOp {
  static void Declare(OpMaker& op) {
    DeclareUnary(op, F<float>::kDoc);
    F<float>::AddAttrs(op);
    op.AddGradOp().Reads(F<float>::kReads).ReadsGrad("Out");
  }

  template <typename T>
  static Applied<F<Compute<T>>> FunctionOf(const KernelContext& c) {
    Applied<F<Compute<T>>> applied{};
    if constexpr (requires { &decltype(applied.function)::ReadAttrs; })
      applied.function.ReadAttrs(c, DTypeOf<T>());
    return applied;
  }

  template <typename T, typename Loops>
  static void Forward(const KernelContext& c, Loops on) {
    const InputTensor x = c.Input("X");
    on.Map(x.numel(), FunctionOf<T>(c), c.Output("Out").data<T>(), x.data<T>());
  }

  template <typename T, typename Loops>
  static void Backward(const KernelContext& c, Loops on) {
    const InputTensor given = c.Input(F<float>::kReads);
    on.Map(given.numel(), FunctionOf<T>(c), c.Output("X@GRAD").data<T>(), given.data<T>(),
           c.Input("Out@GRAD").data<T>());
  }
};

bool HasSmallFactor(const KernelContext& c) {
  const auto factor = c.Attr<double>("factor");
  return factor == 2 || factor == 3 || factor == -1;
}

bool IsApproximate(const KernelContext& c) { return c.Attr<bool>("approximate"); }

// An op whose attributes may call for another function.
template <template <typename> typename Usual, template <typename> typename Other,
          bool (*kIsOther)(const KernelContext&)>
struct EitherOp {
  static void Declare(OpMaker& op) { ActivationOp<Usual>::Declare(op); }

  template <typename T, typename Loops>
  static void Forward(const KernelContext& c, Loops on) {
    kIsOther(c) ? ActivationOp<Other>::template Forward<T>(c, on)
                : ActivationOp<Usual>::template Forward<T>(c, on);
  }

  template <typename T, typename Loops>
  static void Backward(const KernelContext& c, Loops on) {
    kIsOther(c) ? ActivationOp<Other>::template Backward<T>(c, on)
                : ActivationOp<Usual>::template Backward<T>(c, on);
  }
};

using PowOp = EitherOp<Pow, SmallPow, HasSmallFactor>;
using GeluOp = EitherOp<Gelu, ApproximateGelu, IsApproximate>;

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

template <typename T, typename Loops>
void Scale(const KernelContext& c, Loops on) {
  using W = Compute<T>;
  // Adding -0 changes nothing, not even a zero's sign.
  const W nothing = -0.0, scale = c.Attr<W>("scale");
  const W bias = c.Attr<W>("bias") == 0 ? nothing : c.Attr<W>("bias");
  const bool is_after = c.Attr<bool>("bias_after_scale");
  const W before = is_after ? nothing : bias, after = is_after ? bias : nothing;
  const InputTensor x = c.Input("X");
  on.Map(
      x.numel(), [=] PLO_BODY(W value) { return (value + before) * scale + after; },
      c.Output("Out").data<T>(), x.data<T>());
}

#define PLO_REGISTER_ACTIVATION(type, Op)             \
  REGISTER_OP(type, Op::Declare);                     \
  REGISTER_OP_KERNELS(type, Op::Forward, PLO_FLOATS); \
  REGISTER_OP_KERNELS(type##_grad, Op::Backward, PLO_FLOATS)

PLO_REGISTER_ACTIVATION(abs, ActivationOp<Abs>);
PLO_REGISTER_ACTIVATION(clip, ActivationOp<Clip>);
PLO_REGISTER_ACTIVATION(cos, ActivationOp<Cos>);
PLO_REGISTER_ACTIVATION(erf, ActivationOp<Erf>);
PLO_REGISTER_ACTIVATION(exp, ActivationOp<Exp>);
PLO_REGISTER_ACTIVATION(floor, ActivationOp<Floor>);
PLO_REGISTER_ACTIVATION(hard_swish, ActivationOp<HardSwish>);
PLO_REGISTER_ACTIVATION(leaky_relu, ActivationOp<LeakyRelu>);
PLO_REGISTER_ACTIVATION(log, ActivationOp<Log>);
PLO_REGISTER_ACTIVATION(relu, ActivationOp<Relu>);
PLO_REGISTER_ACTIVATION(rint, ActivationOp<Rint>);
PLO_REGISTER_ACTIVATION(sigmoid, ActivationOp<Sigmoid>);
PLO_REGISTER_ACTIVATION(sin, ActivationOp<Sin>);
PLO_REGISTER_ACTIVATION(softplus, ActivationOp<Softplus>);
PLO_REGISTER_ACTIVATION(sqrt, ActivationOp<Sqrt>);
PLO_REGISTER_ACTIVATION(swish, ActivationOp<Swish>);
PLO_REGISTER_ACTIVATION(tanh, ActivationOp<Tanh>);
PLO_REGISTER_ACTIVATION(gelu, GeluOp);
PLO_REGISTER_ACTIVATION(pow, PowOp);

REGISTER_OP(scale, DeclareScale);
REGISTER_OP_KERNELS(scale, Scale, PLO_FLOATS);

}  // namespace
}  // namespace plo::detail
