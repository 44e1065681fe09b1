// Normalization's forward pass. x is read once for its moments, about a pivot that is likely to be
// near the mean. A group whose sums show that it was not, or that a square left the range, is
// measured again with care.

#include "math/normalization/cpu/rows.h"
#include "math/normalization/finish_lines.h"
#include "math/normalization/frame.h"
#include "math/normalization/pooled.h"

namespace plo::detail {
namespace {

template <typename T>
struct Forward {
  using Real = Compute<T>;

  PLO_HOST_DEVICE Real Element(int64_t group, int64_t number) const {
    return x[t.p.view.At(group * t.p.group_slots, number)];
  }

  // Tells of a group's statistic.
  PLO_HOST_DEVICE void Publish(int64_t group, double mean, const Statistic& s) const {
    statistics[group] = s;
    t.Set(moments.mean, group, mean);
    t.Set(moments.inverse_deviation, group, s.inverse * s.unit);
  }

  NormTables<Real> t;
  const T* x;
  NormMoments moments;
  Statistic* statistics;
};

template <typename T>
struct FindPivots {
  using IsScalar = void;

  PLO_HOST_DEVICE void operator()(int64_t slot) const {
    factors[slot] = pivots.Of<T>(pivots.Find(slot))[0];
  }

  Pivots pivots;
  Compute<T>* factors;
};

// A line holds a group's pieces.
template <typename T>
struct FindStatistics {
  using Real = Compute<T>;

  PLO_HOST_DEVICE void operator()(const Line& line) const {
    const NormProblem& p = f.t.p;
    const int64_t group = line.number();
    const Spread spread = p.group_size() == 0 ? Spread{} : Measure(line);
    Spread padded = spread;
    padded.deviation = hypot(spread.deviation, sqrt(p.epsilon));
    const Statistic statistic = StatisticOf<Real>(padded, false);
    line.ForEach([&](int64_t c) {
      if (c < p.group_slots) f.t.SetFactors(group * p.group_slots + c, statistic);
    });
    if (!line.leads()) return;
    f.Publish(group, spread.center, statistic);
    const auto count = static_cast<double>(p.group_size());
    const double deviation = spread.deviation / spread.zoom;
    const double correction = count > 1 ? count / (count - 1) : 1;
    f.t.Set(f.moments.unbiased_variance, group, deviation * deviation * correction);
    if (group == 0 && f.moments.batches != nullptr) ++*f.moments.batches;
    if (count == 0) return;
    const double taken = 1 - p.momentum, rest = spread.rest / spread.zoom;
    if (auto* mean = static_cast<Real*>(f.moments.new_running_mean))
      f.t.Set(mean, group, mean[group] * p.momentum + (spread.center + rest) * taken);
    const double share = p.runs_unbiased ? taken * correction : taken;
    if (auto* variance = static_cast<Real*>(f.moments.new_running_variance))
      f.t.Set(variance, group, variance[group] * p.momentum + deviation * share * deviation);
  }

  PLO_HOST_DEVICE Spread Measure(const Line& line) const {
    // Squares below this may have lost digits. At six deviations from the mean, five bits cancel.
    constexpr double kLeastSquare = sizeof(Real) == 4 ? 0x1p-100 : 0x1p-960, kFarthest = 6 * 6;
    const double pivot = pivots.Of<T>(pivots.Find(line.number() * f.t.p.group_slots))[0];
    const auto count = static_cast<double>(f.t.p.group_size());
    const std::array<double, 2> sums = line.Sums([&](int64_t c) { return f.t.Sums(line.At(c)); });
    const double mean = sums[0] / count, square = sums[1] / count;
    const double variance = square - mean * mean;
    if (!std::isfinite(square) || square + f.t.p.epsilon < kLeastSquare ||
        !(mean * mean <= kFarthest * variance)) {
      return MeasureAgain(line);
    }
    const double center = static_cast<Real>(pivot + mean);
    return {center, (pivot - center) + mean, sqrt(variance)};
  }

  // In float64, on elements that are scaled to below 2.
  PLO_HOST_DEVICE Spread MeasureAgain(const Line& line) const {
    const int64_t group = line.number(), count = f.t.p.group_size();
    const double largest = line.Max([&](int64_t c) {
      double most = 0;
      for (int64_t i = c; i < count; i += line.length())
        most = Larger()(most, fabs(static_cast<double>(f.Element(group, i))));
      return most;
    });
    constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
    if (!std::isfinite(largest)) return {kNan, kNan, kNan};
    const double unit = ldexp(1.0, -ilogb(fmax(largest, std::numeric_limits<double>::min())));
    const auto mean_about = [&](double origin, double rest, bool squares) {
      const auto kahan_sum = [&](int64_t c) {
        double sum = 0, excess = 0;
        for (int64_t i = c; i < count; i += line.length()) {
          const double distance = f.Element(group, i) * unit - origin - rest;
          const double term = (squares ? distance * distance : distance) - excess, before = sum;
          sum += term;
          excess = (sum - before) - term;
        }
        return sum;
      };
      return line.Sum(kahan_sum) / static_cast<double>(count);
    };
    const double first = f.Element(group, 0) * unit;
    const double mean = (first + mean_about(first, 0, false)) / unit;
    const double center = static_cast<Real>(fmin(fmax(mean, -largest), largest));
    const double rest = mean_about(center * unit, 0, false);
    const double deviation = sqrt(mean_about(center * unit, rest, true));
    // Any epsilon outweighs a deviation that needs a zoom.
    const double zoom = f.t.p.epsilon == 0 && largest < 0x1p-900 ? 0x1p200 : 1;
    return {center, rest / (unit / zoom), deviation / (unit / zoom), zoom};
  }

