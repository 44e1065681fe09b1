#pragma once

// Unpooling, in both layouts. Values and indices are [outer, values_plane, inner]; the result is
// [outer, result_plane, inner]. Among equal indices the last wins, and -1 is skipped.

#include <cstddef>
#include <cstdint>

#include "math/base/dtype.h"
#include "math/loops/target.h"

namespace plo::detail {

struct UnpoolProblem {
  int64_t outer, values_plane, result_plane, inner;
  size_t element_size, index_size;

  // Each result's winner is kept as its place among the values, plus one; zero for none.
  size_t winner_size() const { return values_plane < INT32_MAX ? 4 : 8; }
  int64_t values_size() const { return outer * values_plane * inner; }
  int64_t result_size() const { return outer * result_plane * inner; }
};

// Also readies the device to report bad indices. The workspace must be aligned to 8.
size_t PrepareUnpool(Device device, const UnpoolProblem& problem, bool backward);

// An index out of range is never written. On the CPU it throws; on CUDA, ThrowDeferredError does.
void Unpool(Target target, const UnpoolProblem& problem, const void* values, const void* indices,
            void* result, void* workspace);
void UnpoolBackward(Target target, const UnpoolProblem& problem, const void* result_grad,
                    const void* indices, void* values_grad, void* workspace);

// Calls visit<Word, Index, Winner>().
template <typename F>
void VisitUnpoolTypes(const UnpoolProblem& problem, const F& visit) {
  VisitWord(problem.element_size, [&]<typename Word>() {
    VisitBool(problem.index_size == 8, [&]<bool kWideIndex>() {
      VisitBool(problem.winner_size() == 8, [&]<bool kWideWinner>() {
        visit.template operator()<Word, std::conditional_t<kWideIndex, int64_t, int32_t>,
                                  std::conditional_t<kWideWinner, unsigned long long, unsigned>>();
      });
    });
  });
}

namespace cuda {

// With `backward`, `from` is the result's gradient and `to` the values'.
void Unpool(const UnpoolProblem& problem, bool backward, const void* from, const void* indices,
            void* to, void* workspace, Stream stream);

}  // namespace cuda
}  // namespace plo::detail
