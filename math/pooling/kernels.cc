// The pooling family's kernel tables.

#include <cstddef>

#include "math/cpu/isa.h"
#include "math/cpu/threads.h"
#include "math/pooling/cpu/paths.h"
#include "math/pooling/cuda/paths.h"
#include "math/pooling/kernels.h"
#include "math/pooling/library_limits.h"
#include "math/pooling/norm_gradient.h"
#include "math/pooling/reference.h"

namespace plo::detail {
namespace {

constexpr size_t kAlignment = 256;

// Lets a max gradient that reads offsets follow a forward that wrote none, by pooling x again.
PlanOr<BackwardPlan> PlanFromX(const PoolingProblem& given, Device device,
                               const PoolingPlanner<BackwardPlan>& planner) {
  PoolingProblem problem = given;
  problem.mask_bytes = 0;
  problem.offset_bytes = problem.natural_offset_bytes();
  auto answer = planner(problem);
  const auto backward = answer.plan();
  if (!backward) return answer;
  std::shared_ptr<const ForwardPlan> forward;
  for (const auto& row : PoolingForwardKernels()) {
    if (row.device == device) forward = row.plan(problem).plan();
    if (forward && forward->uses_offsets) break;
  }

  const auto padded = [&](size_t width) {
    return static_cast<size_t>(RoundUp(problem.output_size(), kAlignment)) * width;
  };
  const size_t out_at = padded(problem.offset_bytes);
  const size_t rest_at = out_at + padded(SizeOf(problem.dtype));
  const auto run = [=](PoolingBackwardArgs args) {
    auto* base = static_cast<std::byte*>(args.workspace);
    base += -reinterpret_cast<uintptr_t>(base) % kAlignment;
    args.offsets = base;
    args.workspace = base + rest_at;
    forward->run({args.x, base + out_at, nullptr, base, args.workspace, args.stream});
    backward->run(args);
  };
  const size_t rest = std::max(forward->workspace_size, backward->workspace_size);
  return std::make_shared<BackwardPlan>(
      BackwardPlan{.run = run, .workspace_size = kAlignment + rest_at + rest, .reads_x = true});
}

// Lp's gradient has workspace for each norm. A batch goes in groups, so that this stays bounded.
PlanOr<BackwardPlan> PlanInGroups(const PoolingProblem& whole, Device device,
                                  const PoolingPlanner<BackwardPlan>& planner) {
  const int64_t most = device == Device::kCPU ? int64_t{GetNumThreads()} << 17 : 1 << 23;
  PoolingProblem group = whole, rest = whole;
  group.outer = Max(most / Max(whole.output_plane() * whole.inner, 1), 1);
  if (whole.outer <= group.outer) return planner(whole);
  rest.outer = (whole.outer - 1) % group.outer + 1;
  const auto answer = planner(group), last = planner(rest);
  if (!answer.plan() || !last.plan()) return answer.plan() ? last : answer;

  const auto run = [=](PoolingBackwardArgs args) {
    const size_t inputs = group.input_size() * SizeOf(group.dtype),
                 outputs = group.output_size() * SizeOf(group.dtype);
    for (int64_t left = whole.outer; left > group.outer; left -= group.outer) {
      answer.plan()->run(args);
      args.x = static_cast<const std::byte*>(args.x) + inputs;
      args.x_grad = static_cast<std::byte*>(args.x_grad) + inputs;
      args.out = static_cast<const std::byte*>(args.out) + outputs;
      args.out_grad = static_cast<const std::byte*>(args.out_grad) + outputs;
    }
    last.plan()->run(args);
  };
  return OwnPlan<BackwardPlan>(
      whole, run, std::max(answer.plan()->workspace_size, last.plan()->workspace_size));
}

template <typename Plan>
class TableBuilder {
 public:
  // Adds one of our own kernels, after those added so far.
  void Add(const std::string& name, Device device, const PoolingPlanner<Plan>& given) {
    PoolingPlanner<Plan> planner = given;
    if constexpr (std::is_same_v<Plan, BackwardPlan>) {
      planner = [device, planner](const PoolingProblem& problem) {
        if (reference::NormBytes(problem) != 0) return PlanInGroups(problem, device, planner);
        const bool lacks_offsets = problem.type == PoolingType::kMax && problem.offset_bytes == 0;
        return lacks_offsets ? PlanFromX(problem, device, planner) : planner(problem);
      };
    }
    const bool last = name == "reference" || name == "generic";
    AddRow(name, device, last ? kLastResort : -static_cast<int>(rows_.size()), planner);
  }

