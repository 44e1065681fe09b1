#include "math/elementwise/activations.h"

#include <cmath>
#include <numbers>

#include "math/loops/loops.h"

namespace plo::detail {
namespace {

template <typename T>
struct FunctionBody {
  using Wide = Widened<T>;

  Function function;
  Wide exponent;
  const T *x, *upstream;
  T* out;

  PLO_HOST_DEVICE Wide Value(Wide v) const {
    switch (function) {
      case Function::kAbs:
        return std::fabs(v);
      case Function::kErf:
        return std::erf(v);
      case Function::kExp:
        return std::exp(v);
      case Function::kLog:
        return std::log(v);
      case Function::kPow:
        return exponent == 2 ? v * v : (exponent == -1 ? 1 / v : std::pow(v, exponent));
      case Function::kSigmoid:
        return 1 / (1 + std::exp(-v));
      case Function::kSqrt:
        return std::sqrt(v);
      case Function::kTanh:
        break;
    }
    return std::tanh(v);
  }

  PLO_HOST_DEVICE Wide Slope(Wide v) const {
    switch (function) {
      case Function::kAbs:
        return v > 0 ? 1 : (v < 0 ? -1 : v * 0);
      case Function::kErf:
        return static_cast<Wide>(2 * std::numbers::inv_sqrtpi) * std::exp(-v * v);
      case Function::kExp:
        return std::exp(v);
      case Function::kLog:
        return 1 / v;
      case Function::kPow:
        return exponent == 0 ? 0 : exponent * std::pow(v, exponent - 1);
      case Function::kSigmoid:
        return SigmoidSlope(v);
      case Function::kSqrt:
        return 1 / (2 * std::sqrt(v));
      case Function::kTanh:
        break;
    }
    return 4 * SigmoidSlope(2 * v);
  }

  // y * (1 - y) would cancel in the tails.
  PLO_HOST_DEVICE static Wide SigmoidSlope(Wide v) {
    const Wide small = std::exp(-std::fabs(v));
    return small / ((1 + small) * (1 + small));
  }

  PLO_HOST_DEVICE void operator()(int64_t i) const {
    out[i] = Narrow<T>(upstream == nullptr ? Value(x[i]) : Slope(x[i]) * upstream[i]);
  }
};

template <typename T>
struct Clipper {
  explicit Clipper(Bounds bounds) : low(Narrow<T>(bounds.low)), high(Narrow<T>(bounds.high)) {}

  PLO_HOST_DEVICE T operator()(Widened<T> value) const {
    value = low > value ? low : value;
    return Narrow<T>(high < value ? high : value);
  }

  Widened<T> low, high;
};

template <typename T>
struct ClipBody {
  Clipper<T> clip;
  const T* x;
  T* out;

  PLO_HOST_DEVICE void operator()(int64_t i) const { out[i] = clip(x[i]); }
};

template <typename T>
struct ClipGradBody {
  Clipper<T> clip;
  const T *clipped, *upstream;
  T* out;

  PLO_HOST_DEVICE void operator()(int64_t i) const {
    const Widened<T> value = clipped[i], gradient = upstream[i];
    const bool low = value <= clip.low && std::isfinite(clip.low);
    const bool high = value >= clip.high && std::isfinite(clip.high);
    out[i] = Narrow<T>(low || high ? 0 : gradient);
  }
};

template <typename T, bool kResidual>
struct AddBody {
  Clipper<T> clip;
  const T *bias, *residual;
  T* data;

  PLO_HOST_DEVICE void Finish(int64_t i, Widened<T> sum) const {
    if constexpr (kResidual) sum += residual[i];
    data[i] = clip(sum);
  }
  PLO_HOST_DEVICE void operator()(int64_t i) const { Finish(i, data[i]); }
  PLO_HOST_DEVICE void operator()(int64_t i, int64_t c) const { Finish(i, data[i] + bias[c]); }
};

template <typename T>
struct ScaleBody {
  Clipper<T> clip;
  const T* x;
  const Widened<T>*scale, *bias;
  T* out;

  PLO_HOST_DEVICE void operator()(int64_t i, int64_t c) const {
    out[i] = clip(x[i] * scale[c] + bias[c]);
  }
};

}  // namespace

void Apply(Target target, DType dtype, Function function, double exponent, const void* x,
           const void* upstream, void* out, int64_t count) {
  Floats::Visit(dtype, [&]<typename T>() {
    ForEach(target, count,
            FunctionBody<T>{function, static_cast<Widened<T>>(exponent), static_cast<const T*>(x),
                            static_cast<const T*>(upstream), static_cast<T*>(out)},
            8);
  });
}

void Clip(Target target, DType dtype, Bounds bounds, const void* x, void* out, int64_t count) {
  Floats::Visit(dtype, [&]<typename T>() {
    ForEach(target, count,
            ClipBody<T>{Clipper<T>(bounds), static_cast<const T*>(x), static_cast<T*>(out)});
  });
}

void ClipGrad(Target target, DType dtype, Bounds bounds, const void* clipped, const void* upstream,
              void* out, int64_t count) {
  Floats::Visit(dtype, [&]<typename T>() {
    ForEach(target, count,
            ClipGradBody<T>{Clipper<T>(bounds), static_cast<const T*>(clipped),
                            static_cast<const T*>(upstream), static_cast<T*>(out)});
  });
}

void AddAndClip(Target target, DType dtype, AxisView view, const void* bias, const void* residual,
                Bounds bounds, void* data) {
  if (bias == nullptr && residual == nullptr) {
    Clip(target, dtype, bounds, data, data, view.size());
    return;
  }
  Floats::Visit(dtype, [&]<typename T>() {
    VisitBool(residual != nullptr, [&]<bool kResidual>() {
      const AddBody<T, kResidual> body{Clipper<T>(bounds), static_cast<const T*>(bias),
                                       static_cast<const T*>(residual), static_cast<T*>(data)};
      if (bias != nullptr) {
        ForEachAlong(target, view, body);
      } else if constexpr (kResidual) {
        ForEach(target, view.size(), body);
      }
    });
  });
}

void ScaleAndClip(Target target, DType dtype, AxisView view, const void* x, const void* scale,
                  const void* bias, Bounds bounds, void* out) {
  Floats::Visit(dtype, [&]<typename T>() {
    using Wide = Widened<T>;
    ForEachAlong(
        target, view,
        ScaleBody<T>{Clipper<T>(bounds), static_cast<const T*>(x), static_cast<const Wide*>(scale),
                     static_cast<const Wide*>(bias), static_cast<T*>(out)});
  });
}

}  // namespace plo::detail
