// The gradient of average and Lp pooling, as a gather in two steps: for one input row, add up the
// output rows whose windows read it; then, for each input column, the columns that read it.

#include <array>
#include <numeric>

#include "math/cpu/simd.h"
#include "math/pooling/cpu/entry_points.h"
#include "math/pooling/norm_gradient.h"

namespace plo::detail::cpu {
namespace {

// The windows that really read one position: `count` of them from `first`, StepOf(axis) apart.
struct Readers {
  int64_t first = 0;
  int count = 0;

  bool operator==(const Readers&) const = default;
};

int64_t StepOf(const Axis& axis) { return axis.dilation / std::gcd(axis.dilation, axis.stride); }

Readers ReadersOf(const Axis& axis, int64_t position) {
  Range windows = axis.Windows(position);
  if (axis.dilation == 1) return {windows.begin, static_cast<int>(windows.size())};
  while (windows.size() > 0 && axis.TapAt(windows.begin, position) < 0) ++windows.begin;
  return {windows.begin, static_cast<int>(CeilDiv(windows.size(), StepOf(axis)))};
}

template <typename T, bool kNorm>
class Spreader {
  using Scalar = Lane<T>;
  using Value = Vector<Scalar>;
  using Ints = Vector<LaneInt<T>>;
  using Limits = std::numeric_limits<Scalar>;
  static constexpr int kWidth = kLanes<T>;

 public:
  Spreader(const PoolingProblem& p, const PoolingBackwardArgs& args, const Tile& tile,
           void* scratch)
      : p_(p),
        args_(args),
        tile_(tile),
        gradients_(args.out_grad, p.output_size()),
        outputs_(args.out, p.output_size()),
        inputs_(args.x, p.input_size()),
        result_(static_cast<T*>(args.x_grad)),
        windows_{p.w.Windows(tile.w.begin).begin, p.w.Windows(tile.w.end - 1).end},
        channels_(tile.inner.size()),
        depth_step_(StepOf(p.d)),
        height_step_(StepOf(p.h)),
        width_step_(StepOf(p.w)),
        divisors_(static_cast<Scalar*>(scratch)),
        sums_(divisors_ + RoundUp(windows_.size(), kWidth)) {
    for (int64_t i = 0; i < RoundUp(windows_.size(), kWidth); ++i) {
      divisors_[i] = i < windows_.size() ? Factor(p.w, windows_.begin + i) : 1;
      if (!kNorm && p.divisor_override != 0) divisors_[i] = static_cast<Scalar>(p.divisor_override);
    }
    const int64_t columns = tile.w.size();
    for (int64_t i = 0; i < RoundUp(columns, kWidth); ++i) {
      const Readers readers = ReadersOf(p.w, tile.w.begin + Min(i, columns - 1));
      first_[i] = static_cast<LaneInt<T>>(Min(readers.first - windows_.begin, windows_.size()));
      count_[i] = readers.count;
      most_[i / kWidth] =
          static_cast<int>(Max(i % kWidth == 0 ? 0 : most_[i / kWidth], readers.count));
    }
  }

  void Run() {
    // Planes of one row, as in global pooling, would spend their time finding these again.
    const Readers top_d = ReadersOf(p_.d, tile_.d.begin), top_h = ReadersOf(p_.h, tile_.h.begin);
    for (int64_t n = tile_.outer.begin; n < tile_.outer.end; ++n) {
      for (int64_t d = tile_.d.begin; d < tile_.d.end; ++d) {
        const Readers depth = d == tile_.d.begin ? top_d : ReadersOf(p_.d, d);
        Readers summed{.count = -1};
        for (int64_t h = tile_.h.begin; h < tile_.h.end; ++h) {
          const Readers height = h == tile_.h.begin ? top_h : ReadersOf(p_.h, h);
          if (height != summed) SumRows(n, depth, height);
          summed = height;
          const int64_t row = ((n * p_.d.input + d) * p_.h.input + h) * p_.w.input + tile_.w.begin;
          if (p_.inner == 1) {
            SpreadColumns(row);
          } else {
            SpreadChannels(row * p_.inner + tile_.inner.begin);
          }
        }
      }
    }
  }

 private:
  Scalar Factor(const Axis& axis, int64_t o) const {
    if (kNorm || p_.divisor_override != 0) return 1;
    return static_cast<Scalar>(Max(axis.Count(o, p_.exclusive), 1));
  }

  PLO_INLINE Value Gradient(int64_t at) const {
    const Value gradient = gradients_.Read(at);
    if (!kNorm || p_.norm_type == 1) return gradient;
    const Value norm = outputs_.Read(at);
    const Value quotient = gradient / norm;
    // Where digits were lost, a NaN tells Finish so. An overflow tells it by itself.
    const Ints lost = (norm < reference::kLeastNormal<T>) |
                      ((gradient != 0) & (quotient < Limits::min()) & (quotient > -Limits::min()));
    return norm == 0 ? 0 : (lost ? Limits::quiet_NaN() : quotient);
  }

