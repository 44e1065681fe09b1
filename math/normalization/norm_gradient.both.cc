// Normalization's backward pass. It computes the activation's input again, from x.

#include "math/normalization/cpu/rows.h"
#include "math/normalization/finish_lines.h"
#include "math/normalization/frame.h"
#include "math/normalization/pooled.h"

namespace plo::detail {
namespace {

template <typename Real>
struct Backward {
  PLO_HOST_DEVICE Statistic FrameOf(int64_t slot) const {
    return t.frames.statistics[t.frames.Find(slot).group];
  }

  NormTables<Real> t;
  NormGradients gradients;
};

template <typename Real>
struct RecallFactors {
  using IsScalar = void;

  PLO_HOST_DEVICE void operator()(int64_t slot) const { b.t.SetFactors(slot, b.FrameOf(slot)); }

  Backward<Real> b;
};

using Pair = std::array<double, 2>;

// What each element's gradient owes to the group's mean and deviation, beside the other factors. A
// line holds the group's pieces.
template <typename Real>
struct FindSlopes {
  PLO_HOST_DEVICE void operator()(const Line& line) const {
    const int64_t first = line.number() * b.t.p.group_slots;
    const Pair sums = line.Sums([&](int64_t c) {
      const Pair own = b.t.Sums(line.At(c));
      const double scale = b.t.ScaleOf(first + Quotient(c, b.t.pieces));
      return Pair{own[0] * scale, own[1] * scale};
    });
    Finish(line, b.FrameOf(first), sums);
  }

  PLO_HOST_DEVICE void Finish(const Line& line, const Statistic& frame, Pair scaled) const {
    const NormProblem& p = b.t.p;
    const auto count = static_cast<double>(p.group_size());
    const double mean = scaled[0] / count, inverse = frame.inverse;
    const double slope = (scaled[1] / count - frame.rest * mean) * inverse * inverse * inverse;
    line.ForEach([&](int64_t c) {
      if (c >= p.group_slots) return;
      const int64_t slot = line.number() * p.group_slots + c;
      b.t.SetFactors(slot, frame);
      b.t.Factor(kOffset, slot) = static_cast<Real>(mean * inverse - frame.rest * slope);
      b.t.Factor(kSlope, slot) = static_cast<Real>(slope);
    });
  }

  Backward<Real> b;
};

// A line holds a channel's pieces, in every image.
template <typename Real>
struct SumForChannel {
  PLO_HOST_DEVICE void operator()(const Line& line) const {
    Finish(line, line.Sums([&](int64_t c) {
      const int64_t image = Quotient(c, b.t.pieces), slot = image * b.t.p.channels + line.number();
      return Normalized(b.t.Sums((slot - image) * b.t.pieces + c), b.FrameOf(slot));
    }));
  }

  // The gradients of the bias and the scale.
  PLO_HOST_DEVICE static Pair Normalized(Pair sums, const Statistic& frame) {
    return {sums[0], (sums[1] - frame.rest * sums[0]) * frame.inverse};
  }

  PLO_HOST_DEVICE void Finish(const Line& line, Pair gradients) const {
    if (!line.leads()) return;
    const int64_t channel = line.number();
    const double for_bias = gradients[0], for_scale = gradients[1];
    b.t.Set(b.gradients.bias, channel, for_bias);
    b.t.Set(b.gradients.scale, channel, for_scale);
    const double inverse =
        b.t.p.from_running ? b.FrameOf(channel).inverse * b.FrameOf(channel).unit : 0;
    const double gain = b.t.p.from_running ? b.t.ScaleOf(channel) * inverse : 0;
    b.t.Set(b.gradients.running_mean, channel, gain == 0 ? 0 : -for_bias * gain);
    b.t.Set(b.gradients.running_variance, channel, gain == 0 ? 0 : -for_scale * gain * inverse / 2);
  }

  Backward<Real> b;
};

// Both from one sum, where a channel is a group. A small tensor's time is mostly in these steps.
template <typename Real>
struct FinishChannel {
  PLO_HOST_DEVICE void operator()(const Line& line) const {
    const Statistic frame = b.FrameOf(line.number());
    const double scale = b.t.ScaleOf(line.number());
    const Pair sums = line.Sums([&](int64_t c) { return b.t.Sums(line.At(c)); });
    SumForChannel<Real>{b}.Finish(line, SumForChannel<Real>::Normalized(sums, frame));
    FindSlopes<Real>{b}.Finish(line, frame, {sums[0] * scale, sums[1] * scale});
  }

  Backward<Real> b;
};

// As SumForChannel, where the scale goes by position, so that the rows add up.
template <typename T>
struct SumForPosition {
  static constexpr int kSums = 2;
  using Real = Compute<T>;

