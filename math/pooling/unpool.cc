#include "math/pooling/unpool.h"

#include <algorithm>
#include <atomic>

#include "math/base/deferred_error.h"
#include "math/base/integer.h"
#include "math/cpu/threads.h"

namespace plo::detail {
namespace {

// Calls work(clear, for_each) for pieces of the planes, in parallel. clear(tensor) zeroes the piece
// in a result-shaped tensor; for_each(visit) calls visit(value's element, its place in the plane,
// result's element or -1) in row-major order.
template <typename Index, typename F>
void ForEachPiece(const UnpoolProblem& p, const void* given, const F& work) {
  const auto* indices = static_cast<const Index*>(given);
  const int threads = cpu::ThreadsFor(static_cast<double>(p.result_size() + p.values_size()));
  const int64_t width = RoundUp(CeilDiv(p.inner, CeilDiv(threads, p.outer)), 16);
  const int64_t pieces = CeilDiv(p.inner, width);
  std::atomic<int64_t> bad_index = 0;
  cpu::ParallelFor(p.outer * pieces, threads, [&](int64_t begin, int64_t end, int) {
    for (int64_t piece = begin; piece < end; ++piece) {
      const int64_t n = piece / pieces, first = piece % pieces * width,
                    last = Min(first + width, p.inner);
      const auto clear = [&](auto* tensor) {
        tensor += n * p.result_plane * p.inner;
        if (pieces == 1) std::fill_n(tensor, p.result_plane * p.inner, 0);
        for (int64_t i = 0; pieces > 1 && i < p.result_plane; ++i) {
          std::fill(tensor + i * p.inner + first, tensor + i * p.inner + last, 0);
        }
      };
      work(clear, [&, p](const auto& visit) {
        for (int64_t place = 0; place < p.values_plane; ++place) {
          for (int64_t c = first; c < last; ++c) {
            const int64_t at = (n * p.values_plane + place) * p.inner + c, index = indices[at];
            const bool inside = index >= 0 && index < p.result_plane;
            if (!inside && index != -1) bad_index = index;
            visit(at, place, inside ? (n * p.result_plane + index) * p.inner + c : -1);
          }
        }
      });
    }
  });
  PLO_ENFORCE(bad_index == 0, "Indices must be from -1 to {}, got {}", p.result_plane - 1,
              bad_index.load());
}

}  // namespace

size_t PrepareUnpool(Device device, const UnpoolProblem& problem, bool backward) {
  if (device == Device::kCUDA) DeferredRecord(Deferred::kUnpoolIndex);
  return device == Device::kCUDA || backward ? problem.result_size() * problem.winner_size() : 0;
}

void Unpool(Target target, const UnpoolProblem& problem, const void* values, const void* indices,
            void* result, [[maybe_unused]] void* workspace) {
  if (problem.result_size() == 0) return;
  if (target.device == Device::kCPU) {
    VisitUnpoolTypes(problem, [&]<typename Word, typename Index, typename>() {
      const auto* from = static_cast<const Word*>(values);
      auto* to = static_cast<Word*>(result);
      ForEachPiece<Index>(problem, indices, [=](const auto& clear, const auto& for_each) {
        clear(to);
        for_each([=](int64_t at, int64_t, int64_t element) {
          if (element >= 0) to[element] = from[at];
        });
      });
    });
  } else if constexpr (PLO_WITH_CUDA != 0) {
    cuda::Unpool(problem, false, values, indices, result, workspace, target.stream);
  }
}

void UnpoolBackward(Target target, const UnpoolProblem& problem, const void* result_grad,
                    const void* indices, void* values_grad, void* workspace) {
  if (problem.result_size() == 0) return;
  if (target.device == Device::kCPU) {
    VisitUnpoolTypes(problem, [&]<typename Word, typename Index, typename Winner>() {
      const auto* from = static_cast<const Word*>(result_grad);
      auto* to = static_cast<Word*>(values_grad);
      auto* winners = static_cast<Winner*>(workspace);
      // Only winners that were just written are read, so they need no clearing.
      ForEachPiece<Index>(problem, indices, [=](const auto&, const auto& for_each) {
        for_each([=](int64_t, int64_t place, int64_t element) {
          if (element >= 0) winners[element] = place + 1;
        });
        for_each([=](int64_t at, int64_t place, int64_t element) {
          to[at] = element >= 0 && winners[element] == static_cast<Winner>(place + 1)
                       ? from[element]
                       : 0;
        });
      });
    });
  } else if constexpr (PLO_WITH_CUDA != 0) {
    cuda::Unpool(problem, true, result_grad, indices, values_grad, workspace, target.stream);
  }
}

}  // namespace plo::detail