  void SumRows(int64_t n, Readers depth, Readers height) {
    int rows = 0;
    for (int i = 0; i < depth.count; ++i) {
      for (int j = 0; j < height.count; ++j, ++rows) {
        const int64_t od = depth.first + i * depth_step_, oh = height.first + j * height_step_;
        const int64_t row = (n * p_.d.output + od) * p_.h.output + oh;
        row_at_[rows] = (row * p_.w.output + windows_.begin) * p_.inner + tile_.inner.begin;
        row_scale_[rows] = 1 / (Factor(p_.d, od) * Factor(p_.h, oh));
      }
    }
    const auto sum_at = [&](int64_t at) PLO_LAMBDA {
      Value sum{};
      for (int i = 0; i < rows; ++i) {
        sum = MultiplyAdd(Gradient(row_at_[i] + at), Broadcast<Value>(row_scale_[i]), sum);
      }
      return sum;
    };
    if (p_.inner == 1) {
      for (int64_t i = 0; i < windows_.size(); i += kWidth) {
        Store(sums_ + i, sum_at(i) / Load(divisors_ + i), kWidth);
      }
      return;
    }
    for (int64_t i = 0; i < windows_.size(); ++i) {
      const Scalar scale = 1 / divisors_[i];
      for (int64_t c = 0; c < channels_; c += kWidth) {
        Store(sums_ + i * channels_ + c, sum_at(i * p_.inner + c) * scale, kWidth);
      }
    }
  }

  void SpreadColumns(int64_t row) const {
    const int64_t columns = tile_.w.size();
    // When there are no more windows than positions, a vector's readers lie within one vector.
    const bool near =
        width_step_ == 1 && p_.w.dilation == 1 && !(p_.w.adaptive && p_.w.output > p_.w.input);
    const Reader<Scalar> scattered(sums_, Max(windows_.size(), 1));
    for (int64_t i = 0; i < columns; i += kWidth) {
      const Ints first = Load(&first_[i]), count = Load(&count_[i]);
      Value sum{};
      for (int j = 0; j < most_[i / kWidth]; ++j) {
        const Value term = near ? Permute(Load(sums_ + first_[i] + j), first - first_[i])
                                : scattered.Gather(j * width_step_, first);
        sum += j < count ? term : 0;
      }
      Finish(row + i, sum, Min(kWidth, columns - i));
    }
  }

  void SpreadChannels(int64_t row) const {
    for (int64_t i = 0; i < tile_.w.size(); ++i) {
      for (int64_t c = 0; c < channels_; c += kWidth) {
        Value sum{};
        for (int j = 0; j < count_[i]; ++j) {
          sum += Load(sums_ + (first_[i] + j * width_step_) * channels_ + c);
        }
        Finish(row + i * p_.inner + c, sum, Min(kWidth, channels_ - c));
      }
    }
  }

  PLO_INLINE void Finish(int64_t at, Value sum, int64_t lanes) const {
    if constexpr (kNorm) {
      const Value x = inputs_.Read(at);
      sum = x == 0 ? 0 : (p_.norm_type == 2 ? sum * x : (x < 0 ? -sum : sum));
    }
    Store(result_ + at, sum, static_cast<int>(lanes));
    if constexpr (kNorm) {
      const Ints unsound = sum * 0 != 0;
      if (p_.norm_type == 2 && AnyLane(unsound)) [[unlikely]]
        Redo(at, unsound, lanes);
    }
  }

  [[gnu::noinline]] void Redo(int64_t at, Ints unsound, int64_t lanes) const {
    for (int i = 0; i < lanes; ++i) {
      if (unsound[i] == 0) continue;
      result_[at + i] = Narrow<T>(reference::NormGradientAt<T, true>(p_, args_, at + i));
    }
  }

  const PoolingProblem p_;
  const PoolingBackwardArgs& args_;
  const Tile tile_;
  const Reader<T> gradients_, outputs_, inputs_;
  T* const result_;
  const Range windows_;  // Along W, those that touch the tile.
  const int64_t channels_, depth_step_, height_step_, width_step_;
  Scalar* const divisors_;  // Per window along W.
  Scalar* const sums_;      // [windows along W, channels], for the current input row.
  // Per column of the tile: its readers, counted from windows_.begin. Per vector: the most readers.
  std::array<LaneInt<T>, kMaxTileColumns> first_, count_;
  std::array<int, kMaxTileColumns / kWidth> most_;
  std::array<int64_t, kMaxTapsInARun> row_at_;
  std::array<Scalar, kMaxTapsInARun> row_scale_;
};

}  // namespace

void SpreadTile(const BackwardJob& job, const PoolingBackwardArgs& args, const Tile& tile,
                void* scratch) {
  Floats::TryVisit(job.problem.dtype, [&]<typename T>() {
    VisitBool(job.problem.type == PoolingType::kLp,
              [&]<bool kNorm>() { Spreader<T, kNorm>(job.problem, args, tile, scratch).Run(); });
  });
}

}  // namespace plo::detail::cpu
