// Duplicates are settled by an integer maximum over the values' places, which does not depend on
// the order of the threads.

#include "math/base/deferred_error.h"
#include "math/cuda/launch.cuh"
#include "math/pooling/unpool.h"

namespace plo::detail::cuda {
namespace {

// An element of [outer, plane, inner], taken apart.
struct Element {
  __device__ Element(int64_t at, int64_t plane, int64_t inner) {
    const int64_t pixel = inner == 1 ? at : Quotient(at, inner);
    c = at - pixel * inner;
    n = Quotient(pixel, plane);
    place = pixel - n * plane;
  }

  // The same sample and channel of another tensor.
  __device__ int64_t In(int64_t plane, int64_t inner, int64_t other_place) const {
    return (n * plane + other_place) * inner + c;
  }

  int64_t n, place, c;
};

template <typename Index, typename Winner>
struct Claim {
  UnpoolProblem p;
  const Index* indices;
  Winner* winners;
  volatile int64_t* bad_index;

  __device__ void operator()(int64_t at) const {
    const Element value(at, p.values_plane, p.inner);
    const int64_t index = indices[at];
    if (index >= 0 && index < p.result_plane) {
      atomicMax(winners + value.In(p.result_plane, p.inner, index),
                static_cast<Winner>(value.place + 1));
    } else if (index != -1) {
      *bad_index = index;
    }
  }
};

template <typename Word, typename Winner>
struct Collect {
  UnpoolProblem p;
  const Winner* winners;
  const Word* values;
  Word* result;

  __device__ void operator()(int64_t at) const {
    const int64_t winner = winners[at];
    result[at] =
        winner == 0
            ? 0
            : values[Element(at, p.result_plane, p.inner).In(p.values_plane, p.inner, winner - 1)];
  }
};

template <typename Word, typename Index, typename Winner>
struct Return {
  UnpoolProblem p;
  const Index* indices;
  const Winner* winners;
  const Word* result_grad;
  Word* values_grad;

  __device__ void operator()(int64_t at) const {
    const Element value(at, p.values_plane, p.inner);
    const int64_t index = indices[at];
    Word gradient = 0;
    if (index >= 0 && index < p.result_plane) {
      const int64_t element = value.In(p.result_plane, p.inner, index);
      if (winners[element] == static_cast<Winner>(value.place + 1)) gradient = result_grad[element];
    }
    values_grad[at] = gradient;
  }
};

}  // namespace

void Unpool(const UnpoolProblem& p, bool backward, const void* from, const void* indices, void* to,
            void* workspace, Stream stream) {
  Check(cudaMemsetAsync(workspace, 0, p.result_size() * p.winner_size(),
                        static_cast<cudaStream_t>(stream)));
  VisitUnpoolTypes(p, [&]<typename Word, typename Index, typename Winner>() {
    const auto* listed = static_cast<const Index*>(indices);
    auto* winners = static_cast<Winner*>(workspace);
    const auto* source = static_cast<const Word*>(from);
    auto* target = static_cast<Word*>(to);
    ForEachIndex(p.values_size(), stream,
                 Claim<Index, Winner>{p, listed, winners, DeferredRecord(Deferred::kUnpoolIndex)});
    if (backward) {
      ForEachIndex(p.values_size(), stream,
                   Return<Word, Index, Winner>{p, listed, winners, source, target});
    } else {
      ForEachIndex(p.result_size(), stream, Collect<Word, Winner>{p, winners, source, target});
    }
  });
}

}  // namespace plo::detail::cuda
