#include "math/cuda/launch.cuh"
#include "math/cuda/pooling.h"
#include "math/reference/pooling_element.h"

namespace plo::detail::cuda {
namespace {

template <typename T>
struct ForwardBody {
  PoolingProblem problem;
  PoolingForwardArgs args;

  __device__ void operator()(int64_t i) const { reference::ForwardElement<T>(problem, args, i); }
};

template <typename T>
struct BackwardBody {
  PoolingProblem problem;
  PoolingBackwardArgs args;

  __device__ void operator()(int64_t i) const { reference::BackwardElement<T>(problem, args, i); }
};

}  // namespace

PlanOr<ForwardPlan> PlanGenericForward(const PoolingProblem& problem) {
  return OwnPlan<ForwardPlan>(problem, [problem](const PoolingForwardArgs& args) {
    Numbers::Visit(problem.dtype, [&]<typename T>() {
      ForEachIndex(problem.output_size(), args.stream, ForwardBody<T>{problem, args});
    });
  });
}

PlanOr<BackwardPlan> PlanGenericBackward(const PoolingProblem& problem) {
  return OwnPlan<BackwardPlan>(problem, [problem](const PoolingBackwardArgs& args) {
    Floats::Visit(problem.dtype, [&]<typename T>() {
      ForEachIndex(problem.input_size(), args.stream, BackwardBody<T>{problem, args});
    });
  });
}

}  // namespace plo::detail::cuda