  PLO_HOST_DEVICE std::array<Real, 2> Terms(int64_t i, int64_t position) const {
    const int64_t row = Quotient(i - position, b.t.p.view.inner);
    const Real framed = x[i] * b.t.Factor(kUnit, row) - b.t.Factor(kOrigin, row), g = y_grad[i];
    return {{g, g * (framed * b.t.Factor(kGain, row) + b.t.Factor(kShift, row))}};
  }

  PLO_HOST_DEVICE void Finish(int64_t position, std::array<double, 2> sums) const {
    b.t.Set(b.gradients.bias, position, sums[0]);
    b.t.Set(b.gradients.scale, position, sums[1]);
  }

  Backward<Real> b;
  const T *x, *y_grad;
};

template <typename Real>
void Differentiate(Target target, const Backward<Real>& b, NormInputs inputs, const void* y_grad) {
  const NormProblem& p = b.t.p;
  const NormGradients& wanted = b.gradients;
  const bool has_elements = p.view.size() != 0;
  const bool for_channels =
      !p.by_position && (wanted.scale != nullptr || wanted.bias != nullptr ||
                         wanted.running_mean != nullptr || wanted.running_variance != nullptr);
  const bool has_slopes = wanted.x != nullptr && !p.from_running;
  if (p.activation.kind == FusedActivation::kNone) inputs.residual = nullptr;
  NormChain chain = ChainOf(p, inputs);

  if (target.device == Device::kCPU || !has_slopes || !has_elements)
    ForEach(target, p.view.slots(), RecallFactors<Real>{b}, 64);
  const bool pools = p.pool.ksize != 0;
  // The CPU reads the activation's gradient back sooner than it computes an exponential again.
  const bool is_dear = chain.activation.kind == FusedActivation::kSilu ||
                       chain.activation.kind == FusedActivation::kGelu;
  const bool stores =
      target.device == Device::kCPU && is_dear && has_slopes && !pools && SizeOf(p.dtype) > 2;
  void* const stored = stores && wanted.residual == nullptr ? wanted.x : wanted.residual;
  SweepArgs args{
      p.result_view(), p.dtype,     {pools ? inputs.winners.x : inputs.x, inputs.residual},
      stored,          b.t.factors, b.t.sums};
  args.inputs[kNormUpstream] = y_grad;
  if (for_channels || has_slopes || wanted.residual != nullptr)
    Sweep(target, args, GradientSumsPass{chain, b.t.frames});
  const bool together = for_channels && has_slopes && has_elements &&
                        p.view.slots() == p.channels && p.group_slots == 1;
  if (together) {
    FinishLines(target, p.channels, b.t.pieces, FinishChannel<Real>{b});
  } else if (for_channels) {
    const int64_t images = has_elements ? p.view.slots() / p.channels : 0;
    FinishLines(target, p.channels, images * b.t.pieces, SumForChannel<Real>{b});
  }
  if (wanted.x == nullptr || !has_elements) return;
  if (has_slopes && !together)
    FinishLines(target, p.groups(), p.group_slots * b.t.pieces, FindSlopes<Real>{b});
  if (pools)
    return SweepPooled(target, p, {inputs.x, b.t.factors, inputs.winners, y_grad, wanted.x});
  if (inputs.residual != nullptr || stores) {
    args.inputs = {inputs.x, nullptr, stored};
    chain = {};
  }
  args.output = wanted.x;
  Sweep(target, args, GradientPass{chain, p.from_running});
}

}  // namespace

void NormalizeGrad(Target target, const NormProblem& p, const NormInputs& inputs,
                   const Statistic* statistics, const void* y_grad, const NormGradients& gradients,
                   void* workspace) {
  if (target.device == Device::kCPU && cpu::IsOfShortRows(p))
    return cpu::DifferentiateRows(p, inputs, statistics, y_grad, gradients, workspace);
  const int64_t pieces = PiecesOf(target.device, p, GradientSumsPass::kInputs);
  Floats::Visit(p.dtype, [&]<typename T>() {
    const Backward<Compute<T>> b{{p, Frames::For(p, inputs, statistics), pieces, workspace},
                                 gradients};
    Differentiate(target, b, inputs, y_grad);
    if (!p.by_position || (gradients.scale == nullptr && gradients.bias == nullptr)) return;
    const AxisView view{p.view.channels, p.view.inner, 1};
    SumAcross(target, view,
              SumForPosition<T>{b, static_cast<const T*>(inputs.x), static_cast<const T*>(y_grad)},
              Workspace(static_cast<std::byte*>(workspace) + p.TableSize(target.device),
                        PiecesOfSums(view, 2) * sizeof(double)));
  });
}

}  // namespace plo::detail