  void AddLibrary(const std::string& name, Device device, const PoolingPlanner<Plan>& planner) {
    AddRow(name, device, kByNameOnly, planner);
  }

  void AddVectorKernels(PlanOr<Plan> (*planner)(const PoolingProblem&, cpu::Isa)) {
    for (const cpu::Isa isa : cpu::UsableIsas()) {
      Add(Format("vector_{}", cpu::NameOf(isa)), Device::kCPU,
          [planner, isa](const PoolingProblem& problem) { return planner(problem, isa); });
    }
  }

  auto Finish() { return std::move(rows_); }

 private:
  // No kernel meets an empty tensor.
  void AddRow(const std::string& name, Device device, int priority,
              const PoolingPlanner<Plan>& planner) {
    rows_.push_back({name, device, priority, [planner](const PoolingProblem& problem) {
                       return problem.output_size() > 0
                                  ? planner(problem)
                                  : OwnPlan<Plan>(problem, [](const auto&) {});
                     }});
  }

  std::vector<KernelRow<PoolingPlanner<Plan>>> rows_;
};

}  // namespace

const std::vector<KernelRow<PoolingPlanner<ForwardPlan>>>& PoolingForwardKernels() {
  static const auto kTable = [] {
    TableBuilder<ForwardPlan> table;
    table.AddVectorKernels(cpu::PlanPoolingForward);
#if PLO_WITH_CUDA
    table.Add("sliding", Device::kCUDA, cuda::PlanSlidingForward);
    table.Add("global", Device::kCUDA, cuda::PlanGlobalForward);
    table.Add("separable", Device::kCUDA, cuda::PlanSeparableForward);
    table.Add("reduce", Device::kCUDA, cuda::PlanReduceForward);
    table.Add("strip", Device::kCUDA, cuda::PlanStripForward);
    table.Add("generic", Device::kCUDA, cuda::PlanGenericForward);
#endif
    table.Add("reference", Device::kCPU, reference::PlanPoolingForward);
#if PLO_WITH_CUDNN
    table.AddLibrary("cudnn", Device::kCUDA, cudnn::PlanPoolingForward);
#endif
#if PLO_WITH_ONEDNN
    table.AddLibrary("onednn", Device::kCPU, onednn::PlanPoolingForward);
#endif
    return table.Finish();
  }();
  return kTable;
}

const std::vector<KernelRow<PoolingPlanner<BackwardPlan>>>& PoolingBackwardKernels() {
  static const auto kTable = [] {
    TableBuilder<BackwardPlan> table;
    table.AddVectorKernels(cpu::PlanPoolingBackward);
#if PLO_WITH_CUDA
    table.Add("sliding", Device::kCUDA, cuda::PlanSlidingBackward);
    table.Add("global", Device::kCUDA, cuda::PlanGlobalBackward);
    table.Add("separable", Device::kCUDA, cuda::PlanSeparableBackward);
    table.Add("strip", Device::kCUDA, cuda::PlanStripBackward);
    table.Add("generic", Device::kCUDA, cuda::PlanGenericBackward);
#endif
    table.Add("reference", Device::kCPU, reference::PlanPoolingBackward);
#if PLO_WITH_CUDNN
    table.AddLibrary("cudnn", Device::kCUDA, cudnn::PlanPoolingBackward);
#endif
#if PLO_WITH_ONEDNN
    table.AddLibrary("onednn", Device::kCPU, onednn::PlanPoolingBackward);
#endif
    return table.Finish();
  }();
  return kTable;
}

}  // namespace plo::detail
