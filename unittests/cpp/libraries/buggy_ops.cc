// An op that doubles its input, with whichever bug its attribute names: one for each of check_op's
// checks. Its kernels `reference` and `second` are otherwise the same.

#include <atomic>
#include <cmath>
#include <csignal>
#include <cstdlib>

#include "paddle_lite_ops/op.h"

namespace {

template <typename Context>
bool Has(const Context& c, const char* bug) {
  return c.template Attr<std::string>("bug") == bug;
}

// By the signal itself, which sanitizers and optimizers leave as it is.
void Crash(int signal) {
  static_cast<void>(std::signal(signal, SIG_DFL));
  static_cast<void>(std::raise(signal));
}

void Declare(plo::OpMaker& op) {
  op.AddComment("Doubles.");
  op.AddInput("X", "The input.").InEitherOrder();
  op.AddOutput("Out", "The output.");
  op.AddOutput("Factor", "The slope, which only `reference` keeps.").AsPrivate();
  op.AddAttr<std::string>("bug", "The bug.").SetDefault("none");
  op.SetInferShape([](plo::ShapeContext& c) {
    const plo::VarInfo& x = c.Input("X");
    plo::Shape shape = x.shape();
    if (Has(c, "inference_crashes") && !shape[0].known()) Crash(SIGSEGV);
    if (Has(c, "needs_known_sizes")) shape[0] = shape[0].value();
    if (Has(c, "guesses_unknown_sizes") && !shape[0].known()) shape[0] = shape[1];
    if (Has(c, "refuses_empty")) c.Require(shape[0] > 0, "X", "must have samples");
    c.SetOutput("Out", shape, x.dtype(),
                Has(c, "ignores_order") ? plo::MemoryOrder::kRowMajor : x.order());
    c.SetOutput("Factor", {}, plo::DType::kFloat64);
  });
  op.AddGradOp().Reads("Factor").ReadsGrad("Out");
}

struct Forward : plo::KernelPlan {
  explicit Forward(bool second) : second(second) {
    SetWorkspaceSize(sizeof(double));
    if (!second) ProvideOutput("Factor");
  }

  void Run(const plo::KernelContext& c) const override {
    static std::atomic<int> runs = 0;
    const auto* x = c.Input("X").data<double>();
    auto *out = c.Output("Out").data<double>(), *scratch = static_cast<double*>(c.workspace());
    const int64_t count = c.Input("X").numel();
    for (int64_t i = 0; i < count; ++i) {
      if (i != 7 || !Has(c, "skips_an_element")) out[i] = 2 * x[i];
    }
    if (c.HasOutput("Factor")) *c.Output("Factor").data<double>() = 2;
    if (Has(c, "assumes_a_sample")) out[0] = 2 * x[0];
    if (Has(c, "divides_by_the_batch") && count == 0) Crash(SIGFPE);
    if (count == 0) return;
    if (Has(c, "aborts") && second) std::abort();
    if (Has(c, "exits")) std::_Exit(0);
    if (Has(c, "aligned_load") && reinterpret_cast<uintptr_t>(x) % 16 != 0) Crash(SIGSEGV);
    if (Has(c, "crashes_off_the_grid") && x[0] != std::round(x[0])) Crash(SIGSEGV);
    if (Has(c, "disagrees") && second) out[3] += 1e-6;
    if (Has(c, "overruns")) out[count + 1] = 0;
    if (Has(c, "underruns")) out[-2] = 0;
    if (Has(c, "overruns_workspace")) scratch[1] = 0;
    if (Has(c, "changes_input")) const_cast<double*>(x)[5] = 0;
    if (Has(c, "reads_workspace")) out[2] += *scratch;
    if (Has(c, "reads_past_input")) out[2] += 0 * x[count];
    if (Has(c, "assumes_alignment") && reinterpret_cast<uintptr_t>(x) % 16 != 0) out[1] = 2 * x[0];
    if (Has(c, "varies")) out[4] *= 1 + 0x1p-50 * (++runs % 3);
  }

  bool second;
};

struct Backward : plo::KernelPlan {
  explicit Backward(bool second) : second(second) {}

