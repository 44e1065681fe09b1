// Which path pools fastest on the CPU.

#include <array>

#include "math/pooling/cpu/paths.h"

namespace plo::detail::cpu {
namespace {

constexpr const char* kNone = nullptr;

// How often the direct kernels read each element.
double Rereads(const PoolingProblem& p) {
  return static_cast<double>(p.taps()) * static_cast<double>(p.output_plane()) /
         static_cast<double>(p.input_plane());
}

const char* Never(const PoolingProblem& /*p*/, Isa /*isa*/) { return kNone; }

const char* ToDisjoint(const PoolingProblem& p, Isa isa) {
  return 2 * p.w.output * p.inner > LanesOf(isa) ? kNone : "a row fills at most half a vector";
}

const char* ToSliding(const PoolingProblem& p, Isa isa) {
  const int64_t lanes = LanesOf(isa);
  // The direct kernel is at its best with several vectors of channels.
  const double least = p.inner >= 4 * lanes ? 28 : (p.inner > 1 && p.inner <= lanes ? 8 : 20);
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
  if (FitsStrips(p) && 2 * p.w.output > LanesOf(isa)) return "the rows fill the vectors of nchw";
  const char* objection = ToNhwcForward(p, isa);
  return objection != nullptr ? objection : ToFewPlanes(p, isa);
}

const char* ToNchwForward(const PoolingProblem& p, Isa /*isa*/) {
  const bool is_wide = p.w.dilation == 1 && p.w.ksize >= 4;
  return p.w.output < 4 && is_wide ? "a row has few windows, and those are wide" : kNone;
}

const char* ToGlobalBackward(const PoolingProblem& p, Isa /*isa*/) {
  return p.outer >= 8 ? kNone : "threads cannot share under 8 planes";
}

const char* ToNchwBackward(const PoolingProblem& p, Isa isa) {
  const int64_t lanes = LanesOf(isa);
  if (4 * p.w.input < 3 * p.w.stride * lanes) return "a row leaves its vectors mostly empty";
  // A short row does not repay the loops over many windows.
  return Rereads(p) <= (p.w.input >= 3 * lanes ? 12 : 4) ? kNone : "the windows overlap much";
}

// Beyond this a maximum's scatter, or an average's two steps, do less work.
const char* ToNhwcBackward(const PoolingProblem& p, Isa isa) {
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
      {"global", PlanGlobalForward, Never},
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
