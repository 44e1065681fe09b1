#include "math/pooling.h"

#include <algorithm>
#include <tuple>

#include "math/pooling/kernels.h"
#include "math/pooling/unpool.h"

namespace plo::math {
namespace {

template <typename Table>
std::string_view IfListed(const Table& table, const std::string& kernel) {
  const bool listed = std::ranges::any_of(table, [&](auto& row) { return row.name == kernel; });
  return listed ? std::string_view(kernel) : std::string_view();
}

void CheckPointer(const char* name, const void* pointer, bool needed, size_t alignment) {
  if (!needed) return;
  PLO_ENFORCE(pointer != nullptr, "PoolingHandle: {} must not be null", name);
  PLO_ENFORCE(reinterpret_cast<uintptr_t>(pointer) % alignment == 0,
              "PoolingHandle: {} must be aligned to {} bytes, got {}", name, alignment, pointer);
}

}  // namespace

struct PoolingHandle::Plans {
  detail::UnpoolProblem Unpooling() const {
    PLO_ENFORCE(problem.mask_bytes != 0, "PoolingHandle: unpooling needs options.mask_dtype");
    return {problem.outer, problem.output_plane(), problem.input_plane(),
            problem.inner, SizeOf(problem.dtype),  static_cast<size_t>(problem.mask_bytes)};
  }

  void Unpool(const UnpoolArgs& args, bool is_gradient) const {
    const detail::UnpoolProblem unpooling = Unpooling();
    if (problem.output_size() == 0) return;
    CheckPointer("from", args.from, true, unpooling.element_size);
    CheckPointer("mask", args.mask, true, unpooling.index_size);
    CheckPointer("to", args.to, true, unpooling.element_size);
    CheckPointer("workspace", args.workspace,
                 detail::PrepareUnpool(device, unpooling, is_gradient) != 0, 8);
    (is_gradient ? detail::UnpoolBackward : detail::Unpool)(
        {device, args.stream}, unpooling, args.from, args.mask, args.to, args.workspace);
  }

  Device device = Device::kCPU;
  detail::PoolingProblem problem;
  std::vector<int64_t> output_shape;
  std::shared_ptr<const detail::ForwardPlan> forward;
  std::shared_ptr<const detail::BackwardPlan> backward;
  std::string forward_kernel;
  std::string backward_kernel;
};

PoolingHandle::PoolingHandle(const std::vector<int64_t>& shape, const PoolingGeometry& geometry,
                             const PoolingOptions& options) try {
  auto plans = std::make_shared<Plans>();
  plans->device = options.device;
  detail::PoolingProblem& problem = plans->problem;
  problem = detail::MakePoolingProblem(shape, geometry, options, &plans->output_shape);
  if (options.device == Device::kCUDA) detail::RequireCudaDevice(0);

  const auto& forwards = detail::PoolingForwardKernels();
  const auto& backwards = detail::PoolingBackwardKernels();
  const std::string_view forward = IfListed(forwards, options.kernel),
                         backward = IfListed(backwards, options.kernel);
  PLO_ENFORCE(forward == options.kernel || backward == options.kernel,
              "kernel must name a pooling kernel, got '{}'", options.kernel);
  if (options.backward && options.type == PoolingType::kMax) {
    problem.offset_bytes = problem.natural_offset_bytes();
  }
  std::tie(plans->forward, plans->forward_kernel) =
      detail::SelectKernel("pooling", forwards, options.device, forward, problem);
  if (!plans->forward->uses_offsets) problem.offset_bytes = 0;
  if (options.backward) {
    std::tie(plans->backward, plans->backward_kernel) =
        detail::SelectKernel("pooling gradient", backwards, options.device, backward, problem);
  }
  plans_ = std::move(plans);
} catch (const Error& error) {
  throw Error(error.kind(), "PoolingHandle: {}", error.what());
}

const std::vector<int64_t>& PoolingHandle::output_shape() const { return plans_->output_shape; }
const std::string& PoolingHandle::forward_kernel() const { return plans_->forward_kernel; }
const std::string& PoolingHandle::backward_kernel() const { return plans_->backward_kernel; }
bool PoolingHandle::backward_reads_x() const {
  return plans_->backward && plans_->backward->reads_x;
}

bool PoolingHandle::backward_reads_out() const {
  return plans_->backward && plans_->backward->reads_out;
}

size_t PoolingHandle::offsets_size() const {
  return plans_->problem.output_size() * plans_->problem.offset_bytes;
}

size_t PoolingHandle::workspace_size() const {
  return std::max(plans_->forward->workspace_size,
                  plans_->backward ? plans_->backward->workspace_size : 0);
}

void PoolingHandle::Forward(const PoolingForwardArgs& args) const {
  const detail::PoolingProblem& problem = plans_->problem;
  if (problem.output_size() == 0) return;
  const size_t element = SizeOf(problem.dtype);
  CheckPointer("x", args.x, true, element);
  CheckPointer("out", args.out, true, element);
  CheckPointer("mask", args.mask, problem.mask_bytes != 0, problem.mask_bytes);
  CheckPointer("offsets", args.offsets, problem.offset_bytes != 0, problem.offset_bytes);
  CheckPointer("workspace", args.workspace, plans_->forward->workspace_size != 0, 1);
  PLO_ENFORCE(args.mask == nullptr || problem.mask_bytes != 0,
              "PoolingHandle: a mask needs options.mask_dtype");
  plans_->forward->run(args);
}

void PoolingHandle::Backward(const PoolingBackwardArgs& args) const {
  PLO_ENFORCE(plans_->backward, "PoolingHandle: Backward needs options.backward");
  const detail::PoolingProblem& problem = plans_->problem;
  if (problem.output_size() == 0) return;
  const detail::BackwardPlan& plan = *plans_->backward;
  const size_t element = SizeOf(problem.dtype);
  CheckPointer("x", args.x, plan.reads_x, element);
  CheckPointer("out", args.out, plan.reads_out, element);
  CheckPointer("offsets", args.offsets, plan.uses_offsets, problem.offset_bytes);
  CheckPointer("out_grad", args.out_grad, true, element);
  CheckPointer("x_grad", args.x_grad, true, element);
  CheckPointer("workspace", args.workspace, plan.workspace_size != 0, 1);
  plan.run(args);
}

size_t PoolingHandle::unpool_workspace_size() const {
  return detail::PrepareUnpool(plans_->device, plans_->Unpooling(), true);
}

void PoolingHandle::Unpool(const UnpoolArgs& args) const { plans_->Unpool(args, false); }
void PoolingHandle::UnpoolBackward(const UnpoolArgs& args) const { plans_->Unpool(args, true); }

}  // namespace plo::math
