// The pooling family's kernel tables.

#include <cstddef>

#include "math/cpu/isa.h"
#include "math/cpu/threads.h"
#include "math/dispatch/table.h"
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
    if (row.device == device) forward = row.PlannerFor(false)(problem).plan();
    if (forward && forward->uses_offsets) break;
  }

  WorkspaceLayout layout;
  const auto offsets = layout.Add(problem.output_size() * problem.offset_bytes);
  const auto out = layout.Add(problem.output_size() * SizeOf(problem.dtype));
  const auto rest = layout.Add(std::max(forward->workspace_size, backward->workspace_size));
  const auto run = [=](PoolingBackwardArgs args) {
    auto* base = static_cast<std::byte*>(args.workspace);
    base += -reinterpret_cast<uintptr_t>(base) % kAlignment;
    args.offsets = offsets.In(base);
    args.workspace = rest.In(base);
    forward->run({args.x, out.In(base), nullptr, offsets.In(base), args.workspace, args.stream});
    backward->run(args);
  };
  return std::make_shared<BackwardPlan>(
      BackwardPlan{{.reads_x = true}, run, kAlignment + layout.size()});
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

// No kernel meets an empty tensor.
template <typename Plan>
PoolingPlanner<Plan> UnlessEmpty(const PoolingPlanner<Plan>& planner) {
  return [planner](const PoolingProblem& problem) {
    return problem.output_size() > 0 ? planner(problem)
                                     : OwnPlan<Plan>(problem, [](const auto&) {});
  };
}

// Adds what our own kernels leave out.
template <typename Plan>
PoolingPlanner<Plan> Completed([[maybe_unused]] Device device,
                               const PoolingPlanner<Plan>& planner) {
  if constexpr (std::is_same_v<Plan, BackwardPlan>) {
    return UnlessEmpty<Plan>([device, planner](const PoolingProblem& problem) {
      if (reference::NormBytes(problem) != 0) return PlanInGroups(problem, device, planner);
      const bool lacks_offsets = problem.type == PoolingType::kMax && problem.offset_bytes == 0;
      return lacks_offsets ? PlanFromX(problem, device, planner) : planner(problem);
    });
  } else {
    return UnlessEmpty(planner);
  }
}

// What a kernel cannot do is the better reason to give, so its planner is asked first.
template <typename Plan, typename F>
PoolingPlanner<Plan> IfBest(const PoolingPlanner<Plan>& planner, F objection) {
  return [=](const PoolingProblem& problem) -> PlanOr<Plan> {
    PlanOr<Plan> answer = planner(problem);
    const char* reason = answer.plan() ? objection(problem) : nullptr;
    if (reason == nullptr) return answer;
    return Decline("another is faster, as {}", reason);
  };
}

template <typename Plan>
class PoolingTable : public TableBuilder<PoolingProblem, Plan> {
 public:
  // The widest instruction set has a row for each path, and each other one a row that chooses.
  PoolingTable() {
    const auto paths = cpu::PathsOf(static_cast<const Plan*>(nullptr));
    const cpu::Isa widest = cpu::UsableIsas().front();
    for (const cpu::Path<Plan>& path : paths) {
      AddOwn(
          path.name, Device::kCPU, [=](const PoolingProblem& p) { return path.plan(p, widest); },
          [=](const PoolingProblem& p) { return path.objection(p, widest); });
    }
    const auto choosing = [paths](cpu::Isa isa) {
      return Completed<Plan>(Device::kCPU, [paths, isa](const PoolingProblem& p) {
        for (const cpu::Path<Plan>& path : paths.first(paths.size() - 1)) {
          PlanOr<Plan> answer = path.plan(p, isa);
          if (answer.plan() && path.objection(p, isa) == nullptr) return answer;
        }
        return paths.back().plan(p, isa);
      });
    };
    this->AddEachIsa("vector", choosing, 1);
  }

#if PLO_WITH_CUDA
  void AddForGpu(const char* name, const PoolingPlanner<Plan>& planner,
                 cuda::Objection* objection = nullptr) {
    AddOwn(name, Device::kCUDA, planner, [objection](const PoolingProblem& p) {
      return objection == nullptr ? nullptr : objection(p, cuda::CurrentGpu());
    });
  }
#endif

  void AddForAll(Device device, const PoolingPlanner<Plan>& planner) {
    this->AddLastResort(device, Completed(device, planner));
  }

  void AddLibrary(const char* name, Device device, const PoolingPlanner<Plan>& planner) {
    this->AddByNameOnly(name, device, UnlessEmpty(planner));
  }

 private:
  template <typename F>
  void AddOwn(const char* name, Device device, const PoolingPlanner<Plan>& planner, F objection) {
    this->Add(name, device, Completed(device, planner),
              Completed(device, IfBest(planner, objection)));
  }
};

}  // namespace

const std::vector<KernelRow<PoolingPlanner<ForwardPlan>>>& PoolingForwardKernels() {
  static const auto kTable = [] {
    PoolingTable<ForwardPlan> table;
#if PLO_WITH_CUDA
    table.AddForGpu("global", cuda::PlanGlobalForward);
    table.AddForGpu("marching", cuda::PlanMarchingForward, cuda::ToMarchingForward);
    table.AddForGpu("sliding", cuda::PlanSlidingForward, cuda::ToSlidingForward);
    table.AddForGpu("separable", cuda::PlanSeparableForward, cuda::ToSeparableForward);
    table.AddForGpu("split_window", cuda::PlanSplitWindow, cuda::ToSplitWindow);
    table.AddForGpu("direct", cuda::PlanDirectForward);
    table.AddForGpu("rows_first", cuda::PlanRowsFirst, cuda::ToRowsFirst);
    table.AddForGpu("doubles", cuda::PlanDoublesForward);
    table.AddForAll(Device::kCUDA, cuda::PlanGenericForward);
#endif
    table.AddForAll(Device::kCPU, reference::PlanPoolingForward);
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
    PoolingTable<BackwardPlan> table;
#if PLO_WITH_CUDA
    table.AddForGpu("global", cuda::PlanGlobalBackward);
    table.AddForGpu("scattering", cuda::PlanScatteringBackward, cuda::ToScattering);
    table.AddForGpu("marching", cuda::PlanMarchingBackward, cuda::ToMarchingBackward);
    table.AddForGpu("sliding", cuda::PlanSlidingBackward, cuda::ToSlidingBackward);
    table.AddForGpu("separable", cuda::PlanSeparableBackward, cuda::ToSeparableBackward);
    table.AddForGpu("direct", cuda::PlanDirectBackward);
    table.AddForGpu("doubles", cuda::PlanDoublesBackward);
    table.AddForAll(Device::kCUDA, cuda::PlanGenericBackward);
#endif
    table.AddForAll(Device::kCPU, reference::PlanPoolingBackward);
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
