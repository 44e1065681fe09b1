#include "math/pooling/reference.h"

#include "math/cpu/threads.h"
#include "math/pooling/norm_gradient.h"

namespace plo::detail::reference {
namespace {

// Whether any of the norms is infinite or subnormal. Their bits tell that far sooner than a
// conversion of the 16-bit types would.
template <typename T>
bool HasExtremes(const T* norms, int64_t count) {
  using Word = std::conditional_t<sizeof(T) == 2, uint16_t,
                                  std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>;
  const auto infinite = BitCast<Word>(Narrow<T>(INFINITY)),
             normal = BitCast<Word>(Narrow<T>(kLeastNormal<T>));
  Word found = 0;
#pragma omp simd reduction(| : found)
  for (int64_t i = 0; i < count; ++i) {
    const auto bits = BitCast<Word>(norms[i]);
    found |= (bits == infinite) | ((bits != 0) & (bits < normal));
  }
  return found != 0;
}

}  // namespace

void MeasureNorms(const PoolingProblem& p, const PoolingBackwardArgs& args) {
  if (NormBytes(p) == 0) return;
  const int threads = cpu::ThreadsFor(static_cast<double>(p.output_size()) *
                                      static_cast<double>(NeedsPow(p) ? p.taps() * 16 : 1));
  Floats::Visit(p.dtype, [&]<typename T>() {
    cpu::ParallelFor(p.output_size(), threads, [&](int64_t begin, int64_t end, int) {
      if (!NeedsPow(p) && !HasExtremes(static_cast<const T*>(args.out) + begin, end - begin))
        return;
      for (int64_t window = begin; window < end; ++window) MeasureNorm<T>(p, args, window);
    });
  });
}

PlanOr<ForwardPlan> PlanPoolingForward(const PoolingProblem& problem) {
  return OwnPlan<ForwardPlan>(problem, [problem](const PoolingForwardArgs& args) {
    Numbers::Visit(problem.dtype, [&]<typename T>() {
      cpu::ForEachIndex(problem.output_size(), problem.taps() * 16,
                        [&](int64_t index) { ForwardElement<T>(problem, args, index); });
    });
  });
}

PlanOr<BackwardPlan> PlanPoolingBackward(const PoolingProblem& problem) {
  const auto run = [problem](const PoolingBackwardArgs& args) {
    MeasureNorms(problem, args);
    Floats::Visit(problem.dtype, [&]<typename T>() {
      cpu::ForEachIndex(problem.input_size(), problem.overlap() * 16, [&](int64_t index) {
        if (problem.type == PoolingType::kLp) {
          static_cast<T*>(args.x_grad)[index] = Narrow<T>(NormGradientAt<T>(problem, args, index));
        } else {
          BackwardElement<T>(problem, args, index);
        }
      });
    });
  };
  return OwnPlan<BackwardPlan>(problem, run, NormBytes(problem));
}

}  // namespace plo::detail::reference
