// Kernels of one body. To plan one, it is rehearsed: called with loops that do nothing, which shows
// the scratch memory that it takes and the tensors that it asks for.

#include <sys/mman.h>

#include <algorithm>
#include <deque>

#include "paddle_lite_ops/framework/kernel.h"

namespace plo::detail {
namespace {

// What every tensor points to in a rehearsal, so that code outside the loops cannot crash there.
// Pages cost nothing until they are touched.
std::shared_ptr<void> MapZeros(size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) throw Error(ErrorKind::kMemory, "cannot address {} bytes", bytes);
  return {memory, [bytes](void* mapped) { munmap(mapped, bytes); }};
}

}  // namespace

class BodyPlan : public KernelPlan {
 public:
  BodyPlan(const KernelRequest& request, BodyFunction function) : function_(function) {
    BoundOp bound = *request.bound_;
    const OpInfo& op = *bound.op;
    std::deque<bool> reads(op.inputs.size()), writes(op.outputs.size());
    size_t largest = 1;
    const auto give = [&](Binding& binding, bool& asked) {
      binding.value = 0;
      binding.asked = &asked;
      largest = std::max(largest, binding.info.bytes());
    };
    for (size_t slot = 0; slot < reads.size(); ++slot) {
      for (Binding& input : bound.inputs[slot]) {
        if (!op.inputs[slot].shape_only) give(input, reads[slot]);
      }
    }
    for (size_t slot = 0; slot < writes.size(); ++slot) {
      for (Binding& output : bound.outputs[slot]) {
        if (output.wanted || !op.outputs[slot].dispensable) give(output, writes[slot]);
      }
    }

    const std::shared_ptr<void> zeros = MapZeros(largest);
    void* const address = zeros.get();
    Workspace workspace = Workspace::ForRehearsal();
    function({bound, &address, nullptr, nullptr}, workspace);

    SetWorkspaceSize(workspace.used());
    for (size_t slot = 0; slot < reads.size(); ++slot) {
      if (!reads[slot]) SkipInput(op.inputs[slot].name);
    }
    for (size_t slot = 0; slot < writes.size(); ++slot) {
      if (writes[slot] && op.outputs[slot].is_private) ProvideOutput(op.outputs[slot].name);
    }
  }

  void Run(const KernelContext& context) const override {
    Workspace workspace(context.workspace(), workspace_size());
    function_(context, workspace);
  }

 private:
  BodyFunction function_;
};

KernelPlanner PlanBodies(std::vector<std::pair<DType, BodyFunction>> functions) {
  return PlanByDType<BodyPlan>(std::move(functions));
}

}  // namespace plo::detail
