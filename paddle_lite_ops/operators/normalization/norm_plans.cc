#include "paddle_lite_ops/operators/normalization/norm_plans.h"

#include "paddle_lite_ops/operators/common/kernel_adapter.h"

namespace plo::detail {
namespace {

class NormPlan : public KernelPlan {
 public:
  NormPlan(const KernelRequest& request, NormOp op)
      : p_(op.problem_of(request)),
        slots_(op.slots),
        has_residual_(slots_ == NormOp::kFused && request.HasInput("Residual")) {
    AlignInputs();
    SetWorkspaceSize(p_.WorkspaceSize(request.place().device));
    if (slots_ == NormOp::kBatchNorm) statistics_at_ = Reserve(p_.groups() * sizeof(Statistic));
  }

  void Run(const KernelContext& c) const override {
    NormMoments moments{};
    if (p_.from_running) moments = {c.Input("Mean").data(), c.Input("Variance").data()};
    if (slots_ != NormOp::kPlain) {
      moments.new_running_mean = DataOrNull(c, "MeanOut");
      moments.new_running_variance = DataOrNull(c, "VarianceOut");
      moments.mean = DataOrNull(c, "SavedMean");
    }
    if (slots_ == NormOp::kBatchNorm) moments.inverse_deviation = DataOrNull(c, "SavedVariance");
    if (slots_ == NormOp::kFused) {
      moments.unbiased_variance = DataOrNull(c, "UnbiasedVariance");
      moments.batches = static_cast<int64_t*>(DataOrNull(c, "BatchesOut"));
    }
    void* statistics =
        slots_ == NormOp::kBatchNorm ? At(c, statistics_at_) : c.Output("Statistics").data();
    NormInputs inputs = InputsOf(c, true);
    if (p_.pool.ksize != 0)
      inputs.winners = {DataOrNull(c, "Winners"), static_cast<uint8_t*>(DataOrNull(c, "Taps"))};
    Normalize(TargetOf(c), p_, inputs, moments, static_cast<Statistic*>(statistics),
              c.Output("Y").data(), c.workspace());
  }

 protected:
  NormInputs InputsOf(const KernelContext& c, bool with_terms) const {
    const auto given = [&](const char* slot) {
      return c.HasInput(slot) ? c.Input(slot).data() : nullptr;
    };
    return {c.Input("X").data(), given("Scale"), with_terms ? given("Bias") : nullptr,
            with_terms && has_residual_ ? given("Residual") : nullptr};
  }

  size_t Reserve(size_t bytes) {
    const size_t at = RoundUp(static_cast<int64_t>(workspace_size()), 256);
    SetWorkspaceSize(at + bytes);
    return at;
  }

  static void* At(const KernelContext& c, size_t offset) {
    return static_cast<std::byte*>(c.workspace()) + offset;
  }

  NormProblem p_;
  NormOp::Slots slots_;
  bool has_residual_;
  size_t statistics_at_ = 0;
};

class NormGradPlan : public NormPlan {
 public:
  NormGradPlan(const KernelRequest& request, NormOp op)
      : NormPlan(request, op), activates_(p_.activation.kind != FusedActivation::kNone) {
    if (has_residual_ && !activates_) SkipInput("Residual");
    if (has_residual_ && activates_ && !request.WantsOutput("Residual@GRAD"))
      residual_at_ = Reserve(p_.view.size() * SizeOf(p_.dtype));
  }

  void Run(const KernelContext& c) const override {
    NormGradients gradients{DataOrNull(c, "X@GRAD"), DataOrNull(c, "Scale@GRAD"),
                            DataOrNull(c, "Bias@GRAD")};
    if (has_residual_)
      gradients.residual = residual_at_ ? At(c, *residual_at_) : DataOrNull(c, "Residual@GRAD");
    if (slots_ != NormOp::kPlain) {
      gradients.running_mean = DataOrNull(c, "Mean@GRAD");
      gradients.running_variance = DataOrNull(c, "Variance@GRAD");
    }
    NormInputs inputs = InputsOf(c, activates_);
    if (p_.pool.ksize != 0) {
      const auto read = [&](const char* slot) { return const_cast<void*>(c.Input(slot).data()); };
      inputs.winners = {read("Winners"), static_cast<uint8_t*>(read("Taps"))};
    }
    NormalizeGrad(TargetOf(c), p_, inputs, StatisticsOf(c), c.Input("Y@GRAD").data(), gradients,
                  c.workspace());
  }

 private:
  const Statistic* StatisticsOf(const KernelContext& c) const {
    if (slots_ != NormOp::kBatchNorm)
      return static_cast<const Statistic*>(c.Input("Statistics").data());
    auto* statistics = static_cast<Statistic*>(At(c, statistics_at_));
    if (p_.from_running) {
      RecallStatistics(TargetOf(c), p_, c.Input("SavedMean").data(),
                       c.Input("SavedVariance").data(), statistics);
    } else {
      // The saved ones were rounded, and the inverse may have overflowed.
      Normalize(TargetOf(c), p_, InputsOf(c, false), {}, statistics, nullptr, c.workspace());
    }
    return statistics;
  }

  bool activates_;
  std::optional<size_t> residual_at_;  // If its gradient is needed only on the way.
};

template <typename Plan>
KernelTable Kernels(NormOp op) {
  return OnBothDevices(
      [op](const KernelRequest& request) { return std::make_shared<Plan>(request, op); });
}

}  // namespace

KernelTable NormKernels(NormOp op) { return Kernels<NormPlan>(op); }
KernelTable NormGradKernels(NormOp op) { return Kernels<NormGradPlan>(op); }

}  // namespace plo::detail
