#pragma once

// Softmax and its kin, as three passes over a line of values x and upstream gradients g. The first
// folds Lead(x, g) into one number; the second adds up Terms(lead, x, g); Conclude makes a state of
// both, from which the third computes each Result.

#include <array>

#include "math/loops/functions.h"
#include "math/reduction/softmax.h"

namespace plo::detail {

// The peak's term of 1 is counted apart, as it would round away the others when it is near certain.
template <typename W>
struct AroundPeak {
  using Wide = W;

  PLO_HOST_DEVICE static W Start() { return -std::numeric_limits<W>::infinity(); }
  PLO_HOST_DEVICE static W Lead(W x, W /*g*/) { return x; }
  PLO_HOST_DEVICE W operator()(W a, W b) const { return a < b ? b : a; }

  PLO_HOST_DEVICE static std::array<W, 2> OthersAndPeaks(W peak, W x) {
    const W distance = x - peak, term = math::Exp(distance);
    return {{distance == 0 ? 0 : term, distance == 0 ? W{1} : W{0}}};
  }
  // The sum of exponentials, less the 1 of one peak.
  PLO_HOST_DEVICE static W Rest(W others, W peaks) { return others + (peaks - 1); }
};

template <typename W, bool kLog>
struct SoftmaxPasses : AroundPeak<W> {
  static constexpr bool kHasUpstream = false;
  // The result is the sum of the two terms, times the second of the state.
  static constexpr bool kScalesTerms = !kLog;
  using Sums = std::array<W, 2>;
  using State = std::array<W, 2>;

  PLO_HOST_DEVICE static Sums Terms(W peak, W x, W /*g*/) {
    return AroundPeak<W>::OthersAndPeaks(peak, x);
  }
  PLO_HOST_DEVICE static State Conclude(W peak, Sums sums) {
    const W rest = AroundPeak<W>::Rest(sums[0], sums[1]);
    return {{peak, kLog ? math::Log1p(rest) : 1 / (1 + rest)}};
  }
  PLO_HOST_DEVICE static W Result(State state, W x, W /*g*/) {
    return kLog ? (x - state[0]) - state[1] : math::Exp(x - state[0]) * state[1];
  }
};

// The result is g - softmax(x) * sum(g), which cancels at a peak that is near certain.
template <typename W>
struct LogSoftmaxGradPasses : AroundPeak<W> {
  static constexpr bool kHasUpstream = true, kScalesTerms = false;
  using Sums = std::array<W, 4>;
  using State = std::array<W, 5>;

  PLO_HOST_DEVICE static Sums Terms(W peak, W x, W g) {
    const auto [others, peaks] = AroundPeak<W>::OthersAndPeaks(peak, x);
    return {{others, peaks, x == peak ? 0 : g, x == peak ? g : 0}};
  }
  PLO_HOST_DEVICE static State Conclude(W peak, Sums sums) {
    const W rest = AroundPeak<W>::Rest(sums[0], sums[1]);
    return {{peak, 1 / (1 + rest), rest, sums[2], sums[2] + sums[3]}};
  }
  PLO_HOST_DEVICE static W Result(State state, W x, W g) {
    const auto [peak, share, rest, mass_of_others, mass] = state;
    const W probability = math::Exp(x - peak) * share;
    return ((x == peak) & (rest < 1)) ? (g * rest - mass_of_others) * share
                                      : g - mass * probability;
  }
};

// A class that is near certain differs from the expected gradient by less than one sum rounds, so a
// second sum corrects the first.
template <typename W>
struct SoftmaxGradPasses {
  static constexpr bool kHasUpstream = true, kScalesTerms = false;
  using Wide = W;
  using Sums = std::array<W, 1>;
  using State = std::array<W, 2>;

  PLO_HOST_DEVICE static W Start() { return 0; }
  PLO_HOST_DEVICE static W Lead(W y, W g) { return y * g; }
  PLO_HOST_DEVICE W operator()(W a, W b) const { return a + b; }
  PLO_HOST_DEVICE static Sums Terms(W rough, W y, W g) { return {{y * (g - rough)}}; }
  PLO_HOST_DEVICE static State Conclude(W rough, Sums sums) { return {{rough, sums[0]}}; }
  PLO_HOST_DEVICE static W Result(State state, W y, W g) { return y * (g - state[0] - state[1]); }
};

// Calls visitor(passes).
template <typename W, typename F>
void VisitPasses(const SoftmaxProblem& p, const F& visitor) {
  if (p.is_gradient)
    return p.is_log ? visitor(LogSoftmaxGradPasses<W>()) : visitor(SoftmaxGradPasses<W>());
  p.is_log ? visitor(SoftmaxPasses<W, true>()) : visitor(SoftmaxPasses<W, false>());
}

// For each split of a line on a GPU: the lead, and up to four sums.
inline constexpr size_t kLeadBytes = sizeof(double), kSumsBytes = 4 * sizeof(double);

namespace cuda {

void Softmax(Stream stream, const SoftmaxProblem& problem, const SoftmaxArgs& args);

}  // namespace cuda
}  // namespace plo::detail
