// A task takes a band of one image, or of one plane where the channels are first. The activated
// band, or its gradient, lives in a buffer in the cache, between a sweep and the pooling.

#include "math/normalization/pooled.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "math/base/integer.h"
#include "math/cpu/threads.h"
#include "math/cpu/widest.h"

namespace plo::detail::cpu {
namespace {

constexpr int64_t kBandElements = 1 << 16;

template <typename T, bool kLast>
class Bands {
 public:
  using Real = Compute<T>;
  // As wide as a value, so that one comparison serves the choice of both.
  using Tap = std::conditional_t<sizeof(Real) == 4, int32_t, int64_t>;

  Bands(const NormProblem& problem, const PooledArgs& args)
      : p_(problem),
        pool_(p_.pool),
        args_(args),
        row_(pool_.width * inner()),
        out_row_(pool_.out_width * inner()),
        rows_(args.y_grad == nullptr ? pool_.out_height : pool_.height),
        band_(std::clamp<int64_t>(kBandElements / row_ / (args.y_grad == nullptr ? 2 : 1), 2,
                                  rows_ + 1)),
        bands_(CeilDiv(rows_, band_)) {}

  int64_t tasks() const { return p_.view.size() / (row_ * pool_.height) * bands_; }

  void Run(int64_t begin, int64_t end) {
    const bool forward = args_.y_grad == nullptr;
    const int64_t padded = (pool_.width + 4) * inner();
    band_values_.resize((forward ? 2 * band_ + 1 : band_) * row_);
    values_.assign(padded, -std::numeric_limits<Real>::infinity());
    if (forward) winners_.resize(padded);
    if (forward) taps_.assign(padded, 9);
    WithWidestVectors<std::is_same_v<T, float>>([&] {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t plane = task / bands_, first = task % bands_ * band_;
        const int64_t last = Min(first + band_, rows_);
        forward ? Forward(plane, first, last) : Backward(plane, first, last);
      }
    });
  }

 private:
  // Of bools, the compiler would make branches.
  static Tap Mask(bool holds) { return -static_cast<Tap>(holds); }
  template <typename V>
  static V Choose(Tap mask, V yes, V no) {
    return BitCast<V>((BitCast<Tap>(yes) & mask) | (BitCast<Tap>(no) & ~mask));
  }

  int64_t inner() const { return kLast ? p_.channels : 1; }
  int64_t Line(int64_t row, int tap) const {
    return std::clamp<int64_t>(2 * row - pool_.padding + Min(tap, pool_.ksize - 1), 0,
                               pool_.height - 1);
  }
  const T* X(int64_t plane, int64_t line) const {
    return static_cast<const T*>(args_.x) + (plane * pool_.height + line) * row_;
  }

  // Calls step(element of a row of windows, that of its first tap in a padded row).
  template <typename F>
  void ForEachWindow(const F& step) const {
    const int64_t channels = inner(), columns = pool_.out_width;
    if constexpr (kLast) {
      for (int64_t column = 0; column < columns; ++column) {
        PLO_SIMD
        for (int64_t i = 0; i < channels; ++i)
          step(column * channels + i, 2 * column * channels + i);
      }
    } else {
      PLO_SIMD
      for (int64_t column = 0; column < columns; ++column) step(column, 2 * column);
    }
  }

  template <typename Pass>
  void SweepLines(int64_t plane, int64_t first, int64_t count, const T* upstream, T* output,
                  const Pass& pass) const {
    const int64_t positions = count * pool_.width, slot = plane * inner() % p_.view.slots();
    SweepOnThisThread({kLast ? SweepView{1, positions, inner(), 1} : SweepView{1, 1, 1, positions},
                       p_.dtype,
                       {X(plane, first), nullptr, upstream},
                       output,
                       static_cast<const Real*>(args_.factors) + slot,
                       nullptr},
                      pass, p_.view.slots());
  }

  void Forward(int64_t plane, int64_t first, int64_t last) {
    const int64_t top = Line(first, 0);
    SweepLines(plane, top, Line(last - 1, 2) + 1 - top, nullptr, band_values_.data(),
               ResultPass{{p_.activation}});
    const bool records = args_.winners.x != nullptr || args_.winners.taps != nullptr;
    for (int64_t row = first; row < last; ++row) {
      VisitBool(records, [&]<bool kRecords>() {
        PoolColumns<kRecords>(plane, row, top);
        PoolRow<kRecords>((plane * pool_.out_height + row) * out_row_);
      });
    }
  }

  // Each column's maximum over the lines of a row of windows. The padding keeps its -inf.
  template <bool kRecords>
  void PoolColumns(int64_t plane, int64_t row, int64_t top) {
    const T *z[3], *x[3];
    Tap tap[3];
    for (int a = 0; a < 3; ++a) {
      z[a] = band_values_.data() + (Line(row, a) - top) * row_;
      x[a] = X(plane, Line(row, a));
      tap[a] = static_cast<Tap>(3 * (Line(row, a) - (2 * row - pool_.padding)));
    }
    const int64_t count = row_, before = pool_.padding * inner();
    Real *values = values_.data() + before, *winners = winners_.data() + before;
    Tap* taps = taps_.data() + before;
    const Tap t0 = tap[0], t1 = tap[1], t2 = tap[2];
    PLO_SIMD
    for (int64_t i = 0; i < count; ++i) {
      const Real z0 = z[0][i], z1 = z[1][i], z2 = z[2][i], x0 = x[0][i], x1 = x[1][i], x2 = x[2][i];
      const Tap second = Mask(z1 > z0) | Mask(std::isnan(z1));
      const Real best = Choose(second, z1, z0);
      const Tap third = Mask(z2 > best) | Mask(std::isnan(z2));
      values[i] = Choose(third, z2, best);
      if constexpr (kRecords) {
        const Real winner = Choose(second, x1, x0);
        const Tap own = Choose(second, t1, t0);
        winners[i] = Choose(third, x2, winner);
        taps[i] = Choose(third, t2, own);
      }
    }
  }

