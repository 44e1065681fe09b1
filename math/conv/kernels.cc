// The convolution family's kernel table.

#include "math/conv/planners.h"
#include "math/elementwise/epilogue.h"
#include "math/elementwise/fill.h"

namespace plo::detail {
namespace {

// What a kernel does itself when it computes y.
enum class Fuses : uint8_t { kNothing, kBias, kBiasAndClip };

// Follows a plan for `done` with one pass for what that leaves out of `p`.
PlanOr<ConvPlan> WithLastPass(const ConvProblem& p, const ConvProblem& done, Device device,
                              const PlanOr<ConvPlan>& answer) {
  if (!answer.plan()) return answer;
  const bool y = p.pass == ConvPass::kOutput;
  const int64_t channels = y ? p.y_channels() : p.x_channels(),
                plane = y ? p.y_plane() : p.x_plane();
  const AxisView view{p.channels_last ? p.batch * plane : p.batch, channels,
                      p.channels_last ? 1 : plane};
  return PlanOf<ConvArgs>(
      [=, plan = answer.plan(), adds_bias = p.bias && !done.bias](const ConvArgs& args) {
        plan->run(args);
        AddAndClip({device, args.stream}, p.dtype, view, adds_bias ? args.bias : nullptr,
                   p.residual ? args.residual : nullptr, p.bounds, args.result);
      },
      answer.plan()->workspace_size, answer.plan()->form);
}

// Adds what the kernels leave out: empty tensors, the bias, the residual and the clip.
PlanOr<ConvPlan> Complete(const ConvProblem& p, Device device, const ConvPlanner& planner,
                          Fuses fuses) {
  const bool empty = p.x_size() == 0 || p.y_size() == 0;
  if (empty || p.pass != ConvPass::kOutput) fuses = Fuses::kNothing;
  if (p.residual || (p.bias && fuses == Fuses::kNothing) ||
      (p.bounds.any() && fuses != Fuses::kBiasAndClip)) {
    ConvProblem plain = p;
    plain.bias = p.bias && fuses != Fuses::kNothing;
    plain.residual = false;
    plain.bounds = {};
    return WithLastPass(p, plain, device, Complete(plain, device, planner, fuses));
  }
  if (!empty) return planner(p);
  return PlanOf<ConvArgs>([p, device](const ConvArgs& args) {
    FillZeros({device, args.stream}, p.dtype, args.result, p.result_size());
  });
}

// Their filter gradients fill the ends of vectors and strips with zeros.
PlanOr<ConvPlan> MendDepthwise(const ConvProblem& p, Device device,
                               const PlanOr<ConvPlan>& answer) {
  return p.pass == ConvPass::kFilter ? WithNonFiniteMended(p, device, answer) : answer;
}

std::vector<KernelRow<ConvPlanner>> MakeTable() {
  std::vector<KernelRow<ConvPlanner>> rows;
  const auto add = [&](const std::string& name, Device device, const ConvPlanner& planner,
                       Fuses fuses = Fuses::kNothing) {
    rows.push_back({name, device, -static_cast<int>(rows.size()), [=](const ConvProblem& problem) {
                      return Complete(problem, device, planner, fuses);
                    }});
  };
  const auto add_each_isa = [&](const char* name, auto planner, Fuses fuses) {
    for (const cpu::Isa isa : cpu::UsableIsas()) {
      add(
          Format("{}_{}", name, cpu::NameOf(isa)), Device::kCPU,
          [planner, isa](const ConvProblem& problem) { return planner(problem, isa); }, fuses);
    }
  };
  const auto add_last = [&](const char* name, Device device) {
    add(name, device, [device](const ConvProblem& p) { return PlanPlainConv(p, device); });
    rows.back().priority = kLastResort;
  };

  add_each_isa(
      "depthwise",
      [](const ConvProblem& p, cpu::Isa isa) {
        return MendDepthwise(p, Device::kCPU, cpu::PlanDepthwiseConv(p, isa));
      },
      Fuses::kBiasAndClip);
#if PLO_WITH_ONEDNN
  add("onednn", Device::kCPU, onednn::PlanConv, Fuses::kBias);
#endif
  add_each_isa("eigen", cpu::PlanGemmConv, Fuses::kNothing);
#if PLO_WITH_CUDA
  add("depthwise", Device::kCUDA, [](const ConvProblem& p) {
    return MendDepthwise(p, Device::kCUDA, cuda::PlanDepthwiseConv(p));
  });
#endif
#if PLO_WITH_CUDNN
  add("cudnn", Device::kCUDA, cudnn::PlanConv);
#endif
  add_last("reference", Device::kCPU);
  add_last("generic", Device::kCUDA);
  return rows;
}

}  // namespace

bool FavoursChannelsLast(const ConvProblem& p, Device device) {
  // On a GPU only the tensor cores gain.
  return device == Device::kCPU || SizeOf(p.dtype) == 2 ||
         (p.dtype == DType::kFloat32 && p.flags.allow_tf32);
}

const std::vector<KernelRow<ConvPlanner>>& ConvKernels() {
  static const auto kTable = MakeTable();
  return kTable;
}

}  // namespace plo::detail
