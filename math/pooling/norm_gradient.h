#pragma once

// Lp pooling's gradient, one element at a time: upstream * sign(x) * (|x| / norm)^(p - 1), summed
// over the windows. Where a stored norm will not do, a first pass measures it again into the
// workspace, in float64.

#include <cfloat>
#include <cstddef>

#include "math/pooling/definition.h"

namespace plo::detail::reference {

// Below this a T has fewer digits than usual.
template <typename T>
inline constexpr Compute<T> kLeastNormal =
    std::is_same_v<T, Float16> ? 0x1p-14F : std::numeric_limits<Compute<T>>::min();

// The bytes at the workspace's start that hold the measured norms.
inline size_t NormBytes(const PoolingProblem& p) {
  return p.type == PoolingType::kLp && p.norm_type != 1 ? (p.output_size() + 1) * sizeof(double)
                                                        : 0;
}

// One window's norm, for any p but 1.
template <typename T>
class WindowNorm {
 public:
  PLO_HOST_DEVICE WindowNorm(const PoolingProblem& p, const PoolingBackwardArgs& args,
                             int64_t window)
      : stored_(static_cast<const T*>(args.out)[window]),
        scale_(stored_ > DBL_MAX ? 0x1p-128
                                 : (stored_ > 0 && stored_ < kLeastNormal<T> ? 0x1p128 : 1)),
        // Any other power would multiply the stored norm's rounding error.
        is_measured_(scale_ != 1 || p.norm_type != 2),
        measured_(
            reinterpret_cast<double*>((reinterpret_cast<uintptr_t>(args.workspace) + 7) / 8 * 8) +
            window) {}

  PLO_HOST_DEVICE bool is_measured() const { return is_measured_; }
  // A power of two that brings the norm within float64's range, and the norm times that.
  PLO_HOST_DEVICE double scale() const { return scale_; }
  PLO_HOST_DEVICE double scaled() const { return is_measured_ ? *measured_ : stored_; }
  PLO_HOST_DEVICE void set_scaled(double norm) const { *measured_ = norm; }

 private:
  double stored_, scale_;
  bool is_measured_;
  double* measured_;
};

// The first pass, for one window. A whole team calls it together.
template <typename T, typename Team = SingleThread>
PLO_HOST_DEVICE void MeasureNorm(const PoolingProblem& p, const PoolingBackwardArgs& args,
                                 int64_t window, Team team = {}) {
  const WindowNorm<T> norm(p, args, window);
  if (!norm.is_measured()) return;
  const double scaled = NormOf<T>(p, args.x, window, team, norm.scale());
  if (team.rank() == 0) norm.set_scaled(scaled);
}

// The gradient of input element `index`. With kSquares, p is known to be 2.
template <typename T, bool kSquares = false>
PLO_HOST_DEVICE double NormGradientAt(const PoolingProblem& p, const PoolingBackwardArgs& args,
                                      int64_t index) {
  const double x = static_cast<const T*>(args.x)[index];
  if (x == 0) return 0;
  const auto slope = [&](int64_t window) {
    if (!kSquares && p.norm_type == 1) return 1.0;
    const WindowNorm<T> norm(p, args, window);
    const double share = fabs(x) * norm.scale() / norm.scaled();
    if (kSquares || p.norm_type == 2) return share;
    if (share >= DBL_MIN) return pow(share, p.norm_type - 1);
    // The share underflowed, but its power may be in range.
    return exp2((p.norm_type - 1) * (log2(fabs(x)) + log2(norm.scale()) - log2(norm.scaled())));
  };
  CompensatedSum sum;
  ForEachWindow(p, Coordinates(index, p.d.input, p.h.input, p.w.input, p.inner),
                [&](int64_t window, const Coordinates&, uint64_t) {
                  const double gradient = static_cast<const T*>(args.out_grad)[window];
                  sum += gradient * copysign(slope(window), x);
                });
  return sum.total();
}

}  // namespace plo::detail::reference
