#include "math/reference/pooling.h"

#include "math/cpu/threads.h"
#include "math/reference/pooling_element.h"

namespace plo::detail::reference {

PlanOr<ForwardPlan> PlanPoolingForward(const PoolingProblem& problem) {
  return OwnPlan<ForwardPlan>(problem, [problem](const PoolingForwardArgs& args) {
    Numbers::Visit(problem.dtype, [&]<typename T>() {
      cpu::ForEachIndex(problem.output_size(), problem.taps() * 16,
                        [&](int64_t index) { ForwardElement<T>(problem, args, index); });
    });
  });
}

PlanOr<BackwardPlan> PlanPoolingBackward(const PoolingProblem& problem) {
  return OwnPlan<BackwardPlan>(problem, [problem](const PoolingBackwardArgs& args) {
    Floats::Visit(problem.dtype, [&]<typename T>() {
      cpu::ForEachIndex(problem.input_size(), problem.overlap() * 16,
                        [&](int64_t index) { BackwardElement<T>(problem, args, index); });
    });
  });
}

}  // namespace plo::detail::reference
