// Plans Winograd's kernels: the tasks, the threads, and a direct kernel for what is not finite.

#include <algorithm>
#include <atomic>

#include "math/conv/cpu/packed.h"
#include "math/conv/cpu/winograd_job.h"
#include "math/conv/planners.h"
#include "math/cpu/threads.h"
#include "math/elementwise/epilogue.h"

namespace plo::detail::cpu {
namespace {

constexpr int64_t kLine = 16;  // In floats.
// Of x or y: so many quads repay making the weights' terms, and so many outputs the inputs'. One
// term of a chunk's weights, in floats, stays in the L1 cache.
constexpr int64_t kGroupsOfTask = 12, kOutputsOfTask = 128, kTermWeights = 4 << 10,
                  kChunkInputs = 128;
// Up to so many floats in a term, the weights stay in the L2 cache from one small task to the next.
constexpr int64_t kKeptWeights = 16 << 10, kGroupsWithKeptWeights = 4;
// Of the filter's gradient: a part repays making the terms of x and y, which come so many at a
// time.
constexpr int64_t kOutputsOfPart = 64, kInputsOfPart = 128, kQuadsOfStep = 64;

// An odd number of cache lines, so that rows so far apart do not compete for the cache's sets.
int64_t PitchFor(int64_t floats) { return (CeilDiv(floats, kLine) | 1) * kLine; }

struct TermsPart {
  TermsPart(WorkspaceLayout& layout, int64_t floats)
      : pitch(PitchFor(floats)), part(layout.Add(kTerms * pitch * sizeof(float))) {}

  Terms In(void* memory) const { return {part.In<float>(memory), pitch}; }

  int64_t pitch;
  WorkspaceLayout::Part part;
};

// In the units of ThreadsFor.
double WorkOf(const ConvProblem& p) {
  return static_cast<double>(p.x_size() + p.y_size() + p.filter_size()) +
         static_cast<double>(Quads(p).count()) * static_cast<double>(p.filter_size()) / 9;
}

// Calls task(args, its number, its thread's scratch memory) for each. Whether all returned true.
template <typename F>
bool AllSucceed(int64_t tasks, int64_t threads, size_t scratch, const ConvArgs& args,
                const F& task) {
  std::atomic<bool> succeeds = true;
  ParallelFor(tasks, static_cast<int>(threads), [&](int64_t begin, int64_t end, int thread) {
    void* const memory = static_cast<std::byte*>(args.workspace) + thread * scratch;
    for (int64_t i = begin; i < end && succeeds; ++i) {
      if (!task(args, i, memory)) succeeds = false;
    }
  });
  return succeeds;
}

void Activate(const ConvProblem& p, const ConvArgs& args, Range some, Range channels) {
  const Quads quads(p);
  for (int row = 0; row < 2; ++row) {
    Range run;
    const auto flush = [&] {
      float* const first = static_cast<float*>(args.result) + run.begin * args.result_pitch;
      if (run.size() > 0) {
        ActivateRows(p.activation, p.bounds, first + channels.begin, run.size(), channels.size(),
                     args.result_pitch);
      }
    };
    Quads::Quad quad = quads[some.begin];
    for (int64_t left = some.size(); left > 0; --left, quads.Advance(quad)) {
      for (const int64_t pixel : {quads.PixelOf(quad, row, 0), quads.PixelOf(quad, row, 1)}) {
        if (pixel < 0) continue;
        if (pixel != run.end) {
          flush();
          run.begin = pixel;
        }
        run.end = pixel + 1;
      }
    }
    flush();
  }
}

// The most that a task takes, and the floats that it keeps of each term.
struct TaskSize {
  TaskSize(const PackedJob& job, int64_t own_groups, int64_t own_blocks) {
    const int64_t vectors = job.problem.d.ksize * CeilDiv(job.problem.inputs, job.lanes);
    chunk = EvenPiece(vectors, Min(kChunkInputs, kTermWeights / job.widest) / job.lanes);
    const int64_t chunks = CeilDiv(vectors, chunk), chunk_weights = chunk * job.lanes * job.widest;
    // Sums wait for the later chunks.
    blocks = chunks == 1 ? own_blocks : EvenPiece(own_blocks, kOutputsOfTask / job.widest);
    keeps_weights = own_groups > kGroupsOfTask && chunks * blocks * chunk_weights <= kKeptWeights;
    groups = EvenPiece(own_groups, keeps_weights ? kGroupsWithKeptWeights : kGroupsOfTask);
    const int64_t block_sums = groups * kProductRows * job.widest;
    next_weights = keeps_weights ? chunk_weights : 0;
    next_sums = chunks > 1 ? block_sums : 0;
    inputs = groups * kProductRows * chunk * job.lanes;
    weights = (chunks * blocks - 1) * next_weights + chunk_weights;
    sums = (blocks - 1) * next_sums + block_sums;
  }

