// Which path pools fastest on the CPU.

#include <array>

#include "math/pooling/cpu/fast_plans.h"

namespace plo::detail::cpu {
namespace {

constexpr const char* kNone = nullptr;

// How often the direct kernels read each element.
double Rereads(const PoolingProblem& p) {
  return static_cast<double>(p.taps()) * static_cast<double>(p.output_plane()) /
         static_cast<double>(p.input_plane());
}

const char* Never(const PoolingProblem& /*p*/, Isa /*isa*/) { return kNone; }

const char* ToGlobalForward(const PoolingProblem& p, Isa isa) {
  if (p.inner == 1) return kNone;
  if (p.w.input < 64 * LanesOf(isa)) return "an image has few pixels";
  return p.inner < 2 * LanesOf(isa) || CheckPixelsForward(p) ? kNone
                                                             : "a pixel fills nhwc's vectors";
}

const char* ToDisjoint(const PoolingProblem& p, Isa isa) {
  return 2 * p.w.output * p.inner > LanesOf(isa) ? kNone : "a row fills at most half a vector";
}

const char* ToSliding(const PoolingProblem& p, Isa isa) {
  const int64_t lanes = LanesOf(isa);
  // The direct kernel is at its best with several vectors of channels.
  double least = p.inner >= 4 * lanes ? 28 : (p.inner > 1 && p.inner <= lanes ? 8 : 20);
  // It also widens a 16-bit element anew for each window.
  if (p.inner > 1 && SizeOf(p.dtype) == 2) least = p.inner >= 4 * lanes ? 20 : 8;
  if (Rereads(p) < least) return "the windows overlap too little to repay its passes";
  return p.w.output * p.inner >= 32 ? kNone : "a row has under 32 results";
}

const char* ToNhwcForward(const PoolingProblem& p, Isa /*isa*/) {
  return Rereads(p) <= 40 ? kNone : "it would read each element over 40 times";
}

const char* ToFewPlanes(const PoolingProblem& p, Isa isa) {
  return 2 * p.outer >= LanesOf(isa) ? kNone : "the planes fill under half a vector";
}

const char* ToTransposedForward(const PoolingProblem& p, Isa isa) {
  // In a volume, nchw reduces a row again for each window that it is in.
  const int64_t columns = p.d.IsAbsent() ? LanesOf(isa) / 2 : 3 * LanesOf(isa) / 2 - 1;
  if (FitsStrips(p) && p.w.output > columns) return "the rows fill the vectors of nchw";
  const char* objection = ToNhwcForward(p, isa);
  return objection != nullptr ? objection : ToFewPlanes(p, isa);
}

const char* ToNchwForward(const PoolingProblem& p, Isa /*isa*/) {
  const bool is_wide = p.w.dilation == 1 && p.w.ksize >= 4;
  return p.w.output < 4 && is_wide ? "a row has few windows, and those are wide" : kNone;
}

const char* ToGlobalBackward(const PoolingProblem& p, Isa /*isa*/) {
  return p.outer >= 8 || p.inner > 1 ? kNone : "threads cannot share under 8 planes";
}

const char* ToNchwBackward(const PoolingProblem& p, Isa isa) {
  const int64_t lanes = LanesOf(isa);
  if (4 * p.w.input < 3 * p.w.stride * lanes) return "a row leaves its vectors mostly empty";
  const bool has_planes = p.outer >= lanes && p.w.input < 3 * lanes;
  if (p.type == PoolingType::kAvg && p.w.stride > 1 && has_planes && Rereads(p) > 1)
    return "short rows at a stride are quicker as pixels";
  // A short row does not repay the loops over many windows.
  return Rereads(p) <= (p.w.input >= 3 * lanes ? 12 : 4) ? kNone : "the windows overlap much";
}

// Beyond this a maximum's scatter, or an average's two steps, do less work.
const char* ToNhwcBackward(const PoolingProblem& p, Isa isa) {
  const bool is_sparse = 32 * p.output_plane() < p.input_plane();
  const bool is_narrow = 2 * p.inner <= LanesOf(isa) && 2 * p.output_plane() < p.input_plane();
  if (p.type == PoolingType::kMax && p.inner > 1 && (is_sparse || is_narrow))
    return "scattering the maxima is less work";
  const double most = p.type == PoolingType::kMax ? 2.0 * static_cast<double>(LanesOf(isa)) : 12;
  return Rereads(p) <= most ? kNone : "the windows overlap much";
}

const char* ToTransposedBackward(const PoolingProblem& p, Isa isa) {
  // Scattering costs by the output, and transposing by the input.
  if (p.type == PoolingType::kMax && (2 * p.output_plane() < p.input_plane() || Rereads(p) > 12))
    return "scattering the maxima is less work";
  const char* objection = ToNhwcBackward(p, isa);
  return objection != nullptr ? objection : ToFewPlanes(p, isa);
}

}  // namespace

std::span<const Path<ForwardPlan>> PathsOf(const ForwardPlan* /*pass*/) {
  static constexpr std::array<Path<ForwardPlan>, 7> kPaths = {{
      {"global", PlanGlobalForward, ToGlobalForward},
      {"disjoint", PlanDisjointForward, ToDisjoint},
      {"van_herk", PlanSlidingForward, ToSliding},
      {"nhwc", PlanNhwcForward, ToNhwcForward},
      {"transposed", PlanTransposedForward, ToTransposedForward},
      {"nchw", PlanNchwForward, ToNchwForward},
      {"general", PlanGeneralForward, Never},
  }};
  return kPaths;
}

std::span<const Path<BackwardPlan>> PathsOf(const BackwardPlan* /*pass*/) {
  static constexpr std::array<Path<BackwardPlan>, 6> kPaths = {{
      {"global", PlanGlobalBackward, ToGlobalBackward},
      {"disjoint", PlanDisjointBackward, ToDisjoint},
      {"nchw", PlanNchwBackward, ToNchwBackward},
      {"nhwc", PlanNhwcBackward, ToNhwcBackward},
      {"transposed", PlanTransposedBackward, ToTransposedBackward},
      {"general", PlanGeneralBackward, Never},
  }};
  return kPaths;
}

}  // namespace plo::detail::cpu
