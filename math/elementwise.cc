#include "math/elementwise.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

#include "math/cpu/threads.h"
#include "math/elementwise_bodies.h"

namespace plo::detail {
namespace {

template <typename Body>
void Map(Target target, int64_t count, const Body& body) {
  if (target.device == Device::kCPU) {
    cpu::ParallelFor(count, cpu::ThreadsFor(static_cast<double>(count)),
                     [&body](int64_t begin, int64_t end, int) {
                       const Body local = body;  // Which the stores cannot alias.
#pragma omp simd
                       for (int64_t i = begin; i < end; ++i) local(i);
                     });
  } else if constexpr (PLO_WITH_CUDA != 0) {
    cuda::Map(count, target.stream, body);
  }
}

template <typename T>
double SumOf(const T* x, int64_t count) {
  constexpr int kChains = 8;
  std::array<double, kChains> sums{};
  int64_t i = 0;
  for (; i + kChains <= count; i += kChains) {
    for (int k = 0; k < kChains; ++k) sums[k] += x[i + k];
  }
  for (; i < count; ++i) sums[0] += x[i];
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

template <typename T>
void MeanOnCpu(const T* x, int64_t count, T* out, double* partials) {
  const int64_t block = Max(CeilDiv(count, kMeanBlocks), 4096);
  const int64_t blocks = CeilDiv(count, block);
  cpu::ForEachIndex(blocks, block, [&](int64_t i) {
    partials[i] = SumOf(x + i * block, Min(block, count - i * block));
  });
  *out = Narrow<T>(SumOf(partials, blocks) / static_cast<double>(count));
}

template <typename Word>
void GatherOnCpu(const GatherBody<Word>& body, int64_t count) {
  const int64_t length = body.shape[0], stride = body.strides[0];
  cpu::ParallelFor(count, cpu::ThreadsFor(static_cast<double>(count)),
                   [&](int64_t begin, int64_t end, int) {
                     for (int64_t at = begin; at < end;) {
                       const int64_t run = Min(length - at % length, end - at);
                       const Word* from = body.from + body.Locate(at);
                       Word* to = body.to + at;
                       if (stride == 1) std::copy_n(from, run, to);
                       for (int64_t i = 0; stride != 1 && i < run; ++i) to[i] = from[i * stride];
                       at += run;
                     }
                   });
}

}  // namespace

void Fill(Target target, size_t element_size, const void* value, void* out, int64_t count) {
  VisitWord(element_size, [&]<typename Word>() {
    FillBody<Word> body{0, static_cast<Word*>(out)};
    memcpy(&body.value, value, sizeof(Word));
    Map(target, count, body);
  });
}

void FillWithShare(Target target, DType dtype, const void* scalar, void* out, int64_t count) {
  Floats::Visit(dtype, [&]<typename T>() {
    const ShareBody<T> body{static_cast<const T*>(scalar), static_cast<Widened<T>>(count),
                            static_cast<T*>(out)};
    if (target.device != Device::kCPU || count == 0) {
      Map(target, count, body);
      return;
    }
    body(0);
    Fill(target, sizeof(T), out, out, count);
  });
}

size_t AddWorkspace(DType dtype, size_t inputs, int64_t count) {
  return inputs <= AddBody<float>::kBatch ? 0 : count * std::max(SizeOf(dtype), sizeof(float));
}

void Add(Target target, DType dtype, const std::vector<const void*>& inputs, void* out,
         int64_t count, void* workspace) {
  Numbers::Visit(dtype, [&]<typename T>() {
    using Body = AddBody<T>;
    for (size_t done = 0; done < inputs.size(); done += Body::kBatch) {
      const size_t batch = std::min(Body::kBatch, inputs.size() - done);
      Body body{{},
                static_cast<int>(batch),
                done == 0,
                done + batch == inputs.size(),
                static_cast<typename Body::Sum*>(workspace),
                static_cast<T*>(out)};
      for (size_t k = 0; k < batch; ++k) body.inputs[k] = static_cast<const T*>(inputs[done + k]);
      Map(target, count, body);
    }
  });
}

size_t MeanWorkspace() { return kMeanBlocks * sizeof(double); }

void Mean(Target target, DType dtype, const void* x, int64_t count, void* out, void* workspace) {
  Floats::Visit(dtype, [&]<typename T>() {
    auto* partials = static_cast<double*>(workspace);
    if (target.device == Device::kCPU) {
      MeanOnCpu(static_cast<const T*>(x), count, static_cast<T*>(out), partials);
    } else if constexpr (PLO_WITH_CUDA != 0) {
      cuda::Mean(static_cast<const T*>(x), count, static_cast<T*>(out), partials, target.stream);
    }
  });
}

void CopyStrided(Target target, size_t element_size, const std::vector<int64_t>& shape,
                 const std::vector<int64_t>& strides, const void* from, void* to) {
  const int64_t count = CountElements(shape);
  if (count == 0) return;
  uintptr_t misalignment = reinterpret_cast<uintptr_t>(from) | element_size;
  for (size_t i = 0; i < shape.size(); ++i) misalignment |= shape[i] > 1 ? strides[i] : 0;
  VisitWord(size_t{1} << std::countr_zero(misalignment), [&]<typename Word>() {
    // An element is a short innermost axis of words; axes that continue one another are joined.
    const auto words = static_cast<int64_t>(element_size / sizeof(Word));
    GatherBody<Word> body{{words}, {1}, 1, static_cast<const Word*>(from), static_cast<Word*>(to)};
    for (size_t i = shape.size(); i-- > 0;) {
      if (shape[i] == 1) continue;
      const int64_t stride = strides[i] / static_cast<int64_t>(sizeof(Word));
      const int last = body.rank - 1;
      if (body.shape[last] == 1) body.strides[last] = stride;
      if (stride == body.shape[last] * body.strides[last]) {
        body.shape[last] *= shape[i];
        continue;
      }
      PLO_ENFORCE(body.rank < static_cast<int>(body.shape.size()),
                  "a strided array must have under {} axes, got {}", body.shape.size(), shape);
      body.shape[body.rank] = shape[i];
      body.strides[body.rank++] = stride;
    }
    if (target.device == Device::kCPU) {
      GatherOnCpu(body, count * words);
    } else if constexpr (PLO_WITH_CUDA != 0) {
      cuda::Map(count * words, target.stream, body);
    }
  });
}

}  // namespace plo::detail
