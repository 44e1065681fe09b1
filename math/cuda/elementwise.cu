#include "math/cuda/launch.cuh"
#include "math/elementwise_bodies.h"

namespace plo::detail::cuda {
namespace {

constexpr int kThreads = 256;

// Block b writes the sum of every gridDim.x-th stretch of x, over `divisor`, to out[b].
template <typename T, typename Result>
__global__ void __launch_bounds__(kThreads)
    SumBlocks(const T* x, int64_t count, double divisor, Result* out) {
  constexpr int kBatch = 8;
  __shared__ double sums[kThreads];
  double sum = 0;
  const int64_t step = int64_t{gridDim.x} * kThreads * kBatch;
  for (int64_t at = int64_t{blockIdx.x} * kThreads * kBatch + threadIdx.x; at < count; at += step) {
    Widened<T> batch[kBatch];
#pragma unroll
    for (int64_t i = 0; i < kBatch; ++i) {
      batch[i] = at + i * kThreads < count ? static_cast<Widened<T>>(x[at + i * kThreads]) : 0;
    }
#pragma unroll
    for (const Widened<T> value : batch) sum += value;
  }
  sums[threadIdx.x] = sum;
  for (uint32_t half = kThreads / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
  }
  if (threadIdx.x == 0) out[blockIdx.x] = Narrow<Result>(sums[0] / divisor);
}

}  // namespace

template <typename Body>
void Map(int64_t count, Stream stream, const Body& body) {
  ForEachIndex(count, stream, body);
}

template <typename T>
void Mean(const T* x, int64_t count, T* out, double* partials, Stream stream) {
  const int64_t blocks = Min(CeilDiv(Max(count, 1), 4096), kMeanBlocks);
  Launch(SumBlocks<T, double>, {blocks, kThreads}, stream, x, count, 1.0, partials);
  Launch(SumBlocks<double, T>, {1, kThreads}, stream, partials, blocks, static_cast<double>(count),
         out);
}

#define PLO_FOR_WORD(Word)                                   \
  template void Map(int64_t, Stream, const FillBody<Word>&); \
  template void Map(int64_t, Stream, const GatherBody<Word>&)
#define PLO_FOR_NUMBER(T) template void Map(int64_t, Stream, const AddBody<T>&)
// NOLINTBEGIN(bugprone-macro-parentheses): T is a type.
#define PLO_FOR_FLOAT(T)                                   \
  PLO_FOR_NUMBER(T);                                       \
  template void Map(int64_t, Stream, const ShareBody<T>&); \
  template void Mean(const T*, int64_t, T*, double*, Stream)
// NOLINTEND(bugprone-macro-parentheses)

PLO_FOR_WORD(uint8_t);
PLO_FOR_WORD(uint16_t);
PLO_FOR_WORD(uint32_t);
PLO_FOR_WORD(uint64_t);
PLO_FOR_NUMBER(int8_t);
PLO_FOR_NUMBER(uint8_t);
PLO_FOR_NUMBER(int32_t);
PLO_FOR_NUMBER(int64_t);
PLO_FOR_FLOAT(float);
PLO_FOR_FLOAT(double);
PLO_FOR_FLOAT(Float16);
PLO_FOR_FLOAT(BFloat16);

}  // namespace plo::detail::cuda
