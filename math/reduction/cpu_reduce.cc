// Reductions on the CPU. The lanes and the splits follow from the shapes, so neither the threads
// nor the instruction set change a bit.

#include <algorithm>

#include "math/cpu/threads.h"
#include "math/cpu/widest.h"
#include "math/loops/cpu_loops.h"
#include "math/reduction/policies.h"

namespace plo::detail::cpu {
namespace {

constexpr int kLanes = 32;
constexpr int64_t kTileWidth = 1024, kAhead = 2048;

template <typename T, typename Policy>
auto AddFour(const Policy& policy, typename Policy::State state, Compute<T> a, Compute<T> b,
             Compute<T> c, Compute<T> d, int64_t number) {
  if constexpr (std::is_same_v<Policy, Summing<T>> && sizeof(T) == 2) {
    // Widening each to float64 would take longer than reading it. Quarters cannot overflow, and
    // have 13 bits and more to spare.
    constexpr float kQuarter = 0.25F;
    return state + 4.0 * (Fused(a, kQuarter, b * kQuarter) + Fused(c, kQuarter, d * kQuarter));
  } else {
    state = policy.Add(policy.Add(state, a, number), b, number + 1);
    return policy.Add(policy.Add(state, c, number + 2), d, number + 3);
  }
}

// Takes 4 * kLanes adjacent terms.
template <typename Policy, typename T>
void AddToLanes(const Policy& policy, typename Policy::State* lanes, const T* terms) {
#pragma omp simd
  for (int j = 0; j < kLanes; ++j) {
    if constexpr (std::is_same_v<T, BFloat16>) {
      const auto* pairs = reinterpret_cast<const PairOfHalves*>(terms);
      const uint32_t a = pairs[j], b = pairs[j + kLanes];
      lanes[j] = AddFour<T>(policy, lanes[j], Lower(a), Upper(a), Lower(b), Upper(b), 0);
    } else {
      lanes[j] = AddFour<T>(policy, lanes[j], terms[j], terms[j + kLanes], terms[j + 2 * kLanes],
                            terms[j + 3 * kLanes], 0);
    }
  }
}

// The tiles of adjacent results, each within one row of them.
struct Tiles {
  explicit Tiles(const Reduction& r)
      : row(r.is_by_rows() ? 1 : r.kept().size(0)),
        in_row(CeilDiv(row, kTileWidth)),
        count(r.results() / row * in_row) {}

  int64_t row, in_row, count;
};

template <typename Policy, typename T>
class Reducer {
 public:
  using State = typename Policy::State;

  Reducer(const Policy& policy, const Reduction& reduction, const T* x, void* workspace)
      : policy_(policy),
        r_(reduction),
        x_(x),
        pieces_(static_cast<State*>(workspace)),
        tiles_(reduction),
        splits_(SplitsOf(reduction)),
        each_(CeilDiv(reduction.terms(), splits_)) {}

  void Run() const {
    constexpr bool kVectorizes = !Policy::kCountsTerms && std::is_same_v<Compute<T>, float>;
    const int threads = ThreadsFor(static_cast<double>(r_.results() * r_.terms()));
    ParallelFor(tiles_.count * splits_, threads, [&](int64_t begin, int64_t end, int) {
      WithWidestVectors<kVectorizes>([&] {
        for (int64_t task = begin; task < end; ++task) RunTask(task);
      });
    });
    for (int64_t i = 0; splits_ > 1 && i < r_.results(); ++i) {
      State state = pieces_[i];
      for (int64_t split = 1; split < splits_; ++split)
        state = policy_(state, pieces_[split * r_.results() + i]);
      policy_.Finish(i, state);
    }
  }

 private:
  void RunTask(int64_t task) const {
    const int64_t tile = splits_ == 1 ? task : task / splits_, split = task - tile * splits_;
    const int64_t begin = Min(split * each_, r_.terms()), end = Min(begin + each_, r_.terms());
    if (r_.is_by_rows()) {
      const State state = OfRows(x_ + r_.kept().Locate(tile).offset, begin, end);
      return splits_ == 1 ? policy_.Finish(tile, state) : Keep(split, tile, &state, 1);
    }
    const int64_t row = tiles_.in_row == 1 ? tile : Quotient(tile, tiles_.in_row);
    const int64_t column = (tile - row * tiles_.in_row) * kTileWidth,
                  first = row * tiles_.row + column;
    const int64_t width = Min(tiles_.row - column, kTileWidth);
    State states[kTileWidth];
    OfColumns(x_ + r_.kept().Locate(first).offset, width, begin, end, states);
    if (splits_ > 1) return Keep(split, first, states, width);
    const Policy policy = policy_;
#pragma omp simd
    for (int64_t j = 0; j < width; ++j) policy.Finish(first + j, states[j]);
  }

