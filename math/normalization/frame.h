#pragma once

// The factors of normalization's passes, and where they lie in its workspace.

#include <cmath>
#include <limits>

#include "math/normalization/norm.h"
#include "math/normalization/passes.h"

namespace plo::detail {

// A group's mean is center + rest / zoom, and its standard deviation is deviation / zoom. The zoom
// is a power of two that keeps those two from being subnormal.
struct Spread {
  double center, rest, deviation, zoom = 1;
};

// The deviation includes epsilon.
template <typename Real>
PLO_HOST_DEVICE Statistic StatisticOf(const Spread& s, bool from_running) {
  // The center of a constant group may be far larger than any deviation, and must not overflow.
  // Nor must an x that is far from a running mean.
  constexpr double kMostOrigin = sizeof(Real) == 4 ? 0x1p120 : 0x1p1016;
  const double most = from_running ? 0.5 : kMostOrigin / fmax(fabs(s.center), 1.0);
  const double least = std::numeric_limits<Real>::min();
  const double wanted = fmax(fmin(2 / s.deviation * s.zoom, most), least);
  const auto unit = BitCast<double>(BitCast<uint64_t>(wanted) >> 52 << 52);
  const double zoomed = unit / s.zoom;
  return {unit, s.center * unit, s.rest * zoomed,
          s.deviation == 0 && !from_running ? 0 : 1 / (s.deviation * zoomed)};
}

// The workspace, for sweeps that sum in that many pieces. A group's pieces are adjacent.
template <typename Real>
struct NormTables {
  NormTables(const NormProblem& problem, const Frames& source, int64_t piece_count, void* workspace)
      : p(problem),
        pieces(piece_count),
        frames(source),
        factors(static_cast<Real*>(workspace)),
        sums(factors + kNormFactors * p.view.slots()) {}

  PLO_HOST_DEVICE Real& Factor(int k, int64_t slot) const {
    return factors[k * p.view.slots() + slot];
  }
  // `piece` counts through all slots.
  PLO_HOST_DEVICE std::array<double, 2> Sums(int64_t piece) const {
#ifdef __CUDA_ARCH__
    const auto* all = static_cast<const Real*>(sums);
#else
    const auto* all = static_cast<const double*>(sums);
#endif
    return {all[piece], all[p.view.slots() * pieces + piece]};
  }

  PLO_HOST_DEVICE double ScaleOf(int64_t slot) const {
    return frames.ScaleOf<Real>(frames.Find(slot).channel);
  }

  PLO_HOST_DEVICE void SetFactors(int64_t slot, const Statistic& frame) const {
    const std::array<Real, 4> own = frames.Of<Real>(frames.Find(slot).channel, frame);
    for (int k = 0; k < 4; ++k) Factor(k, slot) = own[k];
  }

  PLO_HOST_DEVICE static void Set(void* tensor, int64_t index, double value) {
    if (tensor != nullptr) static_cast<Real*>(tensor)[index] = static_cast<Real>(value);
  }

  NormProblem p;
  int64_t pieces;
  Frames frames;
  Real* factors;
  void* sums;
};

// Those of the summing pass with that many inputs; 1 on the CPU, and for an empty view, whose
// sums are never written.
int64_t PiecesOf(Device device, const NormProblem& problem, int inputs);

inline NormChain ChainOf(const NormProblem& p, const NormInputs& inputs) {
  return {p.activation, inputs.residual != nullptr, p.by_position ? inputs.scale : nullptr,
          p.by_position ? inputs.bias : nullptr};
}

template <typename Pass>
void Sweep([[maybe_unused]] Target target, const SweepArgs& args, const Pass& pass) {
  if (args.view.size() == 0) return;
#if PLO_WITH_CUDA
  if (target.device == Device::kCUDA) return cuda::Sweep(args, pass, target.stream);
#endif
  cpu::Sweep(args, pass);
}

}  // namespace plo::detail
