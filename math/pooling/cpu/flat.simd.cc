// Pooling with a tensor as one run, so that vectors are full however short its rows; see
// flat_job.h.

#include <algorithm>
#include <span>

#include "math/pooling/cpu/cells.h"
#include "math/pooling/cpu/entry_points.h"
#include "math/pooling/cpu/fast_policies.h"

namespace plo::detail::cpu {
namespace {

// Reduces some planes along W, into scratch memory. Returns the sum of their elements.
template <typename T, Work kWork, int kTaps, bool kGuarded>
[[gnu::noinline]] auto ReduceRows(const FlatJob& job, const Reader<T> source, int64_t first,
                                  int planes, Compute<T>* to) {
  using Own = Cells<Compute<T>, kWork>;
  using Reals = typename Own::Reals;
  const PoolingProblem& p = job.problem;
  const auto size = static_cast<int>(p.input_plane() * p.inner),
             width = static_cast<int>(p.w.input);
  const auto gap = static_cast<int>(p.w.dilation), step = static_cast<int>(gap * p.inner);
  const int label = TapLabels(p).column, apart = job.cells, pitch = job.pitch;
  const float* shares = job.divisors;
  const int32_t* all_columns = job.columns;
  const Own padding = Own::Padding();
  Reals witness{};
  for (; planes > 0; --planes, first += size, to += pitch) {
    for (int at = 0; at < size; at += kLanes<T>) {
      const typename Own::Labels columns = Own::LabelsAt(all_columns + at);
      source.Prefetch(first + at + kAhead);
      Own cells = padding;
#pragma GCC unroll 5
      for (int j = 0; j < kTaps; ++j) {
        const int by = j - kTaps / 2, from = at + by * step;
        Reals value = kGuarded ? source.Read(first + from) : source.ReadInside(first + from);
        if constexpr (kWork == Work::kGradient) value *= Load(shares + from);
        if (by == 0) witness += value;
        if (by < 0) value = columns >= -by * gap ? value : padding.value;
        if (by > 0) value = columns < width - by * gap ? value : padding.value;
        const Own tap{value, Broadcast<typename Own::Labels>(j * label)};
        j == 0 ? void(cells = tap) : cells.template Append<true>(tap);
      }
      cells.Put(to + at, apart);
    }
    padding.Put(to + size, apart);
  }
  return witness;
}

template <typename T, Work kWork, int kTaps>
[[gnu::noinline]] void ReduceColumns(const FlatJob& job, const Compute<T>* from, int64_t first,
                                     int planes, const PoolingForwardArgs& results) {
  using Own = Cells<Compute<T>, kWork>;
  const PoolingProblem& p = job.problem;
  const auto size = static_cast<int>(p.input_plane() * p.inner);
  const auto step = static_cast<int>(p.h.dilation * p.w.input * p.inner);
  const int taps = kTaps != 0 ? kTaps : static_cast<int>(p.h.ksize), apart = job.cells,
            pitch = job.pitch;
  const TapLabels labels(p);
  const WinnerWriter winners(p, results);
  const float* divisors = job.divisors;
  const int32_t* origins = job.origins;
  T* const out = static_cast<T*>(results.out);
  from -= job.above * step;
  // A vector may run into a later plane.
  for (int left = planes * size; left > 0; left -= size, first += size, from += pitch) {
    for (int at = 0; at < size; at += kLanes<T>) {
      Own cells = Own::At(from + at, apart);
#pragma GCC unroll 5
      for (int j = 1; j < taps; ++j)
        cells.template Append<true>(Own::At(from + at + j * step, apart, j * labels.row));
      const int count = std::min(left - at, kLanes<T>);
      if constexpr (kWork == Work::kAverage) cells.value /= Load(divisors + at);
      Prefetch(out, first + at + kAhead);
      Store(out + first + at, cells.value, count);
      if constexpr (Own::kLabelled)
        cells.WriteWinners(winners, labels.numbered, Own::LabelsAt(origins + at), first + at,
                           count);
    }
  }
}

template <typename T, Work kWork>
bool PoolPlanes(const FlatJob& job, const void* data, const PoolingForwardArgs& results,
                Range planes, Compute<T>* scratch) {
  using Own = Cells<Compute<T>, kWork>;
  const PoolingProblem& p = job.problem;
  const Reader<T> source(data, p.input_size());
  const int64_t size = p.input_plane() * p.inner, reach = p.w.span() * p.inner + kLanes<T>;
  for (int at = 0; at < job.cells; at += kLanes<T>) Own::Padding().Put(scratch + at, job.cells);
  const bool is_wide = p.w.ksize == 5;
  const auto rows = is_wide ? ReduceRows<T, kWork, 5, false> : ReduceRows<T, kWork, 3, false>;
  const auto guarded = is_wide ? ReduceRows<T, kWork, 5, true> : ReduceRows<T, kWork, 3, true>;
  const auto columns =
      p.h.ksize == 3 ? ReduceColumns<T, kWork, 3>
                     : (p.h.ksize == 5 ? ReduceColumns<T, kWork, 5> : ReduceColumns<T, kWork, 0>);
  bool is_finite = true;
  for (int64_t n = planes.begin; n < planes.end; n += job.planes) {
    const auto count = static_cast<int>(Min(job.planes, planes.end - n));
    const bool is_inside = n * size >= reach && (p.outer - n - count) * size >= reach;
    const auto witness =
        (is_inside ? rows : guarded)(job, source, n * size, count, scratch + job.margin);
    if (!Own::kSums && AnyLane(witness * 0 != 0)) is_finite = false;
    columns(job, scratch + job.margin, n * size, count, results);
  }
  return is_finite;
}

// Padding never wins, so a window that a distance reaches across an edge does not name that tap.
template <typename T>
void Gather(const PoolingProblem& p, const int64_t* distances, const PoolingBackwardArgs& args,
            Range elements) {
  constexpr int kCount = 4, kBlock = kCount * kFloatLanes;
  const int64_t size = p.input_size();
  const auto taps = static_cast<int>(p.taps());
  const Reader<T> gradients(args.out_grad, size);
  const Reader<uint8_t> offsets(args.offsets, size);
  T* const result = static_cast<T*>(args.x_grad);
  const auto [least, most] = std::ranges::minmax(std::span(distances, taps));
  const auto gather = [&]<bool kGuarded>(int64_t at) PLO_LAMBDA {
    FloatVector sums[kCount] = {};
    for (int tap = taps - 1; tap >= 0; --tap) {
      Unrolled<kCount>([&](int u) PLO_LAMBDA {
        const int64_t from = at - distances[tap] + u * kFloatLanes;
        if constexpr (kGuarded) {
          const IntVector lanes = Iota<IntVector>();
          const IntVector real = (lanes >= static_cast<int>(Min(Max(-from, 0), kFloatLanes))) &
                                 (lanes < static_cast<int>(Min(Max(size - from, 0), kFloatLanes)));
          sums[u] =
              AddWhereEqual(sums[u], gradients.Read(from), real ? offsets.Read(from) : -1, tap);
        } else {
          sums[u] =
              AddWhereEqual(sums[u], gradients.ReadInside(from), offsets.ReadInside(from), tap);
        }
      });
    }
    PrefetchBlock<kCount, false>(gradients, at - distances[0] + kAhead);
    Unrolled<kCount>([&](int u) PLO_LAMBDA {
      const int64_t to = at + u * kFloatLanes, left = elements.end - to;
      Prefetch(result, to + kAhead);
      if (left > 0) Store(result + to, sums[u], static_cast<int>(Min(left, kFloatLanes)));
    });
  };
  for (int64_t at = elements.begin; at < elements.end; at += kBlock) {
    if (at < most || at + kBlock - least > size) {
      gather.template operator()<true>(at);
    } else {
      gather.template operator()<false>(at);
    }
  }
}

}  // namespace

bool PoolFlat(const FlatJob& job, const void* source, const PoolingForwardArgs& results,
              Range planes, void* scratch) {
  bool ordinary = true;
  QuickTypes::TryVisit(job.problem.dtype, [&]<typename T>() {
    VisitWork(job.problem, job.backward, [&]<Work kWork>() {
      ordinary = PoolPlanes<T, kWork>(job, source, results, planes, static_cast<float*>(scratch));
    });
  });
  return ordinary;
}

void GatherFlat(const PoolingProblem& problem, const int64_t* distances,
                const PoolingBackwardArgs& args, Range elements) {
  QuickTypes::TryVisit(problem.dtype,
                       [&]<typename T>() { Gather<T>(problem, distances, args, elements); });
}

}  // namespace plo::detail::cpu
