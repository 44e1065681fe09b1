// Brings a convolution into the form that cuDNN takes. Each step plans an easier problem, and wraps
// that plan.

#include <algorithm>

#include "math/conv/cuda/cudnn_graph.h"
#include "math/conv/planners.h"
#include "math/copy/pad.h"
#include "math/copy/strided.h"
#include "math/cuda/cudnn.h"

namespace plo::detail::cudnn {
namespace {

const void* Shifted(const void* tensor, int64_t bytes) {
  return tensor == nullptr ? nullptr : static_cast<const std::byte*>(tensor) + bytes;
}

// A tensor must stay under 2^31 elements, so a large batch goes in pieces.
PlanOr<ConvPlan> PlanPieces(const ConvProblem& p) {
  const int64_t fitting = INT32_MAX / Max(p.x().row, p.y().row);
  // Eight samples keep any tensor aligned.
  const bool aligned = p.x().row % 8 == 0 && p.y().row % 8 == 0;
  const int64_t most = fitting >= p.batch || aligned ? fitting : fitting / 8 * 8;
  if (most == 0 || p.filter_size() > INT32_MAX)
    return Decline("a sample or the filter is too large");
  std::vector<std::shared_ptr<const ConvEngine>> engines;
  size_t workspace_size = 0;
  for (int64_t first = 0; first < p.batch; first += most) {
    ConvProblem piece = p;
    piece.batch = Min(most, p.batch - first);
    engines.push_back(ConvEngine::Find(piece, first != 0 && p.pass == ConvPass::kFilter));
    if (!engines.back()) return Decline("it has no algorithm for this case that the flags allow");
    workspace_size = std::max(workspace_size, engines.back()->workspace_size());
  }
  const auto run = [p, most, engines](const ConvArgs& args) {
    const auto tensor = [&](ConvPass pass, const void* given) {
      return p.pass == pass ? args.result : given;
    };
    int64_t step = 0;
    for (const auto& engine : engines) {
      engine->Run(Shifted(tensor(ConvPass::kInput, args.x), step * p.x().row),
                  tensor(ConvPass::kFilter, args.filter),
                  Shifted(tensor(ConvPass::kOutput, args.y), step * p.y().row), args.workspace,
                  args.stream);
      step += most * static_cast<int64_t>(SizeOf(p.dtype));
    }
  };
  const PlanOr<ConvPlan> plan = PlanOf<ConvArgs>(run, workspace_size);
  const bool spreads = std::ranges::any_of(engines, &ConvEngine::transforms);
  return spreads ? WithNonFiniteMended(p, Device::kCUDA, plan) : plan;
}

// Runs `inner` with one tensor in the workspace, in another form. convert(target, from, to, inward)
// brings an input there, or a result back.
template <typename F>
PlanOr<ConvPlan> WithConverted(const PlanOr<ConvPlan>& inner, const void* ConvArgs::* tensor,
                               bool is_result, size_t bytes, F convert) {
  if (!inner.plan()) return inner;
  WorkspaceLayout layout;
  layout.Add(inner.plan()->workspace_size);
  const auto part = layout.Add(bytes);
  const auto run = [=, plan = inner.plan()](ConvArgs args) {
    const Target target{Device::kCUDA, args.stream};
    void* converted = part.In(args.workspace);
    if (is_result) {
      void* result = std::exchange(args.result, converted);
      plan->run(args);
      convert(target, converted, result, false);
    } else {
      convert(target, std::exchange(args.*tensor, converted), converted, true);
      plan->run(args);
    }
  };
  return PlanOf<ConvArgs>(run, layout.size(), inner.plan()->form);
}

// The filter must have the images' layout.
PlanOr<ConvPlan> PlanFilterLayout(const ConvProblem& p) {
  ConvProblem alike = p;
  alike.filter_channels_last = p.channels_last;
  if (p.filter_channels_last == p.channels_last || p.inputs == 1 || p.taps() == 1) {
    return PlanPieces(alike);
  }
  const auto size = static_cast<int64_t>(SizeOf(p.dtype));
  const auto transpose = [p, size](Target target, const void* from, void* to, bool inward) {
    const bool to_last = p.channels_last == inward;
    const int64_t major = to_last ? p.taps() : p.inputs, minor = p.filter().row / major;
    CopyStrided(target, size, {p.y_channels(), major, minor},
                {p.filter().row * size, size, major * size}, from, to);
  };
  const size_t bytes = p.filter_size() * size;
  const PlanOr<ConvPlan> inner = PlanPieces(alike);
  if (!p.keeps_filter || !inner.plan()) {
    return WithConverted(inner, &ConvArgs::filter, p.pass == ConvPass::kFilter, bytes, transpose);
  }
  const auto convert = [transpose](const void* from, void* to, Stream stream) {
    transpose({Device::kCUDA, stream}, from, to, true);
  };
  return PlanOf<ConvArgs>(inner.plan()->run, inner.plan()->workspace_size,
                          std::make_shared<InputForm>(InputForm{"cudnn", bytes, convert}));
}

// Both sides must be padded alike. Otherwise x is padded, or cut, to just what the windows cover.
PlanOr<ConvPlan> PlanPadding(const ConvProblem& p) {
  ConvProblem framed = p;
  std::array<int64_t, 3> before{};
  bool symmetric = true;
  size_t i = 0;
  for (Axis* axis : {&framed.d, &framed.h, &framed.w}) {
    const math::Window<> both{axis->ksize, axis->stride, axis->dilation, axis->pad_begin,
                              axis->pad_begin};
    if (math::OutputSize(axis->input, both) != axis->output || axis->pad_begin >= axis->span()) {
      symmetric = false;
      axis->input += axis->pad_begin + Overhang(*axis);
      before[i] = std::exchange(axis->pad_begin, 0);
    }
    ++i;
  }
  if (symmetric) return PlanFilterLayout(p);
  const double cells = static_cast<double>(framed.d.input) * static_cast<double>(framed.h.input) *
                       static_cast<double>(framed.w.input);
  if (cells > 8 * static_cast<double>(p.x_plane() + p.y_plane()) + 4096) {
    return Decline("the padded input would be far larger than the input and the output");
  }
  const auto placing = [&](const ConvProblem& from, const ConvProblem& to, int64_t sign) {
    const int64_t outer = p.channels_last ? p.batch : p.batch * p.x_channels();
    const int64_t inner = p.channels_last ? p.x_channels() : 1;
    return Padding({{outer, outer},
                    {from.d.input, to.d.input, sign * before[0]},
                    {from.h.input, to.h.input, sign * before[1]},
                    {from.w.input, to.w.input, sign * before[2]},
                    {inner, inner}},
                   Border::kConstant);
  };
  const auto reframe = [in = placing(p, framed, 1), back = placing(framed, p, -1),
                        size = SizeOf(p.dtype)](Target target, const void* from, void* to,
                                                bool inward) {
    const uint64_t zero = 0;
    (inward ? in : back).Pad(target, size, &zero, from, to);
  };
  return WithConverted(PlanFilterLayout(framed), &ConvArgs::x, p.pass == ConvPass::kInput,
                       framed.x_size() * SizeOf(p.dtype), reframe);
}

}  // namespace

PlanOr<ConvPlan> PlanConv(const ConvProblem& problem) {
  if (const std::string& failure = GetApi().library.failure(); !failure.empty()) {
    return Decline("cuDNN cannot be loaded: {}", failure);
  }
  return PlanPadding(problem);
}

}  // namespace plo::detail::cudnn
