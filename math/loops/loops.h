#pragma once

// Loops that run one body on either device. docs/writing-ops.md describes them.

#include <array>
#include <cstddef>
#include <cstdint>

#include "math/loops/cpu_loops.h"
#include "math/loops/functions.h"
#include "math/loops/scatter.h"
#include "math/loops/sum_across.h"
#include "math/loops/workspace.h"

#ifdef __CUDACC__
#include "math/loops/loops.cuh"
#endif

namespace plo {
namespace detail {

template <typename T>
struct OperandTraits {
  using Element = std::remove_const_t<std::remove_pointer_t<T>>;
  static const void* Data(T operand) { return operand; }
  static const StridedIndex* Index(T /*operand*/) { return nullptr; }
};

template <typename T>
struct OperandTraits<Strided<T>> {
  using Element = T;
  static const void* Data(Strided<T> operand) { return operand.data; }
  static const StridedIndex* Index(Strided<T> operand) { return &operand.index; }
};

template <typename Term, typename Finisher>
struct OneSum {
  static constexpr int kSums = 1;

  PLO_BODY std::array<double, 1> Terms(int64_t i, int64_t c) const {
    return {{static_cast<double>(term(i, c))}};
  }
  PLO_BODY void Finish(int64_t c, std::array<double, 1> sums) const { finish(c, sums[0]); }

  Term term;
  Finisher finish;
};

template <typename Body>
struct ScatterPass {
  using IsScalar = void;

  PLO_BODY void operator()(int64_t i) const { body(i, scatter); }

  Body body;
  Scatter scatter;
};

struct ClearCells {
  using IsScalar = void;

  PLO_HOST_DEVICE void operator()(int64_t i) const { cells[i] = {}; }

  ScatterCell* cells;
};

template <typename T>
struct ReadCells {
  using IsScalar = void;

  PLO_HOST_DEVICE void operator()(int64_t i) const { out[i] = Narrow<T>(cells[i].Total()); }

  const ScatterCell* cells;
  T* out;
};

}  // namespace detail

// The calls of a loop's body may come in any order, and at once.
template <Device kDevice>
class Loops {
 public:
  static constexpr bool kOnGpu = kDevice == Device::kCUDA;
#ifndef __CUDACC__
  static_assert(!kOnGpu, "loops for the GPU must be compiled by nvcc");
#endif

  Loops(Stream stream, detail::Workspace& workspace) : stream_(stream), workspace_(&workspace) {}

  // Uninitialised memory on the device, until the kernel returns.
  template <typename T>
  T* Scratch(int64_t count) const {
    return static_cast<T*>(workspace_->Take(count, sizeof(T)));
  }

  // Calls body(i) for every i below count. `work` is the elements that one call touches.
  template <typename Body>
  void ForEach(int64_t count, const Body& body, [[maybe_unused]] int64_t work = 1) const {
    if (Skips(count)) return;
    if constexpr (!kOnGpu) detail::cpu::ForEach(count, body, work);
#ifdef __CUDACC__
    if constexpr (kOnGpu) detail::cuda::ForEachIndex(count, stream_, body);
#endif
  }

  // out[i] = function(inputs[i]...), on values of each type's Compute. `out` may be an input.
  template <typename F, typename Out, typename... Ins>
  void Map(int64_t count, const F& function, Out* out, Ins... inputs) const {
    static_assert(sizeof...(Ins) <= detail::cpu::kMaxOperands, "Map takes at most 6 inputs");
    if (Skips(count)) return;
    using detail::OperandTraits;
    if constexpr (!kOnGpu) {
      detail::cpu::Map<F, Out, typename OperandTraits<Ins>::Element...>(
          count, function, out, {OperandTraits<Ins>::Data(inputs)...},
          {OperandTraits<Ins>::Index(inputs)...});
    }
#ifdef __CUDACC__
    if constexpr (kOnGpu)
      detail::cuda::Map(count, stream_, function, out, detail::cuda::InputOf(inputs)...);
#endif
  }

  // Calls body(i, c) for every element i, whose position on the view's axis is c.
  template <typename Body>
  void ForEachAlong(AxisView view, const Body& body) const {
    if (Skips(view.size())) return;
    if constexpr (!kOnGpu) detail::cpu::ForEachAlong(view, body);
#ifdef __CUDACC__
    if constexpr (kOnGpu) detail::cuda::ForEachAlong(view, stream_, body);
#endif
  }

  // Calls body(line) for every Line along the view's axis.
  template <typename Body>
  void ForEachLine(AxisView view, const Body& body) const {
    if (Skips(view.outer * view.inner)) return;
    if constexpr (!kOnGpu) {
      detail::cpu::ForEachIndex(view.outer * view.inner, 4 * view.length,
                                [&](int64_t number) { body(Line(view, number)); });
    }
#ifdef __CUDACC__
    if constexpr (kOnGpu) detail::cuda::ForEachLine(view, stream_, body);
#endif
  }

  // For each position c on the view's axis, adds up term(i, c) over the elements i there, and calls
  // finish(c, sum). The order depends on the view alone.
  template <typename Term, typename Finish>
  void SumAcross(AxisView view, const Term& term, const Finish& finish) const {
    SumAcross(view, detail::OneSum<Term, Finish>{term, finish});
  }

  // The same for several sums at once; see sum_across.h.
  template <typename Body>
  void SumAcross(AxisView view, const Body& body) const {
    auto* pieces = Scratch<double>(detail::PiecesOfSums(view, Body::kSums));
    if (Skips(view.length)) return;
    view = detail::ForSumming(view);
    if constexpr (!kOnGpu) detail::SumPiecesOnCpu(view, body, pieces);
#ifdef __CUDACC__
    if constexpr (kOnGpu) detail::cuda::SumPieces(view, stream_, body, pieces);
#endif
    ForEach(view.length,
            detail::FinishSums<Body>{body, pieces, detail::SplitsOf(view), view.length});
  }

  // Calls body(i, add) twice for every i below count, and sets each of out's `size` elements to the
  // sum of what add(index, term) gave it.
  template <typename T, typename Body>
  void ScatterAdd(int64_t count, T* out, int64_t size, const Body& body) const {
    static_assert(IsFloating(DTypeOf<T>()), "ScatterAdd gives floating-point sums");
    auto* cells = Scratch<detail::ScatterCell>(size);
    ForEach(size, detail::ClearCells{cells});
    for (const bool measures : {true, false})
      ForEach(count, detail::ScatterPass<Body>{body, Scatter(cells, size, measures)}, 16);
    ForEach(size, detail::ReadCells<T>{cells, out});
  }

  // For the functors of math/ that take a Target. Call them only if runs().
  detail::Target target() const { return {kDevice, stream_}; }
  bool runs() const { return !workspace_->is_rehearsal(); }

 private:
  bool Skips(int64_t count) const { return count <= 0 || !runs(); }

  Stream stream_;
  detail::Workspace* workspace_;
};

}  // namespace plo
