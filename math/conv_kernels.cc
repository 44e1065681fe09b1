// The convolution family's kernel table.

#include "math/broadcast.h"
#include "math/conv_planners.h"
#include "math/elementwise.h"

namespace plo::detail {
namespace {

PlanOr<ConvPlan> WithBias(const ConvProblem& p, Device device, const PlanOr<ConvPlan>& answer) {
  if (!answer.plan()) return answer;
  const bool y = p.pass == ConvPass::kOutput;
  const int64_t channels = y ? p.y_channels() : p.x_channels(),
                plane = y ? p.y_plane() : p.x_plane();
  const std::vector<int64_t> shape = {p.channels_last ? p.batch * plane : p.batch, channels,
                                      p.channels_last ? 1 : plane};
  return PlanOf<ConvArgs>(
      [device, dtype = p.dtype, plan = answer.plan(), whole = Stretch(shape, shape),
       bias = Stretch({1, channels, 1}, shape)](const ConvArgs& args) {
        plan->run(args);
        Combine({device, args.stream}, Arithmetic::kAdd, dtype, args.result, whole, args.bias, bias,
                args.result);
      },
      answer.plan()->workspace_size);
}

// Adds what the kernels leave out: empty tensors, and the bias.
PlanOr<ConvPlan> Complete(const ConvProblem& p, Device device, const ConvPlanner& planner,
                          bool takes_bias) {
  const bool empty = p.x_size() == 0 || p.y_size() == 0;
  if (p.bias && (empty || !takes_bias || p.pass != ConvPass::kOutput)) {
    ConvProblem plain = p;
    plain.bias = false;
    return WithBias(p, device, Complete(plain, device, planner, takes_bias));
  }
  if (!empty) return planner(p);
  return PlanOf<ConvArgs>([p, device](const ConvArgs& args) {
    FillZeros({device, args.stream}, p.dtype, args.result, p.result_size());
  });
}

std::vector<KernelRow<ConvPlanner>> MakeTable() {
  std::vector<KernelRow<ConvPlanner>> rows;
  const auto add = [&](const std::string& name, Device device, const ConvPlanner& planner,
                       bool takes_bias = false) {
    rows.push_back({name, device, -static_cast<int>(rows.size()), [=](const ConvProblem& problem) {
                      return Complete(problem, device, planner, takes_bias);
                    }});
  };
  const auto add_each_isa = [&](const char* name, auto* planner) {
    for (const cpu::Isa isa : cpu::UsableIsas()) {
      add(Format("{}_{}", name, cpu::NameOf(isa)), Device::kCPU,
          [planner, isa](const ConvProblem& problem) { return planner(problem, isa); });
    }
  };
  const auto add_last = [&](const char* name, Device device) {
    add(name, device, [device](const ConvProblem& p) { return PlanPlainConv(p, device); });
    rows.back().priority = kLastResort;
  };

  add_each_isa("depthwise", cpu::PlanDepthwiseConv);
#if PLO_WITH_ONEDNN
  add("onednn", Device::kCPU, onednn::PlanConv, true);
#endif
  add_each_isa("eigen", cpu::PlanGemmConv);
#if PLO_WITH_CUDA
  add("depthwise", Device::kCUDA, cuda::PlanDepthwiseConv);
#endif
#if PLO_WITH_CUDNN
  add("cudnn", Device::kCUDA, cudnn::PlanConv);
#endif
  add_last("reference", Device::kCPU);
  add_last("generic", Device::kCUDA);
  return rows;
}

}  // namespace

const std::vector<KernelRow<ConvPlanner>>& ConvKernels() {
  static const auto kTable = MakeTable();
  return kTable;
}

}  // namespace plo::detail
