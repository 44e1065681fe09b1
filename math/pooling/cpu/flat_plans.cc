// Plans the kernels that take a tensor as one run.

#include <memory>
#include <vector>

#include "math/pooling/cpu/fast_plans.h"

namespace plo::detail::cpu {
namespace {

constexpr int64_t kBatchCells = 1024, kMostFlatCells = 4096;

std::optional<Decline> CheckSame(const PoolingProblem& p) {
  for (const Axis& axis : {p.d, p.h, p.w}) {
    if (axis.adaptive || axis.stride != 1 || axis.output != axis.input ||
        axis.pad_begin % axis.dilation != 0)
      return Decline("the windows are not at stride 1, each with a tap on its own element");
  }
  return CheckFast(p);
}

std::optional<Decline> CheckSmall(const PoolingProblem& p) {
  if (auto decline = CheckSame(p)) return decline;
  const int64_t padded = (p.h.input + p.h.span()) * (p.w.input + p.w.span());
  if (!p.d.IsAbsent() || p.input_plane() * p.inner > kMostFlatCells ||
      padded * p.inner > 8 * kMostFlatCells)
    return Decline("a sample is not a plane of at most {} elements", kMostFlatCells);
  if ((p.w.ksize != 3 && p.w.ksize != 5) || 2 * p.w.pad_begin + 1 != p.w.span() ||
      p.h.ksize > kMaxWindowRows)
    return Decline("the window is not 3 or 5 wide and centred, of at most {} rows", kMaxWindowRows);
  return std::nullopt;
}

// The job, and the tables that it points to.
class FlatPlan {
 public:
  FlatPlan(const PoolingProblem& p, Isa isa, bool backward) {
    const auto narrow = [](int64_t value) { return static_cast<int>(value); };
    const int64_t padded = p.h.pad_begin / p.h.dilation,
                  above = backward ? p.h.ksize - 1 - padded : padded;
    const int64_t lanes = LanesOf(isa), size = p.input_plane() * p.inner;
    const int64_t rows = Max(above, p.h.ksize - 1 - above) * p.h.dilation;
    const int64_t margin = RoundUp(rows * p.w.input * p.inner, lanes);
    const int64_t pitch = RoundUp(size, lanes) + margin, planes = Max(kBatchCells / pitch, 1);
    const int64_t beyond = p.w.span() * p.inner + lanes;
    for (int64_t i = -beyond; i < size + beyond; ++i) {
      const int64_t position = Min(Max(i, 0), size - 1) / p.inner;
      const int64_t h = position / p.w.input, w = position % p.w.input;
      const auto divisor = static_cast<float>(
          p.divisor_override != 0 ? p.divisor_override
                                  : p.h.Count(h, p.exclusive) * p.w.Count(w, p.exclusive));
      columns_.push_back(narrow(w));
      origins_.push_back(narrow(p.h.Start(h) * p.w.input + p.w.Start(w)));
      divisors_.push_back(backward ? 1 / divisor : divisor);
    }
    job = {.problem = p,
           .backward = backward,
           .above = narrow(above),
           .planes = narrow(planes),
           .pitch = narrow(pitch),
           .margin = narrow(margin),
           .cells = narrow(margin + planes * pitch + lanes),
           .columns = &columns_[beyond],
           .origins = &origins_[beyond],
           .divisors = &divisors_[beyond]};
  }
  FlatPlan(const FlatPlan&) = delete;
  FlatPlan& operator=(const FlatPlan&) = delete;

  int64_t scratch() const { return 2 * int64_t{job.cells} * 4; }

  // Whole planes, in parts that do not take long to search for a NaN.
  Tiling Tiles() const {
    const PoolingProblem& p = job.problem;
    Tiling tiling = WholeOf(p, &Axis::output);
    const int64_t parts = Max(Min(p.input_size() >> 15, 32), 1);
    tiling.outer.piece = CeilDiv(p.outer, RoundUp(parts, ThreadsOf(p)));
    return tiling;
  }

  FlatJob job{};

 private:
  std::vector<int32_t> columns_, origins_;
  std::vector<float> divisors_;
};

PlanOr<BackwardPlan> PlanMaximaBackward(const PoolingProblem& p, Isa isa) {
  if (auto decline = CheckSame(p)) return *decline;
  if (p.offset_bytes != 1) return Decline("the window has over 255 taps");
  std::vector<int64_t> distances;
  for (int64_t tap = 0; tap < p.taps(); ++tap) {
    const auto shift = [](const Axis& axis, int64_t k) {
      return k % axis.ksize * axis.dilation - axis.pad_begin;
    };
    const int64_t row =
        shift(p.d, tap / p.w.ksize / p.h.ksize) * p.h.input + shift(p.h, tap / p.w.ksize);
    distances.push_back((row * p.w.input + shift(p.w, tap)) * p.inner);
  }
  const Tiling tiling{
      .outer = {p.input_size(), RoundUp(CeilDiv(p.input_size(), ThreadsOf(p)), 64)}};
  return PlanTiles<PoolingBackwardArgs>(
      p, tiling, ThreadsOf(p), 0,
      [p, distances, kernel = KernelsFor<PoolingKernels>(isa).gather_flat](
          const auto& args, const Tile& tile, void*) {
        kernel(p, distances.data(), args, tile.outer);
      });
}

}  // namespace

PlanOr<ForwardPlan> PlanFlatForward(const PoolingProblem& p, Isa isa) {
  if (auto decline = CheckSmall(p)) return *decline;
  const auto plan = std::make_shared<const FlatPlan>(p, isa, false);
  return PlanOrRedo(p, isa, plan->Tiles(), plan->scratch(),
                    [plan, kernel = KernelsFor<PoolingKernels>(isa).flat](
                        const auto& args, const Tile& tile, void* memory) {
                      return kernel(plan->job, args.x, args, tile.outer, memory);
                    });
}

PlanOr<BackwardPlan> PlanFlatBackward(const PoolingProblem& p, Isa isa) {
  if (p.type == PoolingType::kMax) return PlanMaximaBackward(p, isa);
  if (auto decline = CheckSmall(p)) return *decline;
  const auto plan = std::make_shared<const FlatPlan>(p, isa, true);
  return PlanTiles<PoolingBackwardArgs>(p, plan->Tiles(), ThreadsOf(p), plan->scratch(),
                                        [plan, kernel = KernelsFor<PoolingKernels>(isa).flat](
                                            const auto& args, const Tile& tile, void* memory) {
                                          kernel(plan->job, args.out_grad, {.out = args.x_grad},
                                                 tile.outer, memory);
                                        });
}

}  // namespace plo::detail::cpu