  Forward<T> f;
  Pivots pivots;
};

template <typename T>
struct TakeRunning {
  using IsScalar = void;
  using Real = Compute<T>;

  PLO_HOST_DEVICE void operator()(int64_t c) const {
    const double variance = static_cast<const Real*>(f.moments.running_variance)[c];
    const double mean = static_cast<const Real*>(f.moments.running_mean)[c];
    const Statistic statistic = StatisticOf<Real>({mean, 0, sqrt(variance + f.t.p.epsilon)}, true);
    f.t.SetFactors(c, statistic);
    f.Publish(c, mean, statistic);
  }

  Forward<T> f;
};

template <typename Real>
struct Recall {
  using IsScalar = void;

  PLO_HOST_DEVICE void operator()(int64_t c) const {
    statistics[c] = StatisticOf<Real>({mean[c], 0, 1.0 / inverse_deviation[c]}, true);
  }

  const Real *mean, *inverse_deviation;
  Statistic* statistics;
};

void NormalizeBySweeps(Target target, const NormProblem& p, const NormInputs& inputs,
                       const NormMoments& moments, Statistic* statistics, void* y,
                       void* workspace) {
  const int64_t pieces = PiecesOf(target.device, p, MomentsPass::kInputs);
  Floats::Visit(p.dtype, [&]<typename T>() {
    const Forward<T> f{{p, Frames::For(p, inputs, statistics), pieces, workspace},
                       static_cast<const T*>(inputs.x),
                       moments,
                       statistics};
    if (p.from_running) {
      ForEach(target, p.view.slots(), TakeRunning<T>{f}, 64);
    } else {
      const Pivots pivots(p, inputs.x);
      if (target.device == Device::kCPU && p.group_size() != 0)
        ForEach(target, p.view.slots(), FindPivots<T>{pivots, f.t.factors}, 64);
      Sweep(target, {p.view, p.dtype, {inputs.x}, nullptr, f.t.factors, f.t.sums},
            MomentsPass{pivots});
      FinishLines(target, p.groups(), p.group_slots * pieces, FindStatistics<T>{f, pivots});
    }
  });
  if (y == nullptr) return;
  if (p.pool.ksize != 0)
    return SweepPooled(target, p, {inputs.x, workspace, inputs.winners, nullptr, y});
  Sweep(target, {p.view, p.dtype, {inputs.x, inputs.residual}, y, workspace, nullptr},
        ResultPass{ChainOf(p, inputs)});
}

// Sweeps take each run of rows that the quick kernel has left.
void NormalizeShortRows(Target target, const NormProblem& p, const NormInputs& inputs,
                        Statistic* statistics, void* y, void* workspace) {
  cpu::NormalizeRows(p, inputs, statistics, y);
  const size_t row_bytes = p.view.inner * SizeOf(p.dtype);
  for (int64_t begin = 0, end = 0; begin < p.groups(); begin = end + 1) {
    for (end = begin; end < p.groups() && statistics[end].unit == 0;) ++end;
    if (end == begin) continue;
    NormProblem part = p;
    part.view.channels = end - begin;
    NormInputs own = inputs;
    own.x = static_cast<const std::byte*>(inputs.x) + begin * row_bytes;
    NormalizeBySweeps(target, part, own, {}, statistics + begin,
                      y == nullptr ? nullptr : static_cast<std::byte*>(y) + begin * row_bytes,
                      workspace);
  }
}

}  // namespace

void Normalize(Target target, const NormProblem& p, const NormInputs& inputs,
               const NormMoments& moments, Statistic* statistics, void* y, void* workspace) {
  if (target.device == Device::kCPU && cpu::IsOfShortRows(p))
    return NormalizeShortRows(target, p, inputs, statistics, y, workspace);
  NormalizeBySweeps(target, p, inputs, moments, statistics, y, workspace);
}

void RecallStatistics(Target target, const NormProblem& p, const void* mean,
                      const void* inverse_deviation, Statistic* statistics) {
  Floats::Visit(p.dtype, [&]<typename T>() {
    using Real = Compute<T>;
    ForEach(target, p.groups(),
            Recall<Real>{static_cast<const Real*>(mean),
                         static_cast<const Real*>(inverse_deviation), statistics});
  });
}

}  // namespace plo::detail