  int64_t groups, blocks, chunk;
  bool keeps_weights;
  int64_t inputs, weights, sums, next_weights, next_sums;
};

// For a filter that is packed already.
PlanOr<ConvPlan> PlanPacked(const ConvProblem& p, Isa isa) {
  PlanOr<ConvPlan> direct = PlanPackedConv(p, isa);
  if (!direct.plan()) return direct;
  const PackedJob job = PackedJobFor(p, isa);
  const int64_t quads = Quads(p).count(), groups = CeilDiv(quads, kProductRows);
  const Shares shares = ShareOut(job, groups, ThreadsFor(WorkOf(p)));
  const TaskSize size(job, CeilDiv(groups, shares.of_tiles),
                      CeilDiv(std::ssize(job.blocks), shares.of_blocks));

  WorkspaceLayout layout;
  const TermsPart inputs(layout, size.inputs), weights(layout, size.weights),
      sums(layout, size.sums);
  const int64_t zero_count = Max(p.inputs, p.outputs);
  const auto zeros = layout.Add(zero_count * sizeof(float));

  const bool activates = p.activation.kind != FusedActivation::kNone;
  const auto convolve = KernelsFor<WinogradKernels>(isa).convolve;
  const auto run_share = [=](ConvArgs args, int64_t share, void* memory) {
    if (args.result_pitch == 0) args.result_pitch = p.outputs;
    std::fill_n(zeros.In<float>(memory), zero_count, 0.0F);
    const Range rows = PartOf(groups, share / shares.of_blocks, shares.of_tiles);
    const Range blocks = PartOf(std::ssize(job.blocks), share % shares.of_blocks, shares.of_blocks);
    const int64_t step = EvenPiece(rows.size(), size.groups) * kProductRows;
    const int64_t begin = rows.begin * kProductRows, end = Min(rows.end * kProductRows, quads);
    for (int64_t block = blocks.begin; block < blocks.end; block += size.blocks) {
      const Range own{block, Min(block + size.blocks, blocks.end)};
      const PackedJob::Block& last = job.blocks[own.end - 1];
      for (int64_t first = begin; first < end; first += step) {
        const Range some{first, Min(first + step, end)};
        if (!convolve(
                job, args,
                {some, own, Min(end - some.end, step), size.chunk, activates ? Bounds() : p.bounds,
                 inputs.In(memory), weights.In(memory), sums.In(memory), size.next_weights,
                 size.next_sums, size.keeps_weights && first > begin, zeros.In<float>(memory)})) {
          return false;
        }
        if (activates)
          Activate(p, args, some, {job.blocks[block].output, last.output + last.outputs});
      }
    }
    return true;
  };
  const int64_t count = shares.of_tiles * shares.of_blocks;
  const auto run = [=, direct = direct.plan()](const ConvArgs& args) {
    if (!AllSucceed(count, count, layout.size(), args, run_share)) direct->run(args);
  };
  return PlanOf<ConvArgs>(run, std::max(count * layout.size(), direct.plan()->workspace_size),
                          direct.plan()->form);
}

// At stride 1 the gradient of x is a convolution of y's, with the filter turned round.
ConvProblem Mirrored(ConvProblem p) {
  p.pass = ConvPass::kOutput;
  std::swap(p.inputs, p.outputs);
  for (Axis* axis : {&p.d, &p.h, &p.w}) {
    std::swap(axis->input, axis->output);
    axis->pad_begin = axis->span() - 1 - axis->pad_begin;
  }
  return p;
}

// x or y, from a filter that each run packs.
PlanOr<ConvPlan> PlanPacking(const ConvProblem& given, Isa isa) {
  const bool mirrors = given.pass == ConvPass::kInput;
  ConvProblem p = mirrors ? Mirrored(given) : given;
  p.keeps_filter = true;
  PlanOr<ConvPlan> answer = PlanPacked(p, isa);
  if (!answer.plan()) return answer;
  const PackedJob job = PackedJobFor(p, isa);
  const ConvStrides own = given.filter();
  const ConvStrides strides = mirrors ? ConvStrides{own.channel, own.row, -own.position} : own;
  const int64_t first = mirrors ? own.At(0, 0, p.taps() - 1) : 0;
  WorkspaceLayout layout;
  layout.Add(answer.plan()->workspace_size);
  const auto packed = layout.Add(job.filter_size * sizeof(float));
  const auto run = [=, plan = answer.plan()](ConvArgs args) {
    auto* const filter = packed.In<float>(args.workspace);
    PackFilter(job, strides, static_cast<const float*>(args.filter) + first, filter);
    args.filter = filter;
    if (mirrors) args.x = args.y;
    plan->run(args);
  };
  return PlanOf<ConvArgs>(run, layout.size());
}

PlanOr<ConvPlan> PlanFilterGradient(const ConvProblem& p, Isa isa) {
  PlanOr<ConvPlan> direct = PlanGemmConv(p, isa);
  if (!direct.plan()) return direct;
  const WinogradKernels kernels = KernelsFor<WinogradKernels>(isa);
  const int64_t quads = Quads(p).count(), threads = ThreadsFor(WorkOf(p));
  const int64_t outputs = RoundUp(EvenPiece(p.outputs, kOutputsOfPart), 2),
                inputs = RoundUp(EvenPiece(p.inputs, kInputsOfPart), kernels.block);
  const int64_t output_parts = CeilDiv(p.outputs, outputs), input_parts = CeilDiv(p.inputs, inputs);
  const int64_t parts = output_parts * input_parts * p.d.ksize;
  // The quads are split until the threads have near-equal shares. Each split has a whole result.
  int64_t splits = 1;
  while (splits < quads / 16 && 9 * parts * splits < 8 * RoundUp(parts * splits, threads)) ++splits;
  const int64_t step = EvenPiece(CeilDiv(quads, splits), kQuadsOfStep);

  WorkspaceLayout scratch, layout;
  const int64_t y_row = PitchFor(outputs), sums_row = PitchFor(inputs);
  const TermsPart x(scratch, step * inputs), y(scratch, step * y_row),
      sums(scratch, outputs * sums_row);
  const int64_t zero_count = Max(p.inputs, p.outputs), size = p.filter_size();
  const auto zeros = scratch.Add(zero_count * sizeof(float));
  const int64_t tasks = parts * splits, shares = Min(threads, tasks);
  layout.Add(shares * scratch.size());
  const auto partial = layout.Add((splits - 1) * size * sizeof(float));

  const auto run_task = [=](ConvArgs args, int64_t task, void* memory) {
    const int64_t split = task / parts, part = task % parts / p.d.ksize;
    const int64_t output = part / input_parts * outputs, input = part % input_parts * inputs;
    if (split > 0) args.result = partial.In<float>(args.workspace) + (split - 1) * size;
    std::fill_n(zeros.In<float>(memory), zero_count, 0.0F);
    return kernels.differentiate(p, args,
                                 {PartOf(quads, split, splits),
                                  {output, Min(output + outputs, p.outputs)},
                                  {input, Min(input + inputs, p.inputs)},
                                  task % p.d.ksize,
                                  step,
                                  x.In(memory),
                                  y.In(memory),
                                  sums.In(memory),
                                  y_row,
                                  sums_row,
                                  zeros.In<float>(memory)});
  };
  const auto run = [=, direct = direct.plan()](const ConvArgs& args) {
    if (!AllSucceed(tasks, shares, scratch.size(), args, run_task)) return direct->run(args);
    auto* const result = static_cast<float*>(args.result);
    if (splits == 1) return;
    plo::ParallelFor(size, splits, [&](int64_t begin, int64_t end) {
      for (int64_t split = 1; split < splits; ++split) {
        const float* const more = partial.In<float>(args.workspace) + (split - 1) * size;
        for (int64_t i = begin; i < end; ++i) result[i] += more[i];
      }
    });
  };
  return PlanOf<ConvArgs>(run, std::max(layout.size(), direct.plan()->workspace_size));
}

const char* ObstacleToWinograd(const ConvProblem& p) {
  if (p.dtype != DType::kFloat32) return "it takes only float32";
  if (p.groups > 1 || p.h.ksize != 3 || p.w.ksize != 3 ||
      Max(p.d.stride, Max(p.h.stride, p.w.stride)) > 1)
    return "the window is not dense and 3x3, at stride 1";
  return p.x_size() == 0 || p.y_size() == 0 ? "a tensor is empty" : nullptr;
}

// The products of a direct kernel along an axis, if it passes over padding.
double RealTaps(const Axis& axis) {
  int64_t count = 0;
  for (int64_t tap = 0; tap < axis.ksize; ++tap) {
    const int64_t first = axis.Start(0) + tap * axis.dilation;
    count += Range{Max(first, 0), Min(first + axis.output, axis.input)}.size();
  }
  return static_cast<double>(count);
}

}  // namespace

const char* ObjectToWinograd(const ConvProblem& p) {
  if (const char* obstacle = ObstacleToWinograd(p)) return obstacle;
  const int64_t lanes = VectorBytes(UsableIsas().front()) / static_cast<int64_t>(sizeof(float));
  if (Min(p.inputs, p.outputs) < Max(2 * lanes, 16))
    return "so few channels do not repay making the terms";
  const int64_t quads = Quads(p).count();
  if (quads < (p.keeps_filter ? 12 : 32))
    return "so few pixels do not repay making the filter's terms";
  const double direct =
      static_cast<double>(p.batch) * RealTaps(p.d) * RealTaps(p.h) * RealTaps(p.w);
  const double own = static_cast<double>(quads) * static_cast<double>(kTerms * p.d.ksize);
  return own > 0.75 * direct ? "the windows are largely padding" : nullptr;
}

PlanOr<ConvPlan> PlanWinogradConv(const ConvProblem& p, Isa isa) {
  if (const char* obstacle = ObstacleToWinograd(p)) return Decline(obstacle);
  if (p.gated) return Decline("it takes no gate");
  if (!p.channels_last)
    return PlanChannelsLast(p, [isa](const auto& last) { return PlanWinogradConv(last, isa); });
  if (p.pass == ConvPass::kFilter) return PlanFilterGradient(p, isa);
  return p.keeps_filter ? PlanPacked(p, isa) : PlanPacking(p, isa);
}

}  // namespace plo::detail::cpu
