#include "math/batch_norm.h"

#include <cmath>

#include "math/portable/loops.h"

namespace plo::detail {
namespace {

// The tensors of a forward pass.
template <typename T>
struct Forward {
  using Wide = Widened<T>;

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
    y[i] = Narrow<T>((x[i] - center) * (scale[c] * inverse) + bias[c]);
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
  Forward<T> to;
  const Widened<T>*mean, *variance;

  PLO_HOST_DEVICE void operator()(int64_t c) const {
    to.mean[c] = mean[c];
    to.inverse_std[c] = to.InverseStd(variance[c]);
  }
};

// Both steps at once, for a tensor so small that a launch costs more than a root per element.
template <typename T>
struct NormalizeByRunning {
  static constexpr int64_t kMostElements = 1 << 20;

  TakeRunning<T> running;
  int64_t channels;

  PLO_HOST_DEVICE void operator()(int64_t i, int64_t c) const {
    if (i < channels) running(i);
    running.to.Normalize(i, c, running.mean[c], running.to.InverseStd(running.variance[c]));
  }
};

// The variance has a pass of its own, around the mean, as a difference of sums would cancel.
template <typename T, bool kVariance>
struct Moment {
  static constexpr int kSums = 1;
  using Wide = Widened<T>;

  Forward<T> to;
  double count, momentum;
  Wide* running;

  PLO_HOST_DEVICE std::array<Wide, 1> Terms(int64_t i, int64_t c) const {
    if constexpr (!kVariance) return {{to.x[i]}};
    const Wide distance = to.x[i] - to.mean[c];
    return {{distance * distance}};
  }

  PLO_HOST_DEVICE void Finish(int64_t c, std::array<double, 1> sums) const {
    const double moment = count == 0 ? 0 : sums[0] / count;
    if constexpr (kVariance) {
      to.inverse_std[c] = to.InverseStd(moment);
    } else {
      to.mean[c] = static_cast<Wide>(moment);
    }
    if (running == nullptr || count == 0) return;
    running[c] = static_cast<Wide>(running[c] * momentum + moment * (1 - momentum));
  }
};

template <typename T>
struct Backward {
  static constexpr int kSums = 2;
  using Wide = Widened<T>;

  BatchNormGradArgs args;
  const T *x, *y_grad;
  const Wide *scale, *mean, *inverse_std;
  Wide *shift, *slope;  // What the batch's statistics take from each element's gradient.
  double count;
  bool from_batch;

  PLO_HOST_DEVICE std::array<Wide, 2> Terms(int64_t i, int64_t c) const {
    const Wide gradient = y_grad[i];
    return {{gradient, gradient * (x[i] - mean[c])}};
  }

  PLO_HOST_DEVICE static void Set(void* tensor, int64_t c, double value) {
    if (tensor != nullptr) static_cast<Wide*>(tensor)[c] = static_cast<Wide>(value);
  }

  PLO_HOST_DEVICE void Finish(int64_t c, std::array<double, 2> sums) const {
    const double inverse = inverse_std[c], squared = inverse * inverse;
    Set(args.bias_grad, c, sums[0]);
    Set(args.scale_grad, c, sums[1] * inverse);
    Set(args.mean_grad, c, from_batch ? 0 : -sums[0] * scale[c] * inverse);
    Set(args.variance_grad, c, from_batch ? 0 : -sums[1] * scale[c] * inverse * squared / 2);
    Set(shift, c, sums[0] / count);
    Set(slope, c, sums[1] * squared / count);
  }
};

template <typename T, bool kFromBatch>
struct InputGradient {
  Backward<T> b;

  PLO_HOST_DEVICE void operator()(int64_t i, int64_t c) const {
    Widened<T> gradient = b.y_grad[i];
    if constexpr (kFromBatch) gradient -= b.shift[c] + (b.x[i] - b.mean[c]) * b.slope[c];
    static_cast<T*>(b.args.x_grad)[i] = Narrow<T>(gradient * (b.scale[c] * b.inverse_std[c]));
  }
};

}  // namespace

void BatchNorm(Target target, const BatchNormProblem& p, const BatchNormArgs& args,
               void* workspace) {
  Floats::Visit(p.dtype, [&]<typename T>() {
    using Wide = Widened<T>;
    const Forward<T> forward(p, args);
    if (p.from_batch) {
      const auto count = static_cast<double>(p.view.outer * p.view.inner);
      SumAcross(target, p.view,
                Moment<T, false>{forward, count, p.momentum, static_cast<Wide*>(args.mean_out)},
                workspace);
      SumAcross(target, p.view,
                Moment<T, true>{forward, count, p.momentum, static_cast<Wide*>(args.variance_out)},
                workspace);
    } else {
      const TakeRunning<T> running{forward, static_cast<const Wide*>(args.mean),
                                   static_cast<const Wide*>(args.variance)};
      if (target.device == Device::kCUDA && p.view.size() > 0 &&
          p.view.size() <= NormalizeByRunning<T>::kMostElements) {
        return ForEachAlong(target, p.view, NormalizeByRunning<T>{running, p.view.length});
      }
      ForEach(target, p.view.length, running);
    }
    ForEachAlong(target, p.view, forward);
  });
}

void BatchNormGrad(Target target, const BatchNormProblem& p, const BatchNormGradArgs& args,
                   void* workspace) {
  Floats::Visit(p.dtype, [&]<typename T>() {
    using Wide = Widened<T>;
    auto* shift = reinterpret_cast<Wide*>(static_cast<char*>(workspace) + p.view.SumWorkspace());
    const Backward<T> backward{args,
                               static_cast<const T*>(args.x),
                               static_cast<const T*>(args.y_grad),
                               static_cast<const Wide*>(args.scale),
                               static_cast<const Wide*>(args.saved_mean),
                               static_cast<const Wide*>(args.saved_inverse_std),
                               shift,
                               shift + p.view.length,
                               static_cast<double>(p.view.outer * p.view.inner),
                               p.from_batch};
    SumAcross(target, p.view, backward, workspace);
    if (args.x_grad == nullptr) return;
    VisitBool(p.from_batch, [&]<bool kFromBatch>() {
      ForEachAlong(target, p.view, InputGradient<T, kFromBatch>{backward});
    });
  });
}

}  // namespace plo::detail
