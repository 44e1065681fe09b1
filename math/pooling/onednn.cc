#include "math/dispatch/onednn.h"
#include "math/pooling/library_limits.h"

namespace plo::detail::onednn {
namespace {

// The problem in oneDNN's terms.
class Description {
 public:
  explicit Description(const PoolingProblem& p)
      : algorithm_(p.type == PoolingType::kMax ? dnnl_pooling_max
                   : p.exclusive               ? dnnl_pooling_avg_exclude_padding
                                               : dnnl_pooling_avg_include_padding) {
    // Channels-first planes are the channels of one sample.
    const bool planes = p.inner == 1, deep = !p.d.IsAbsent();
    std::vector<dnnl_dim_t> input = {planes ? 1 : p.outer, planes ? p.outer : p.inner},
                            output = input;
    for (const Axis& axis : deep ? std::vector{p.d, p.h, p.w} : std::vector{p.h, p.w}) {
      input.push_back(axis.input);
      output.push_back(axis.output);
      kernel_.push_back(axis.ksize);
      strides_.push_back(axis.stride);
      gaps_.push_back(axis.dilation - 1);
      before_.push_back(axis.pad_begin);
      after_.push_back(Max(axis.Start(axis.output - 1) + axis.span() - axis.input, 0));
    }
    const auto tag = planes ? (deep ? dnnl_ncdhw : dnnl_nchw) : (deep ? dnnl_ndhwc : dnnl_nhwc);
    const auto describe = [&](const std::vector<dnnl_dim_t>& sizes) {
      return Create(GetApi().dnnl_memory_desc_destroy, GetApi().dnnl_memory_desc_create_with_tag,
                    static_cast<int>(sizes.size()), sizes.data(), TypeOf(p.dtype), tag);
    };
    input_ = describe(input);
    output_ = describe(output);
  }

  Primitive Forward(dnnl_prop_kind_t kind) const {
    return Primitive(Create(
        GetApi().dnnl_primitive_desc_destroy, GetApi().dnnl_pooling_forward_primitive_desc_create,
        Engine(), kind, algorithm_, input_.get(), output_.get(), strides_.data(), kernel_.data(),
        gaps_.data(), before_.data(), after_.data(), UserScratchpad().get()));
  }

  Primitive Backward(const Primitive& forward) const {
    return Primitive(Create(GetApi().dnnl_primitive_desc_destroy,
                            GetApi().dnnl_pooling_backward_primitive_desc_create, Engine(),
                            algorithm_, input_.get(), output_.get(), strides_.data(),
                            kernel_.data(), gaps_.data(), before_.data(), after_.data(),
                            forward.description(), UserScratchpad().get()));
  }

 private:
  dnnl_alg_kind_t algorithm_;
  std::vector<dnnl_dim_t> kernel_, strides_, gaps_, before_, after_;
  std::shared_ptr<dnnl_memory_desc> input_, output_;
};

constexpr size_t kAlignment = 64;

std::byte* Aligned(void* workspace) {
  return static_cast<std::byte*>(workspace) + -reinterpret_cast<uintptr_t>(workspace) % kAlignment;
}

template <typename Plan, typename F>
PlanOr<Plan> PlanPooling(const PoolingProblem& problem, const F& make) {
  if (auto decline = CheckLibraryLimits(problem)) return *decline;
  return PlanWith<Plan>(problem.dtype, [&](const Team& team) {
    const auto plan = [problem, make] {
      Plan made = make(Description(problem));
      made.workspace_size += kAlignment;
      return made;
    };
    return OnTeam(team, plan(), plan);
  });
}

}  // namespace

PlanOr<ForwardPlan> PlanPoolingForward(const PoolingProblem& problem) {
  return PlanPooling<ForwardPlan>(problem, [](const Description& description) {
    const Primitive forward = description.Forward(dnnl_forward_inference);
    const auto run = [forward](const PoolingForwardArgs& args) {
      forward.Run({{DNNL_ARG_SRC, args.x},
                   {DNNL_ARG_DST, args.out},
                   {DNNL_ARG_SCRATCHPAD, Aligned(args.workspace)}});
    };
    return ForwardPlan{{}, run, forward.BytesOf(DNNL_ARG_SCRATCHPAD)};
  });
}

// A maximum's gradient needs oneDNN's own record of the winners, so it pools x again.
PlanOr<BackwardPlan> PlanPoolingBackward(const PoolingProblem& problem) {
  if (SizeOf(problem.dtype) == 2) return Decline("its 16-bit gradients are not summed in float32");
  const bool max = problem.type == PoolingType::kMax;
  return PlanPooling<BackwardPlan>(problem, [max](const Description& description) {
    const Primitive forward = description.Forward(dnnl_forward_training);
    const Primitive backward = description.Backward(forward);
    const size_t out_at = max ? forward.BytesOf(DNNL_ARG_WORKSPACE) : 0;
    const size_t scratch_at = max ? out_at + forward.BytesOf(DNNL_ARG_DST) : 0;
    const auto run = [=](const PoolingBackwardArgs& args) {
      const std::byte* base = Aligned(args.workspace);
      if (max) {
        forward.Run({{DNNL_ARG_SRC, args.x},
                     {DNNL_ARG_DST, base + out_at},
                     {DNNL_ARG_WORKSPACE, base},
                     {DNNL_ARG_SCRATCHPAD, base + scratch_at}});
      }
      backward.Run({{DNNL_ARG_DIFF_DST, args.out_grad},
                    {DNNL_ARG_DIFF_SRC, args.x_grad},
                    {DNNL_ARG_WORKSPACE, base},
                    {DNNL_ARG_SCRATCHPAD, base + scratch_at}});
    };
    const size_t scratch =
        std::max(forward.BytesOf(DNNL_ARG_SCRATCHPAD), backward.BytesOf(DNNL_ARG_SCRATCHPAD));
    return BackwardPlan{{.reads_x = max}, run, scratch_at + scratch};
  });
}

}  // namespace plo::detail::onednn
