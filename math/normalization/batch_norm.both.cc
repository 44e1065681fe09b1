#include "math/normalization/batch_norm.h"

#include <cmath>
#include <limits>

#include "math/loops/on_target.h"

namespace plo::detail {
namespace {

// (x - center) * factor, even if the distance is out of range.
template <typename Wide>
PLO_HOST_DEVICE Wide ScaledDistance(Wide x, Wide center, Wide factor) {
  const Wide distance = x - center;
  const bool fits = std::fabs(distance) <= std::numeric_limits<Wide>::max();
  return (fits ? distance : x / 2 - center / 2) * factor * (fits ? 1 : 2);
}

// The tensors of a forward pass.
template <typename T>
struct Forward {
  using Wide = Compute<T>;

  Forward(const BatchNormProblem& p, const BatchNormArgs& a)
      : x(static_cast<const T*>(a.x)),
        scale(static_cast<const Wide*>(a.scale)),
        bias(static_cast<const Wide*>(a.bias)),
        y(static_cast<T*>(a.y)),
        mean(static_cast<Wide*>(a.saved_mean)),
        inverse_std(static_cast<Wide*>(a.saved_inverse_std)),
        epsilon(p.epsilon) {}

  PLO_HOST_DEVICE Wide InverseStd(double variance) const {
    return static_cast<Wide>(1 / std::sqrt(variance + epsilon));
  }

  PLO_HOST_DEVICE void Normalize(int64_t i, int64_t c, Wide center, Wide inverse) const {
    y[i] = Narrow<T>(ScaledDistance<Wide>(x[i], center, scale[c] * inverse) + bias[c]);
  }

  PLO_HOST_DEVICE void operator()(int64_t i, int64_t c) const {
    Normalize(i, c, mean[c], inverse_std[c]);
  }

  const T* x;
  const Wide *scale, *bias;
  T* y;
  Wide *mean, *inverse_std;
  double epsilon;
};

template <typename T>
struct TakeRunning {
  using IsScalar = void;

  Forward<T> to;
  const Compute<T>*mean, *variance;

  PLO_HOST_DEVICE void operator()(int64_t c) const {
    to.mean[c] = mean[c];
    to.inverse_std[c] = to.InverseStd(variance[c]);
  }
};

// Both steps at once, for a tensor so small that a launch costs more than a root per element.
template <typename T>
struct NormalizeByRunning {
  using IsScalar = void;

  static constexpr int64_t kMostElements = 1 << 20;

  TakeRunning<T> running;
  int64_t channels;

  PLO_HOST_DEVICE void operator()(int64_t i, int64_t c) const {
    if (i < channels) running(i);
    running.to.Normalize(i, c, running.mean[c], running.to.InverseStd(running.variance[c]));
  }
};

// A batch's statistics are taken of z = x * unit - origin. The origin is near the channel's mean,
// so no sum cancels, and the unit is a power of two near the inverse of its deviation, so no square
// leaves the range. The remaining factors turn z into the result.
template <typename Wide>
struct Factors {
  static constexpr double kMostUnit = sizeof(Wide) == 4 ? 0x1p120 : 0x1p1016;

  Factors(const BatchNormProblem& p, void* workspace)
      : unit(reinterpret_cast<Wide*>(static_cast<char*>(workspace) + p.sum_bytes())),
        origin(unit + p.view.length),
        gain(origin + p.view.length),
        shift(gain + p.view.length),
        slope(shift + p.view.length) {}

  // The mean of a constant channel may be far larger than any deviation, and must not overflow.
  PLO_HOST_DEVICE void SetFrame(int64_t c, Wide center, double inverse_deviation) const {
    const double wanted = fmin(inverse_deviation, kMostUnit / fmax(fabs(double{center}), 1.0));
    unit[c] = static_cast<Wide>(
        ldexp(1.0, ilogb(fmax(wanted, double{std::numeric_limits<Wide>::min()}))));
    origin[c] = center * unit[c];
  }

