#include "math/normalization/lrn.h"

#include <cmath>

#include "math/loops/on_target.h"

namespace plo::detail {
namespace {

template <typename T>
struct LrnBody {
  using IsScalar = void;

  using Wide = Compute<T>;

  int64_t length, step, before, after;
  Wide k, alpha, beta;
  const T *x, *upstream;
  T* out;

  PLO_HOST_DEVICE Wide Base(int64_t i, int64_t c) const {
    Wide sum = 0;
    for (int64_t j = -Min(before, c); j <= Min(after, length - 1 - c); ++j) {
      const Wide value = x[i + j * step];
      sum += value * value;
    }
    return k + alpha * sum;
  }

  // Nearly every network has a beta of 3/4, and roots are far cheaper than pow.
  PLO_HOST_DEVICE Wide Factor(Wide base) const {
    const Wide root = std::sqrt(base);
    return 4 * beta == 3 ? 1 / (root * std::sqrt(root)) : std::pow(base, -beta);
  }

  // Beyond this, a power of the base or a product of two inputs may leave the range.
  PLO_HOST_DEVICE static bool IsExtreme(Wide base) {
    return !(std::fabs(base) <= 0x1p40F && std::fabs(base) >= 0x1p-40F);
  }

  // A base as size^2 * rest, where neither overflows.
  struct Split {
    double size, rest;
  };

  PLO_HOST_DEVICE Split SplitBase(int64_t i, int64_t c) const {
    const int64_t first = -Min(before, c), last = Min(after, length - 1 - c);
    double size = sqrt(fabs(double{k})), sum = 0;
    for (int64_t j = first; j <= last; ++j) size = fmax(size, fabs(double{x[i + j * step]}));
    if (size == 0 || std::isinf(size)) size = 1;
    for (int64_t j = first; j <= last; ++j) {
      const double share = x[i + j * step] / size;
      sum += share * share;
    }
    return {size, k / size / size + alpha * sum};
  }

  // value * base^-beta
  PLO_HOST_DEVICE double Damp(double value, Split base) const {
    const double half = pow(base.size, -double{beta});
    return value * half * pow(base.rest, -double{beta}) * half;
  }

  [[gnu::noinline]] PLO_HOST_DEVICE Wide AtExtremes(int64_t i, int64_t c) const {
    if (upstream == nullptr) return static_cast<Wide>(Damp(x[i], SplitBase(i, c)));
    double result = Damp(upstream[i], SplitBase(i, c));
    for (int64_t j = -Min(after, c); j <= Min(before, length - 1 - c); ++j) {
      const int64_t other = i + j * step;
      const Split base = SplitBase(other, c + j);
      const double shares = x[i] / base.size * (x[other] / base.size) / base.rest;
      result -= Damp(2.0 * alpha * beta * shares * upstream[other], base);
    }
    return static_cast<Wide>(result);
  }

  PLO_HOST_DEVICE void operator()(int64_t i, int64_t c) const {
    const Wide own = Base(i, c);
    bool extreme = IsExtreme(own);
    Wide result = (upstream == nullptr ? x[i] : upstream[i]) * Factor(own);
    for (int64_t j = -Min(after, c); upstream != nullptr && j <= Min(before, length - 1 - c); ++j) {
      const int64_t other = i + j * step;
      const Wide base = Base(other, c + j);
      extreme |= IsExtreme(base);
      result -= 2 * alpha * beta * x[i] * upstream[other] * x[other] * Factor(base) / base;
    }
    out[i] = Narrow<T>(extreme ? AtExtremes(i, c) : result);
  }
};

}  // namespace

void Lrn(Target target, const LrnProblem& p, const void* x, const void* upstream, void* out) {
  Floats::Visit(p.dtype, [&]<typename T>() {
    using Wide = Compute<T>;
    ForEachAlong(
        target, p.view,
        LrnBody<T>{p.view.length, p.view.inner, p.before, p.after, static_cast<Wide>(p.k),
                   static_cast<Wide>(p.alpha), static_cast<Wide>(p.beta), static_cast<const T*>(x),
                   static_cast<const T*>(upstream), static_cast<T*>(out)});
  });
}

}  // namespace plo::detail