  // Among equal maxima the first tap wins, and among NaNs the last.
  static Tap Beats(Real z, Tap tap, Real other, Tap other_tap) {
    return Mask(z > other) | (Mask(z == other) & Mask(tap < other_tap)) |
           (Mask(std::isnan(z)) & (~Mask(std::isnan(other)) | Mask(tap > other_tap)));
  }

  template <bool kRecords>
  void PoolRow(int64_t start) {
    const int64_t one = inner(), last = pool_.ksize - 1, two = last * one;
    const Real *values = values_.data(), *winners = winners_.data();
    const Tap* taps = taps_.data();
    T* y = static_cast<T*>(args_.output) + start;
    if constexpr (!kRecords) {
      const auto larger = [](Real a, Real b) { return ((b > a) | std::isnan(b)) ? b : a; };
      ForEachWindow([&](int64_t o, int64_t i) {
        y[o] = Narrow<T>(larger(larger(values[i], values[i + one]), values[i + two]));
      });
    } else {
      won_.resize(out_row_);
      won_taps_.resize(out_row_);
      T* won = args_.winners.x != nullptr ? static_cast<T*>(args_.winners.x) + start : won_.data();
      Tap* won_taps = won_taps_.data();
      ForEachWindow([&](int64_t o, int64_t i) {
        const Real z0 = values[i], z1 = values[i + one], z2 = values[i + two];
        const Real x0 = winners[i], x1 = winners[i + one], x2 = winners[i + two];
        const Tap t0 = taps[i], t1 = taps[i + one] + 1, t2 = taps[i + two] + static_cast<Tap>(last);
        const Tap second = Beats(z1, t1, z0, t0);
        const Real best = Choose(second, z1, z0), winner = Choose(second, x1, x0);
        const Tap tap = Choose(second, t1, t0);
        const Tap third = Beats(z2, t2, best, tap);
        y[o] = Narrow<T>(Choose(third, z2, best));
        won[o] = Narrow<T>(Choose(third, x2, winner));
        won_taps[o] = Choose(third, t2, tap);
      });
      if (args_.winners.taps == nullptr) return;
      uint8_t* narrow = args_.winners.taps + start;
      const int64_t count = out_row_;
      PLO_SIMD
      for (int64_t o = 0; o < count; ++o) narrow[o] = static_cast<uint8_t>(won_taps[o]);
    }
  }

  void Backward(int64_t plane, int64_t first, int64_t last) {
    won_taps_.resize(out_row_);
    const int64_t count = row_, one = inner(), windows = out_row_;
    Real* sums = values_.data();
    Tap* taps = won_taps_.data();
    for (int64_t line = first; line < last; ++line) {
      std::ranges::fill(values_, 0);
      for (int64_t a = (line + pool_.padding) % 2; a < pool_.ksize; a += 2) {
        const int64_t row = (line + pool_.padding - a) / 2;
        if (row < 0 || row >= pool_.out_height) continue;
        const int64_t start = (plane * pool_.out_height + row) * out_row_;
        const T* upstream = static_cast<const T*>(args_.y_grad) + start;
        const uint8_t* narrow = args_.winners.taps + start;
        PLO_SIMD
        for (int64_t o = 0; o < windows; ++o) taps[o] = static_cast<Tap>(narrow[o] - 3 * a);
        // In pairs, as a vector cannot store to every other element.
        for (Tap b = 0; b < pool_.ksize; b += 2) {
          Real* pair = sums + b * one;
          const Tap second = b == 0 ? 1 : 9;
          ForEachWindow([&](int64_t o, int64_t i) {
            const Real term = upstream[o];
            const Tap tap = taps[o];
            pair[i] += tap == b ? term : 0;
            pair[i + one] += tap == second ? term : 0;
          });
        }
      }
      const Real* from = sums + pool_.padding * one;
      T* to = band_values_.data() + (line - first) * row_;
      PLO_SIMD
      for (int64_t i = 0; i < count; ++i) to[i] = Narrow<T>(from[i]);
    }
    SweepLines(plane, first, last - first, band_values_.data(),
               static_cast<T*>(args_.output) + (plane * pool_.height + first) * row_,
               GradientPass{{p_.activation}, p_.from_running});
  }

  const NormProblem& p_;
  const NormPool pool_;
  const PooledArgs args_;
  // The rows are those of the output. A band has `band_` of them.
  const int64_t row_, out_row_, rows_, band_, bands_;
  std::vector<T> band_values_, won_;
  std::vector<Real> values_, winners_;  // A padded row.
  std::vector<Tap> taps_, won_taps_;
};

}  // namespace

void SweepPooled(const NormProblem& p, const PooledArgs& args) {
  Floats::Visit(p.dtype, [&]<typename T>() {
    VisitBool(p.pool.in.last, [&]<bool kLast>() {
      const int64_t tasks = Bands<T, kLast>(p, args).tasks();
      plo::ParallelFor(tasks, p.view.size() / tasks, [&](int64_t begin, int64_t end) {
        Bands<T, kLast>(p, args).Run(begin, end);
      });
    });
  });
}

}  // namespace plo::detail::cpu