  PLO_HOST_DEVICE Wide Framed(Wide x, int64_t c) const { return x * unit[c] - origin[c]; }

  Wide *unit, *origin, *gain, *shift, *slope;
};

// Of z, from its sum and that of its squares.
template <typename Wide>
struct Moments {
  PLO_HOST_DEVICE Moments(double sum, double squares, double count, double epsilon, double unit)
      : mean(count == 0 ? 0 : sum / count),
        variance(count == 0 ? 0 : squares / count - mean * mean) {
    if (variance < 0) variance = 0;
    const double floor = sqrt(epsilon) * unit, deviation = sqrt(variance + floor * floor);
    // Only a constant channel comes near this bound. Its z is 0, and no factor may make that NaN.
    constexpr double kLeast = sizeof(Wide) == 4 ? 0x1p-64 : 0x1p-512;
    inverse_std = deviation == 0 ? 0 : 1 / (deviation < kLeast ? kLeast : deviation);
  }

  double mean, variance, inverse_std;
};

// The first pass finds the frame, from the distances to the channel's first element. Those of a
// constant channel are 0, so its origin is exact. With kAdjacent, channel_step is 1.
template <typename T, bool kAdjacent>
struct FindFrame {
  static constexpr int kSums = 2;
  using Wide = Compute<T>;
  // Leaves room for the terms that SumAcross adds in that type.
  static constexpr Wide kShrink = sizeof(Wide) == 4 ? 0x1p-8 : 0x1p-64;

  Forward<T> to;
  Factors<Wide> factors;
  int64_t channel_step;
  double count;

  PLO_HOST_DEVICE std::array<Wide, 2> Terms(int64_t i, int64_t c) const {
    const Wide x = to.x[i], first = to.x[kAdjacent ? c : c * channel_step];
    return {{x * kShrink - first * kShrink, std::fabs(x - first)}};
  }

  PLO_HOST_DEVICE void Finish(int64_t c, std::array<double, 2> sums) const {
    double center = 0, deviation = sqrt(to.epsilon);
    if (count != 0) {
      // The whole distance may overflow.
      const double half = sums[0] / count / (2 * kShrink), most = std::numeric_limits<Wide>::max();
      center = fmin(fmax(to.x[c * channel_step] + half + half, -most), most);
      deviation = fmax(deviation, sums[1] / count);
    }
    factors.SetFrame(c, static_cast<Wide>(center), 1 / deviation);
  }
};

template <typename T>
struct FindStatistics {
  static constexpr int kSums = 2;
  using Wide = Compute<T>;

  Forward<T> to;
  Factors<Wide> factors;
  double count, momentum;
  Wide *running_mean, *running_variance;

  PLO_HOST_DEVICE std::array<Wide, 2> Terms(int64_t i, int64_t c) const {
    const Wide z = factors.Framed(to.x[i], c);
    return {{z, z * z}};
  }

  PLO_HOST_DEVICE void Finish(int64_t c, std::array<double, 2> sums) const {
    const double unit = factors.unit[c], center = factors.origin[c] / unit;
    const Moments<Wide> z(sums[0], sums[1], count, to.epsilon, unit);
    const double mean = center + z.mean / unit;
    to.mean[c] = static_cast<Wide>(mean);
    to.inverse_std[c] = static_cast<Wide>(z.inverse_std * unit);
    if (running_mean != nullptr && count != 0) {
      running_mean[c] = static_cast<Wide>(running_mean[c] * momentum + mean * (1 - momentum));
    }
    if (running_variance != nullptr && count != 0) {
      running_variance[c] = static_cast<Wide>(running_variance[c] * momentum +
                                              z.variance * (1 - momentum) / unit / unit);
    }
    // A larger unit keeps the gain below the scale, and so within range.
    if (z.inverse_std > 1) factors.SetFrame(c, static_cast<Wide>(center), 2 * z.inverse_std * unit);
    // Only a constant channel's gain can still overflow, and would make its z of 0 a NaN.
    const auto gain = static_cast<Wide>(z.inverse_std * (unit / factors.unit[c]) * to.scale[c]);
    factors.gain[c] = std::isinf(gain) && std::isfinite(to.scale[c]) && sums[1] == 0 ? 0 : gain;
    factors.shift[c] = static_cast<Wide>(to.bias[c] - z.mean * z.inverse_std * to.scale[c]);
  }
};

template <typename T>
struct NormalizeByBatch {
  const T* x;
  Factors<Compute<T>> factors;
  T* y;

