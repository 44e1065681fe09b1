// Which path pools fastest on the CPU.

#include <array>
#include <numeric>

#include "math/pooling/cpu/fast_plans.h"

namespace plo::detail::cpu {
namespace {

constexpr const char* kNone = nullptr;
constexpr const char* kScatters = "scattering the maxima is less work";

// How often the direct kernels read each element.
double Rereads(const PoolingProblem& p) {
  return static_cast<double>(p.taps()) * static_cast<double>(p.output_plane()) /
         static_cast<double>(p.input_plane());
}

const char* Never(const PoolingProblem& /*p*/, Isa /*isa*/) { return kNone; }

const char* ToGlobalForward(const PoolingProblem& p, Isa isa) {
  if (p.inner == 1) return kNone;
  if (p.w.input < 64 * LanesOf(isa)) return "an image has few pixels";
  // Finding a winner's place takes a scalar search of some periods, each of whole pixels and
  // vectors.
  if (p.wants_index() && p.w.input * p.inner < 128 * std::lcm(p.inner, 4 * LanesOf(isa)))
    return "an image is little more than what is searched for a winner";
  if (p.inner < 2 * LanesOf(isa)) return kNone;
  return CheckPixelsForward(p) ? kNone : "a pixel fills the vectors";
}

const char* ToDisjoint(const PoolingProblem& p, Isa isa) {
  return 2 * p.w.output * p.inner > LanesOf(isa) ? kNone : "a row fills at most half a vector";
}

const char* ToFlatForward(const PoolingProblem& p, Isa isa) {
  if (p.inner > 8 * LanesOf(isa)) return "a pixel fills nhwc's vectors";
  const bool is_long = p.h.IsAbsent() && p.w.input * p.inner >= 16 * LanesOf(isa);
  return is_long && !p.wants_index() ? "a long row needs no masks" : kNone;
}

const char* ToLinesForward(const PoolingProblem& p, Isa isa) {
  const int64_t lanes = LanesOf(isa), rows = p.d.ksize * p.h.ksize;
  if (p.dtype == DType::kFloat64) return p.inner < 64 || p.taps() > 4 ? kNone : "a pixel is wide";
  const bool slides = p.d.IsAbsent() && p.h.stride == 1 && p.w.stride == 1;
  const int64_t tallest = p.wants_index() ? (p.inner > 1 ? 13 : 9) : 24;
  if (slides && p.type == PoolingType::kMax && p.h.ksize > tallest)
    return "van_herk compares less often";
  if (p.inner > 1) {
    const bool is_long_sum = p.type == PoolingType::kAvg && p.w.ksize > 8;
    const bool slides_well = is_long_sum || p.inner < (rows > 2 ? 64 : 32);
    const bool shares_columns =
        p.w.stride < p.w.ksize && (rows > 4 || (p.w.stride == 1 && slides_well));
    const bool is_narrow = p.inner < lanes || (p.inner == lanes && p.w.stride < 4);
    return is_narrow || shares_columns ? kNone : "nhwc reads each tap about once";
  }
  if (rows > 6) return rows > 20 || p.w.input >= Min(2 * lanes, 16) ? kNone : "a row is short";
  if (p.w.input < 8 * lanes || p.w.stride > 3) return "a row is short, or its windows far apart";
  const bool suits_nchw = p.w.stride <= 2 && p.w.ksize <= 4 &&
                          (p.w.stride == 2 || p.wants_index() || p.w.input < 16 * lanes);
  return suits_nchw ? "nchw keeps so small a window in registers" : kNone;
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
  const int64_t columns =
      p.d.IsAbsent() ? Max(LanesOf(isa) / 2, Min(LanesOf(isa), 6)) : 3 * LanesOf(isa) / 2 - 1;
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

const char* ToFlatBackward(const PoolingProblem& p, Isa isa) {
  if (p.type == PoolingType::kAvg) return ToFlatForward(p, isa);
  return p.taps() <= (p.inner < 4 * LanesOf(isa) ? 64 : 9) ? kNone : "the window has many taps";
}

const char* ToLinesBackward(const PoolingProblem& p, Isa isa) {
  if (p.dtype == DType::kFloat64 || p.w.ksize >= 5) return kNone;
  if (p.inner > 1) return p.inner <= 64 ? kNone : "the window is small and a pixel wide";
  if (p.d.ksize > 1 && p.w.input >= 16) return kNone;
  return p.w.input >= 8 * LanesOf(isa) ? kNone : "the window is small and a row short";
}

const char* ToNchwBackward(const PoolingProblem& p, Isa isa) {
  const int64_t lanes = LanesOf(isa);
  if (4 * p.w.input < 3 * p.w.stride * lanes) return "a row leaves its vectors mostly empty";
  if (p.type == PoolingType::kMax && 7 * p.output_plane() < p.input_plane()) return kScatters;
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
  if (p.type == PoolingType::kMax && p.inner > 1 && (is_sparse || is_narrow)) return kScatters;
  const double most = p.type == PoolingType::kMax ? 2.0 * static_cast<double>(LanesOf(isa)) : 12;
  return Rereads(p) <= most ? kNone : "the windows overlap much";
}

const char* ToTransposedBackward(const PoolingProblem& p, Isa isa) {
  // Scattering costs by the output, and transposing by the input.
  if (p.type == PoolingType::kMax && (2 * p.output_plane() < p.input_plane() || Rereads(p) > 12))
    return kScatters;
  // An average's two steps are slow on short rows.
  const bool has_short_rows = p.w.input < 24 && Rereads(p) <= 40;
  const char* objection = has_short_rows ? kNone : ToNhwcBackward(p, isa);
  return objection != nullptr ? objection : ToFewPlanes(p, isa);
}

}  // namespace

std::span<const Path<ForwardPlan>> PathsOf(const ForwardPlan* /*pass*/) {
  static constexpr std::array<Path<ForwardPlan>, 9> kPaths = {{
      {"global", PlanGlobalForward, ToGlobalForward},
      {"disjoint", PlanDisjointForward, ToDisjoint},
      {"flat", PlanFlatForward, ToFlatForward},
      {"lines", PlanLinesForward, ToLinesForward},
      {"van_herk", PlanSlidingForward, ToSliding},
      {"nhwc", PlanNhwcForward, ToNhwcForward},
      {"transposed", PlanTransposedForward, ToTransposedForward},
      {"nchw", PlanNchwForward, ToNchwForward},
      {"general", PlanGeneralForward, Never},
  }};
  return kPaths;
}

std::span<const Path<BackwardPlan>> PathsOf(const BackwardPlan* /*pass*/) {
  static constexpr std::array<Path<BackwardPlan>, 8> kPaths = {{
      {"global", PlanGlobalBackward, ToGlobalBackward},
      {"disjoint", PlanDisjointBackward, ToDisjoint},
      {"flat", PlanFlatBackward, ToFlatBackward},
      {"lines", PlanLinesBackward, ToLinesBackward},
      {"nchw", PlanNchwBackward, ToNchwBackward},
      {"nhwc", PlanNhwcBackward, ToNhwcBackward},
      {"transposed", PlanTransposedBackward, ToTransposedBackward},
      {"general", PlanGeneralBackward, Never},
  }};
  return kPaths;
}

}  // namespace plo::detail::cpu
