#include "math/cuda/launch.cuh"
#include "math/pooling/cuda/norms.h"
#include "math/pooling/cuda/paths.h"

namespace plo::detail::cuda {
namespace {

template <typename T>
struct ForwardBody {
  PoolingProblem problem;
  PoolingForwardArgs args;

  template <typename Team = SingleThread>
  __device__ void operator()(int64_t i, Team team = {}) const {
    reference::ForwardElement<T>(problem, args, i, team);
  }
};

template <typename T>
struct MeasureBody {
  PoolingProblem problem;
  PoolingBackwardArgs args;

  template <typename Team = SingleThread>
  __device__ void operator()(int64_t i, Team team = {}) const {
    reference::MeasureNorm<T>(problem, args, i, team);
  }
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

template <typename Body>
__global__ void __launch_bounds__(BlockTeam::kSize)
    WindowByBlockKernel(const __grid_constant__ Body body, int64_t windows) {
  for (int64_t i = blockIdx.x; i < windows; i += gridDim.x) body(i, BlockTeam{});
}

// One thread would take minutes over the largest.
bool HasLongWindows(const PoolingProblem& p) {
  const auto real_taps = [](const Axis& axis) { return Min(axis.ksize, axis.input); };
  return SaturatingProduct(real_taps(p.d), real_taps(p.h), real_taps(p.w)) >= 4096;
}

template <typename Body>
void ForEachOutput(const Body& body) {
  const int64_t windows = body.problem.output_size();
  if (windows == 0 || !HasLongWindows(body.problem))
    return ForEachIndex(windows, body.args.stream, body);
  Launch(WindowByBlockKernel<Body>, {Min(windows, 1 << 14), BlockTeam::kSize}, body.args.stream,
         body, windows);
}

template <typename T>
struct BackwardBody {
  PoolingProblem problem;
  PoolingBackwardArgs args;

  __device__ void operator()(int64_t i) const { reference::BackwardElement<T>(problem, args, i); }
};

template <typename T>
struct NormGradientBody {
  PoolingProblem problem;
  PoolingBackwardArgs args;

  __device__ void operator()(int64_t i) const {
    static_cast<T*>(args.x_grad)[i] = Narrow<T>(reference::NormGradientAt<T>(problem, args, i));
  }
};

}  // namespace

GpuInfo CurrentGpu() { return {CurrentDevice(cudaDevAttrMultiProcessorCount)}; }

PlanOr<ForwardPlan> PlanGenericForward(const PoolingProblem& problem) {
  return OwnPlan<ForwardPlan>(problem, [problem](const PoolingForwardArgs& args) {
    Numbers::Visit(problem.dtype,
                   [&]<typename T>() { ForEachOutput(ForwardBody<T>{problem, args}); });
  });
}

void MeasureNorms(const PoolingProblem& problem, const PoolingBackwardArgs& args) {
  if (reference::NormBytes(problem) == 0) return;
  Floats::Visit(problem.dtype, [&]<typename T>() { ForEachOutput(MeasureBody<T>{problem, args}); });
}

PlanOr<BackwardPlan> PlanGenericBackward(const PoolingProblem& problem) {
  const auto run = [problem](const PoolingBackwardArgs& args) {
    MeasureNorms(problem, args);
    Floats::Visit(problem.dtype, [&]<typename T>() {
      if (problem.type == PoolingType::kLp) {
        ForEachIndex(problem.input_size(), args.stream, NormGradientBody<T>{problem, args});
      } else {
        ForEachIndex(problem.input_size(), args.stream, BackwardBody<T>{problem, args});
      }
    });
  };
  return OwnPlan<BackwardPlan>(problem, run, reference::NormBytes(problem));
}

}  // namespace plo::detail::cuda
