#include "math/lrn.h"

#include <cmath>

#include "math/portable/loops.h"

namespace plo::detail {
namespace {

template <typename T>
struct LrnBody {
  using Wide = Widened<T>;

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

  PLO_HOST_DEVICE void operator()(int64_t i, int64_t c) const {
    Wide result = (upstream == nullptr ? x[i] : upstream[i]) * Factor(Base(i, c));
    for (int64_t j = -Min(after, c); upstream != nullptr && j <= Min(before, length - 1 - c); ++j) {
      const int64_t other = i + j * step;
      const Wide base = Base(other, c + j);
      result -= 2 * alpha * beta * x[i] * upstream[other] * x[other] * Factor(base) / base;
    }
    out[i] = Narrow<T>(result);
  }
};

}  // namespace

void Lrn(Target target, const LrnProblem& p, const void* x, const void* upstream, void* out) {
  Floats::Visit(p.dtype, [&]<typename T>() {
    using Wide = Widened<T>;
    ForEachAlong(
        target, p.view,
        LrnBody<T>{p.view.length, p.view.inner, p.before, p.after, static_cast<Wide>(p.k),
                   static_cast<Wide>(p.alpha), static_cast<Wide>(p.beta), static_cast<const T*>(x),
                   static_cast<const T*>(upstream), static_cast<T*>(out)});
  });
}

}  // namespace plo::detail
