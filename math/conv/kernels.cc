// The convolution family's kernel table.

#include "math/conv/planners.h"
#include "math/dispatch/table.h"
#include "math/elementwise/epilogue.h"
#include "math/elementwise/fill.h"

namespace plo::detail {
namespace {

// What a kernel does itself when it computes y.
enum class Fuses : uint8_t { kNothing, kBias, kBiasAndClip, kAll };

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
        FinishLayer({device, args.stream}, p.dtype, view, adds_bias ? args.bias : nullptr,
                    p.residual ? args.residual : nullptr, p.activation, p.bounds, args.result);
      },
      answer.plan()->workspace_size, answer.plan()->form);
}

// Gives a plan a gated copy of x.
PlanOr<ConvPlan> WithGate(const ConvProblem& p, Device device, const PlanOr<ConvPlan>& answer) {
  if (!answer.plan()) return answer;
  WorkspaceLayout layout;
  layout.Add(answer.plan()->workspace_size);
  const auto gated = layout.Add(p.x_size() * SizeOf(p.dtype));
  const AxisView sample{p.channels_last ? p.x_plane() : 1, p.x_channels(),
                        p.channels_last ? 1 : p.x_plane()};
  return PlanOf<ConvArgs>(
      [=, plan = answer.plan()](ConvArgs args) {
        ApplyGate({device, args.stream}, p.dtype, p.batch, sample, args.x, args.gate,
                  gated.In(args.workspace));
        args.x = gated.In(args.workspace);
        plan->run(args);
      },
      layout.size(), answer.plan()->form);
}

// Adds what the kernels leave out: empty tensors, and all that is fused.
PlanOr<ConvPlan> Complete(const ConvProblem& p, Device device, const ConvPlanner& planner,
                          Fuses fuses) {
  if (p.takes_pitch) return Decline("it writes only dense results");
  const bool empty = p.x_size() == 0 || p.y_size() == 0;
  if (p.gated) {
    ConvProblem plain = p;
    plain.gated = false;
    const PlanOr<ConvPlan> answer = Complete(plain, device, planner, fuses);
    return empty ? answer : WithGate(p, device, answer);
  }
  if (empty || p.pass != ConvPass::kOutput) fuses = Fuses::kNothing;
  if (fuses == Fuses::kAll) return planner(p);
  if (p.residual || p.activation.kind != FusedActivation::kNone ||
      (p.bias && fuses == Fuses::kNothing) || (p.bounds.any() && fuses != Fuses::kBiasAndClip)) {
    ConvProblem plain = p;
    plain.bias = p.bias && fuses != Fuses::kNothing;
    plain.residual = false;
    plain.activation = {};
    plain.bounds = {};
    return WithLastPass(p, plain, device, Complete(plain, device, planner, fuses));
  }
  if (!empty) return planner(p);
  return PlanOf<ConvArgs>([p, device](const ConvArgs& args) {
    FillZeros({device, args.stream}, p.dtype, args.result, p.result_size());
  });
}

// Their filter gradients fill the ends of vectors and strips with zeros.
ConvPlanner Mended(Device device, const ConvPlanner& depthwise) {
  return [=](const ConvProblem& p) {
    return p.pass == ConvPass::kFilter ? WithNonFiniteMended(p, device, depthwise(p))
                                       : depthwise(p);
  };
}

ConvPlanner Repeating(Device device, const ConvPlanner& depthwise) {
  return [=](const ConvProblem& p) { return PlanRepeating(p, device, Mended(device, depthwise)); };
}

ConvPlanner DepthwiseOn(cpu::Isa isa) {
  return [isa](const ConvProblem& p) { return cpu::PlanDepthwiseConv(p, isa); };
}

ConvPlanner Completed(Device device, const ConvPlanner& planner, Fuses fuses = Fuses::kNothing) {
  return [=](const ConvProblem& problem) { return Complete(problem, device, planner, fuses); };
}

using Table = TableBuilder<ConvProblem, ConvPlan>;

Table WinogradRows() {
  Table table;
  for (const cpu::Isa isa : cpu::UsableIsas()) {
    const ConvPlanner bare = [isa](const ConvProblem& p) { return cpu::PlanWinogradConv(p, isa); };
    const auto plan = [bare](const ConvProblem& p) {
      return p.takes_pitch ? bare(p) : Complete(p, Device::kCPU, bare, Fuses::kAll);
    };
    table.Add(Format("winograd_{}", cpu::NameOf(isa)), Device::kCPU, plan,
              [plan](const ConvProblem& p) -> PlanOr<ConvPlan> {
                if (const char* objection = cpu::ObjectToWinograd(p)) return Decline(objection);
                return plan(p);
              });
  }
  return table;
}

Table WithPackedRows(Table table) {
  table.AddEachIsa("packed", [](cpu::Isa isa) {
    return [isa](const ConvProblem& p) { return cpu::PlanPackedConv(p, isa); };
  });
  return table;
}

std::vector<KernelRow<ConvPlanner>> MakeTable(Table table) {
  constexpr Device kCpu = Device::kCPU, kGpu = Device::kCUDA;
  table.AddEachIsa("depthwise", [](cpu::Isa isa) {
    return Completed(kCpu, Mended(kCpu, DepthwiseOn(isa)), Fuses::kBiasAndClip);
  });
#if PLO_WITH_ONEDNN
  table.Add("onednn", kCpu, Completed(kCpu, onednn::PlanConv, Fuses::kBias));
#endif
  table.Add("repeating", kCpu,
            Completed(kCpu, Repeating(kCpu, DepthwiseOn(cpu::UsableIsas().front())),
                      Fuses::kBiasAndClip));
  table.AddEachIsa("eigen", [](cpu::Isa isa) {
    return Completed(kCpu, [isa](const ConvProblem& p) { return cpu::PlanGemmConv(p, isa); });
  });
#if PLO_WITH_CUDA
  table.Add("depthwise", kGpu, Completed(kGpu, Mended(kGpu, cuda::PlanDepthwiseConv)));
  table.Add("repeating", kGpu, Completed(kGpu, Repeating(kGpu, cuda::PlanDepthwiseConv)));
#endif
#if PLO_WITH_CUDNN
  table.Add("cudnn", kGpu, Completed(kGpu, cudnn::PlanConv));
#endif
  for (const Device device : {kCpu, kGpu}) {
    table.AddLastResort(device, Completed(device, [device](const ConvProblem& p) {
                          return PlanPlainConv(p, device);
                        }));
  }
  return table.Finish();
}

}  // namespace

bool FavoursChannelsLast(const ConvProblem& p, Device device) {
  // On a GPU only the tensor cores gain.
  return device == Device::kCPU || SizeOf(p.dtype) == 2 ||
         (p.dtype == DType::kFloat32 && p.flags.allow_tf32);
}

const std::vector<KernelRow<ConvPlanner>>& ConvKernels() {
  static const auto kTable = MakeTable(WinogradRows());
  return kTable;
}

const std::vector<KernelRow<ConvPlanner>>& FusedConvKernels() {
  static const auto kTable = [] {
    Table table = WithPackedRows(WinogradRows());
#if PLO_WITH_CUDA
    table.Add("tiled", Device::kCUDA, Completed(Device::kCUDA, cuda::PlanTiledConv, Fuses::kAll));
#endif
    return MakeTable(table);
  }();
  return kTable;
}

const std::vector<KernelRow<ConvPlanner>>& PackedConvKernels() {
  static const auto kTable = WithPackedRows({}).Finish();
  return kTable;
}

}  // namespace plo::detail
