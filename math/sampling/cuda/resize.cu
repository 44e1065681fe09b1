#include "math/cuda/launch.cuh"
#include "math/sampling/resize_tiles.h"

namespace plo::detail::cuda {
namespace {

template <typename T>
__global__ void __launch_bounds__(ResizeTiling::kThreads, sizeof(T) == 8 ? 2 : 4)
    ResizeKernel(const __grid_constant__ ResizeTiling tiling, const __grid_constant__ Bands bands,
                 const T* __restrict__ from, T* __restrict__ to) {
  extern __shared__ uint4 shared[];
  const auto thread = static_cast<int>(threadIdx.x);
  const ResizeTile<T> tile(tiling, bands, static_cast<int>(blockIdx.x), shared);
  tile.FindRows(thread);
  __syncthreads();
  tile.SumRows(thread, from);
  __syncthreads();
  tile.ResizeRows(thread, to);
}

}  // namespace

PlanOr<ResizePlan> PlanResize(const ResizeProblem& p) {
  const auto tiling = ResizeTiling::For(p, CurrentDevice(cudaDevAttrMultiProcessorCount));
  if (!tiling) return Decline("no tile fits in shared memory");
  const BandLayout layout(p, p.dtype == DType::kFloat64, true);
  return PlanOf<ResizeArgs>(
      [t = *tiling, layout, dtype = p.dtype](const ResizeArgs& args) {
        const Bands bands = layout.Fill({Device::kCUDA, args.stream}, args.workspace);
        ResizedTypes::Visit(dtype, [&]<typename T>() {
          Launch(ResizeKernel<T>, {t.blocks, ResizeTiling::kThreads, t.shared_bytes}, args.stream,
                 t, bands, static_cast<const T*>(args.from), static_cast<T*>(args.to));
        });
      },
      layout.bytes());
}

}  // namespace plo::detail::cuda
