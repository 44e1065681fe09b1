// Global maxima; see runs.h. It finds the largest value of each stretch, and then the first place
// of the best one. It finds a NaN's place itself, as the exact kernel would take a whole plane for
// that.

#include <algorithm>
#include <array>
#include <cmath>

#include "math/pooling/cpu/entry_points.h"
#include "math/pooling/cpu/runs.h"

namespace plo::detail::cpu {
namespace {

// What is known of one window so far.
struct Leader {
  // An equal value is too late, as is any after a NaN.
  PLO_INLINE void Offer(float other, int64_t stretch) {
    place = other > value ? stretch : place;
    value = other > value ? other : value;
  }

  float value = -INFINITY;
  int64_t place = 0;  // A NaN's own, or else the start of its stretch.
};

template <typename T>
class RunMaxima {
 public:
  RunMaxima(const PoolingProblem& p, const PoolingForwardArgs& args)
      : p_(p),
        input_(args.x, p.input_size()),
        x_(static_cast<const T*>(args.x)),
        out_(static_cast<T*>(args.out)),
        winners_(p, args) {}

  bool OfPlanes(Range planes) const {
    constexpr int64_t kStretch = 8 * kChains * kFloatLanes;
    const int64_t length = p_.w.input;
    bool has_winners = true;
    for (int64_t n = planes.begin; n < planes.end; ++n) {
      Leader leader;
      for (int64_t at = n * length, end = at + length; at < end; at += kStretch) {
        const Range stretch{at, Min(at + kStretch, end)};
        FloatVector sums[kChains] = {};
        const auto larger = [&](FloatVector best, FloatVector value, int chain) PLO_LAMBDA {
          sums[chain] += value;
          return Larger(value, best);
        };
        leader.Offer(
            FoldLanes(Fold<true>(input_, at, stretch.end, -INFINITY, larger),
                      [](FloatVector a, FloatVector b) PLO_LAMBDA { return Larger(a, b); }),
            at);
        if (MayHoldNan(sums)) [[unlikely]]
          leader = AfterNans(leader, stretch, 1);
      }
      has_winners &= Write(leader, n, n * length, 1, [&](int64_t place) PLO_LAMBDA {
        IntVector found = input_.Read(place) == leader.value;
        for (; !AnyLane(found); found = input_.Read(place) == leader.value) place += kFloatLanes;
        return place + FoldLanes(found ? Iota<IntVector>() : kFloatLanes,
                                 [](IntVector a, IntVector b) { return a < b ? a : b; });
      });
    }
    return has_winners;
  }

  bool OfPixels(Range images) const {
    const int64_t inner = p_.inner, length = p_.w.input * inner;
    bool has_winners = true;
    for (int64_t n = images.begin; n < images.end; ++n) {
      std::array<Leader, kMaxRunChannels> leaders;
      for (int64_t at = n * length, end = at + length; at < end;)
        at = TakeStretch({at, end}, leaders.data());
      for (int64_t c = 0; c < inner; ++c) {
        has_winners &= Write(leaders[c], n * inner + c, n * length, inner, [&](int64_t place) {
          while (static_cast<float>(x_[place]) != leaders[c].value) place += inner;
          return place;
        });
      }
    }
    return has_winners;
  }

 private:
  PLO_INLINE bool MayHoldNan(const FloatVector (&sums)[kChains]) const {
    const FloatVector sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    return p_.propagate_nan && AnyLane(sum != sum);  // NOLINT(misc-redundant-expression)
  }

  // The last one wins.
  [[gnu::noinline]] Leader AfterNans(Leader leader, Range stretch, int64_t step) const {
    for (int64_t at = stretch.begin; at < stretch.end; at += step) {
      if (const auto value = static_cast<float>(x_[at]); std::isnan(value)) leader = {value, at};
    }
    return leader;
  }

  // Takes some whole periods of those pixels, or else all. Returns where it stopped.
  int64_t TakeStretch(Range rest, Leader* leaders) const {
    constexpr int64_t kPeriodsOfStretch = 64;
    const int64_t inner = p_.inner, period = PeriodOf(inner), at = rest.begin;
    const int64_t periods = Min(rest.size() / period, kPeriodsOfStretch);
    const int64_t count = periods > 0 ? period : rest.size(), end = at + Max(periods, 1) * count;
    std::array<float, kMaxRunChannels * kChains * kFloatLanes> lanes;
    FloatVector sums[kChains] = {};
    if (periods == 0) std::copy_n(x_ + at, count, lanes.begin());
    for (int64_t column = 0; periods > 0 && column < period; column += kChains * kFloatLanes) {
      FloatVector chains[kChains];
      Unrolled<kChains>([&](int u) PLO_LAMBDA { chains[u] = Broadcast<FloatVector>(-INFINITY); });
      for (int64_t from = at + column; from < end; from += period) {
        Unrolled<kChains>([&](int u) PLO_LAMBDA {
          const FloatVector value = input_.ReadInside(from + u * kFloatLanes);
          sums[u] += value;
          chains[u] = Larger(value, chains[u]);
        });
      }
      memcpy(&lanes[column], static_cast<const void*>(chains), sizeof(chains));
    }
    const bool is_suspect = periods == 0 ? p_.propagate_nan : MayHoldNan(sums);
    for (int64_t c = 0; c < inner; ++c) {
      float best = -INFINITY;
      for (int64_t i = c; i < count; i += inner) best = std::max(best, lanes[i]);
      leaders[c].Offer(best, at + c);
      if (is_suspect) leaders[c] = AfterNans(leaders[c], {at + c, end}, inner);
    }
    return end;
  }

  // find(place) gives the first element from there on that equals the leader. False if it is -inf.
  template <typename F>
  PLO_INLINE bool Write(Leader leader, int64_t index, int64_t first, int64_t step,
                        const F& find) const {
    if (leader.value == -INFINITY) return false;
    // Only a zero's bits depend on which of its equals comes first.
    if (p_.wants_index() || leader.value == 0) {
      const int64_t place = std::isnan(leader.value) ? leader.place : find(leader.place);
      leader.value = x_[place];
      winners_.Write<true>(Broadcast<IntVector>(static_cast<int>((place - first) / step)),
                           IntVector{}, index, 1);
    }
    out_[index] = Narrow<T>(leader.value);
    return true;
  }

  const PoolingProblem& p_;
  const Reader<T> input_;
  const T* const x_;
  T* const out_;
  const WinnerWriter winners_;
};

}  // namespace

bool MaximizeRuns(const QuickJob& job, const PoolingForwardArgs& args, const Tile& tile,
                  Shifts /*shifts*/, void* /*scratch*/) {
  bool ordinary = true;
  QuickTypes::TryVisit(job.problem.dtype, [&]<typename T>() {
    const RunMaxima<T> maxima(job.problem, args);
    ordinary = job.problem.inner > 1 ? maxima.OfPixels(tile.outer) : maxima.OfPlanes(tile.outer);
  });
  return ordinary;
}

}  // namespace plo::detail::cpu