  void Run(const plo::KernelContext& c) const override {
    double factor = c.HasInput("Factor") ? *c.Input("Factor").data<double>() : 2;
    if (Has(c, "gradient_crashes")) Crash(SIGSEGV);
    if (Has(c, "wrong_gradient")) factor = 2.01;
    if (Has(c, "wrong_after_other_forward") && second && !c.HasInput("Factor")) factor = 1;
    const auto* out_grad = c.Input("Out@GRAD").data<double>();
    auto* x_grad = c.Output("X@GRAD").data<double>();
    for (int64_t i = Has(c, "gradient_skips") ? 1 : 0; i < c.Input("X").numel(); ++i) {
      x_grad[i] = factor * out_grad[i];
    }
  }

  bool second;
};

template <typename Plan, bool kSecond>
plo::KernelChoice Choose(const plo::KernelRequest& /*request*/) {
  return std::make_shared<Plan>(kSecond);
}

// A curved op with no float64 kernel, whose gradient is missing below a threshold.
void DeclareCurve(plo::OpMaker& op) {
  op.AddComment("X to a power; to the power 0, its logarithm.");
  op.AddInput("X", "The input.");
  op.AddOutput("Out", "The output.");
  op.AddAttr<float>("power", "The power.");
  op.AddAttr<float>("blind_below", "The threshold.").SetDefault(0);
  op.SetInferShape([](plo::ShapeContext& c) { c.SetOutputs("Out", c.Inputs("X")); });
  op.AddGradOp().Reads("X").ReadsGrad("Out");
}

template <typename T>
void Curve(const plo::KernelContext& c) {
  const T power = c.Attr<T>("power");
  for (int64_t i = 0; i < c.Input("X").numel(); ++i) {
    const T x = c.Input("X").data<T>()[i];
    c.Output("Out").data<T>()[i] = power == 0 ? std::log(x) : std::pow(x, power);
  }
}

template <typename T>
void CurveGrad(const plo::KernelContext& c) {
  const T power = c.Attr<T>("power");
  for (int64_t i = 0; i < c.Input("X").numel(); ++i) {
    const T x = c.Input("X").data<T>()[i],
            slope = (power == 0 ? 1 : power) * std::pow(x, power - 1);
    c.Output("X@GRAD").data<T>()[i] =
        std::abs(x) < c.Attr<T>("blind_below") ? 0 : slope * c.Input("Out@GRAD").data<T>()[i];
  }
}

}  // namespace

REGISTER_OP(buggy__curve, DeclareCurve);
REGISTER_OP_CPU_KERNEL(buggy__curve, Curve, float);
REGISTER_OP_CPU_KERNEL(buggy__curve_grad, CurveGrad, float);
REGISTER_OP(buggy__double, Declare);
REGISTER_OP_KERNEL(buggy__double, reference, CPU, 0, Choose<Forward, false>);
REGISTER_OP_KERNEL(buggy__double, second, CPU, -1, Choose<Forward, true>);
REGISTER_OP_KERNEL(buggy__double_grad, reference, CPU, 0, Choose<Backward, false>);
REGISTER_OP_KERNEL(buggy__double_grad, second, CPU, -1, Choose<Backward, true>);

#if PLO_WITH_CUDA
// In a file that knows nothing of this framework, whose launches must be checked all the same.
void DoubleOnGpu(const double* x, double* out, int64_t count, const std::string& bug, void* stream);

namespace {

template <bool kGradient>
struct OnGpu : plo::KernelPlan {
  void Run(const plo::KernelContext& c) const override {
    const plo::InputTensor from = c.Input(kGradient ? "Out@GRAD" : "X");
    DoubleOnGpu(from.data<double>(), c.Output(kGradient ? "X@GRAD" : "Out").data<double>(),
                from.numel(), c.Attr<std::string>("bug"), c.stream());
  }

  static plo::KernelChoice Choose(const plo::KernelRequest& /*request*/) {
    return std::make_shared<OnGpu>();
  }
};

}  // namespace

REGISTER_OP_KERNEL(buggy__double, generic, CUDA, 0, OnGpu<false>::Choose);
REGISTER_OP_KERNEL(buggy__double_grad, generic, CUDA, 0, OnGpu<true>::Choose);
#endif