  PLO_HOST_DEVICE void operator()(int64_t i, int64_t c) const {
    y[i] = Narrow<T>(factors.Framed(x[i], c) * factors.gain[c] + factors.shift[c]);
  }
};

// The tensors of a backward pass.
template <typename T>
struct Backward {
  using Wide = Compute<T>;

  explicit Backward(const BatchNormGradArgs& a)
      : args(a),
        x(static_cast<const T*>(a.x)),
        y_grad(static_cast<const T*>(a.y_grad)),
        scale(static_cast<const Wide*>(a.scale)),
        mean(static_cast<const Wide*>(a.saved_mean)),
        inverse_std(static_cast<const Wide*>(a.saved_inverse_std)) {}

  PLO_HOST_DEVICE static void Set(void* tensor, int64_t c, double value) {
    if (tensor != nullptr) static_cast<Wide*>(tensor)[c] = static_cast<Wide>(value);
  }

  BatchNormGradArgs args;
  const T *x, *y_grad;
  const Wide *scale, *mean, *inverse_std;
};

template <typename T>
struct SumsByRunning {
  static constexpr int kSums = 2;
  using Wide = Compute<T>;

  Backward<T> b;

  PLO_HOST_DEVICE std::array<Wide, 2> Terms(int64_t i, int64_t c) const {
    const Wide gradient = b.y_grad[i];
    return {{gradient, gradient * ScaledDistance<Wide>(b.x[i], b.mean[c], b.inverse_std[c])}};
  }

  PLO_HOST_DEVICE void Finish(int64_t c, std::array<double, 2> sums) const {
    const double inverse = b.inverse_std[c], squared = inverse * inverse;
    b.Set(b.args.bias_grad, c, sums[0]);
    b.Set(b.args.scale_grad, c, sums[1]);
    b.Set(b.args.mean_grad, c, -sums[0] * b.scale[c] * inverse);
    b.Set(b.args.variance_grad, c, -sums[1] * b.scale[c] * squared / 2);
  }
};

template <typename T>
struct GradientByRunning {
  Backward<T> b;

  PLO_HOST_DEVICE void operator()(int64_t i, int64_t c) const {
    static_cast<T*>(b.args.x_grad)[i] = Narrow<T>(b.y_grad[i] * (b.scale[c] * b.inverse_std[c]));
  }
};

// The saved statistics were rounded, and the inverse may have overflowed. So they give only the
// frame, and the moments are taken again along with the gradient's sums.
template <typename T>
struct RecallFrame {
  using IsScalar = void;

  Backward<T> b;
  Factors<Compute<T>> factors;

  PLO_HOST_DEVICE void operator()(int64_t c) const {
    factors.SetFrame(c, b.mean[c], 2.0 * b.inverse_std[c]);
  }
};

template <typename T>
struct SumsByBatch {
  static constexpr int kSums = 4;
  using Wide = Compute<T>;

  Backward<T> b;
  Factors<Wide> factors;
  double count, epsilon;

  PLO_HOST_DEVICE std::array<Wide, 4> Terms(int64_t i, int64_t c) const {
    const Wide gradient = b.y_grad[i], z = factors.Framed(b.x[i], c);
    return {{z, z * z, gradient, gradient * z}};
  }

