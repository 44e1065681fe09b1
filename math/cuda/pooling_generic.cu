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

struct BlockTeam {
  static constexpr int kSize = 256;

  __device__ int rank() const { return static_cast<int>(threadIdx.x); }

  template <typename T, typename F>
  __device__ T Combine(T value, F combine) const {
    __shared__ T values[kSize];
    __syncthreads();  // The last result may still be being read.
    values[rank()] = value;
    for (int half = kSize / 2; half > 0; half /= 2) {
      __syncthreads();
      if (rank() < half) values[rank()] = combine(values[rank()], values[rank() + half]);
    }
    __syncthreads();
    return values[0];
  }
};

template <typename T>
__global__ void __launch_bounds__(BlockTeam::kSize)
    WindowByBlockKernel(const __grid_constant__ ForwardBody<T> body, int64_t windows) {
  for (int64_t i = blockIdx.x; i < windows; i += gridDim.x) {
    reference::ForwardElement<T>(body.problem, body.args, i, BlockTeam{});
  }
}

// One thread would take minutes over the largest.
bool HasLongWindows(const PoolingProblem& p) {
  const auto real_taps = [](const Axis& axis) { return Min(axis.ksize, axis.input); };
  return SaturatingProduct(real_taps(p.d), real_taps(p.h), real_taps(p.w)) >= 4096;
}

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
      const int64_t windows = problem.output_size();
      const ForwardBody<T> body{problem, args};
      if (windows == 0 || !HasLongWindows(problem)) return ForEachIndex(windows, args.stream, body);
      Launch(WindowByBlockKernel<T>, {Min(windows, 1 << 14), BlockTeam::kSize}, args.stream, body,
             windows);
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