  void Keep(int64_t split, int64_t first, const State* states, int64_t count) const {
    std::copy_n(states, count, pieces_ + split * r_.results() + first);
  }

  // Calls visit(terms, count, number of the first) for the runs of adjacent terms.
  template <typename F>
  void ForEachRun(const T* first, int64_t begin, int64_t end, const F& visit) const {
    for (int64_t count = 0; begin < end; begin += count) {
      const auto [offset, column] = r_.reduced().Locate(begin);
      count = Min(r_.reduced().size(0) - column, end - begin);
      visit(first + offset, count, begin);
    }
  }

  State OfRows(const T* first, int64_t begin, int64_t end) const {
    const Policy policy = policy_;
    if (Policy::kCountsTerms || r_.reduced().size(0) < kLanes / 2) {
      State state = Policy::Start();
      ForEachRun(first, begin, end, [&](const T* terms, int64_t count, int64_t number) {
        for (int64_t i = 0; i < count; ++i) state = policy.Add(state, terms[i], number + i);
      });
      return state;
    }
    State lanes[kLanes];
#pragma omp simd
    for (int j = 0; j < kLanes; ++j) lanes[j] = Policy::Start();  // NOLINT(modernize-loop-convert)
    ForEachRun(first, begin, end, [&](const T* terms, int64_t count, int64_t /*number*/) {
      for (; count >= 4 * kLanes; count -= 4 * kLanes, terms += 4 * kLanes) {
        PrefetchBytes(terms, kAhead, 4 * sizeof(T) * kLanes);
        AddToLanes(policy, lanes, terms);
      }
      for (; count >= kLanes; count -= kLanes, terms += kLanes) {
#pragma omp simd
        for (int j = 0; j < kLanes; ++j) lanes[j] = policy.Add(lanes[j], terms[j], 0);
      }
#pragma omp simd
      for (int j = 0; j < count; ++j) lanes[j] = policy.Add(lanes[j], terms[j], 0);
    });
#pragma GCC unroll 8
    for (int half = kLanes / 2; half > 0; half /= 2) {
#pragma omp simd
      for (int j = 0; j < half; ++j) lanes[j] = policy(lanes[j], lanes[j + half]);
    }
    return lanes[0];
  }

  void OfColumns(const T* first, int64_t width, int64_t begin, int64_t end, State* states) const {
    const Policy policy = policy_;
    const StridedIndex& terms = r_.reduced();
    // Narrow rows that follow one another are taken several at a time, as one wide row.
    const bool joins = !Policy::kCountsTerms && terms.rank() == 1 && terms.stride(0) == width;
    const int64_t group = joins && width < 64 && end - begin >= 256 ? 256 / width : 1;
    const int64_t wide = group * width;
#pragma omp simd
    for (int64_t j = 0; j < wide; ++j) states[j] = Policy::Start();
    const auto row = [&](int64_t number) { return first + terms.Locate(number).offset; };
    for (; begin + 4 * group <= end; begin += 4 * group) {
      const T *a = row(begin), *b = row(begin + group);
      const T *c = row(begin + 2 * group), *d = row(begin + 3 * group);
#pragma omp simd
      for (int64_t j = 0; j < wide; ++j)
        states[j] = AddFour<T>(policy, states[j], a[j], b[j], c[j], d[j], begin);
    }
    for (; begin < end; begin += group) {
      const T* a = row(begin);
      const int64_t count = Min(group, end - begin) * width;
#pragma omp simd
      for (int64_t j = 0; j < count; ++j) states[j] = policy.Add(states[j], a[j], begin);
    }
    for (int64_t at = width; at < wide; at += width) {
      for (int64_t j = 0; j < width; ++j) states[j] = policy(states[j], states[at + j]);
    }
  }

  Policy policy_;
  const Reduction& r_;
  const T* x_;
  State* pieces_;
  Tiles tiles_;
  int64_t splits_, each_;
};

}  // namespace

// With few tiles their terms are split, so that many threads have work.
int64_t SplitsOf(const Reduction& reduction) {
  constexpr int64_t kTasks = 64, kLeastWork = 32768, kLeastTerms = 128;
  const int64_t tiles = Tiles(reduction).count;
  const int64_t work = reduction.results() * reduction.terms() / tiles;
  return Max(Min(CeilDiv(kTasks, tiles), Min(work / kLeastWork, reduction.terms() / kLeastTerms)),
             1);
}

void Reduce(const ReduceCall& call) {
  call.Visit([&](const auto& policy, const auto* x) {
    Reducer(policy, call.reduction, x, call.workspace).Run();
  });
}

}  // namespace plo::detail::cpu