  PLO_HOST_DEVICE void Finish(int64_t c, std::array<double, 4> sums) const {
    const Moments<Wide> z(sums[0], sums[1], count, epsilon, factors.unit[c]);
    const double scale_grad = (sums[3] - z.mean * sums[2]) * z.inverse_std;
    b.Set(b.args.bias_grad, c, sums[2]);
    b.Set(b.args.scale_grad, c, scale_grad);
    b.Set(b.args.mean_grad, c, 0);
    b.Set(b.args.variance_grad, c, 0);
    const double slope = scale_grad / count * z.inverse_std;
    b.Set(factors.slope, c, slope);
    b.Set(factors.shift, c, sums[2] / count - z.mean * slope);
    b.Set(factors.gain, c, b.scale[c] * z.inverse_std);
  }
};

template <typename T>
struct GradientByBatch {
  Backward<T> b;
  Factors<Compute<T>> f;

  PLO_HOST_DEVICE void operator()(int64_t i, int64_t c) const {
    const Compute<T> own = b.y_grad[i] - (f.shift[c] + f.Framed(b.x[i], c) * f.slope[c]);
    static_cast<T*>(b.args.x_grad)[i] = Narrow<T>(own * f.gain[c] * f.unit[c]);
  }
};

}  // namespace

size_t BatchNormProblem::sum_bytes() const { return PiecesOfSums(view, 4) * sizeof(double); }

void BatchNorm(Target target, const BatchNormProblem& p, const BatchNormArgs& args,
               void* workspace) {
  Floats::Visit(p.dtype, [&]<typename T>() {
    using Wide = Compute<T>;
    const Forward<T> forward(p, args);
    if (p.from_batch) {
      const auto count = static_cast<double>(p.view.outer * p.view.inner);
      const Factors<Wide> factors(p, workspace);
      VisitBool(p.view.inner == 1, [&]<bool kAdjacent>() {
        SumAcross(target, p.view, FindFrame<T, kAdjacent>{forward, factors, p.view.inner, count},
                  Workspace(workspace, p.sum_bytes()));
      });
      SumAcross(
          target, p.view,
          FindStatistics<T>{forward, factors, count, p.momentum, static_cast<Wide*>(args.mean_out),
                            static_cast<Wide*>(args.variance_out)},
          Workspace(workspace, p.sum_bytes()));
      return ForEachAlong(target, p.view, NormalizeByBatch<T>{forward.x, factors, forward.y});
    }
    const TakeRunning<T> running{forward, static_cast<const Wide*>(args.mean),
                                 static_cast<const Wide*>(args.variance)};
    if (target.device == Device::kCUDA && p.view.size() > 0 &&
        p.view.size() <= NormalizeByRunning<T>::kMostElements) {
      return ForEachAlong(target, p.view, NormalizeByRunning<T>{running, p.view.length});
    }
    ForEach(target, p.view.length, running);
    ForEachAlong(target, p.view, forward);
  });
}

void BatchNormGrad(Target target, const BatchNormProblem& p, const BatchNormGradArgs& args,
                   void* workspace) {
  Floats::Visit(p.dtype, [&]<typename T>() {
    const Backward<T> backward(args);
    if (!p.from_batch) {
      SumAcross(target, p.view, SumsByRunning<T>{backward}, Workspace(workspace, p.sum_bytes()));
      if (args.x_grad != nullptr) ForEachAlong(target, p.view, GradientByRunning<T>{backward});
      return;
    }
    const auto count = static_cast<double>(p.view.outer * p.view.inner);
    const Factors<Compute<T>> factors(p, workspace);
    ForEach(target, p.view.length, RecallFrame<T>{backward, factors});
    SumAcross(target, p.view, SumsByBatch<T>{backward, factors, count, p.epsilon},
              Workspace(workspace, p.sum_bytes()));
    if (args.x_grad != nullptr) ForEachAlong(target, p.view, GradientByBatch<T>{backward, factors});
  });
}

}  // namespace plo::detail
