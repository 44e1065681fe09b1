// Plans the vector depthwise kernel: the tiles, their images and the threads.

#include <algorithm>

#include "math/conv/cpu/depthwise_job.h"
#include "math/conv/planners.h"
#include "math/cpu/threads.h"

namespace plo::detail::cpu {
namespace {

// Floats in an image: what stays in the L1 cache, and the most that is allowed.
constexpr int64_t kSmallImage = 7 << 10, kLargeImage = 64 << 10;

DepthwiseJob::Side SideOf(const Axis& axis, bool of_x) {
  if (!of_x) return {axis.input, axis.output, axis.stride, -axis.pad_begin, 1, axis.span()};
  return {axis.output, axis.input, 1, axis.pad_begin - (axis.span() - 1), axis.stride, axis.span()};
}

void LayOutImage(DepthwiseJob& job, const Tiling& tiling, int64_t lanes) {
  if (job.along_channels) {
    job.w.step = job.broadcasts ? 1 : lanes;
    job.h.step = job.w.Extent(tiling.w.piece) * job.w.step;
  } else {
    job.w.step = 1;
    job.phase_step =
        RoundUp(RoundUp(tiling.w.piece, lanes) + (job.w.span - 1) / job.w.stride, lanes);
    job.h.step = job.phase_step * job.w.stride;
  }
  job.d.step = job.h.step * job.h.Extent(tiling.h.piece);
  job.image_size = job.d.step * job.d.Extent(tiling.d.piece);
}

// Cuts the axis whose tiles are longest for their window, as that adds the least to the copying.
bool CutOnce(const DepthwiseJob& job, Tiling& tiling, int64_t lanes, double least_ratio) {
  Tiling::Cut* best = nullptr;
  for (const auto& [cut, side] :
       {std::pair(&tiling.d, job.d), {&tiling.h, job.h}, {&tiling.w, job.w}}) {
    // Whole rows are copied and stored more quickly.
    const int64_t unit = cut == &tiling.w ? (job.along_channels ? 8 : 4 * lanes) : 1;
    const double ratio = static_cast<double>(cut->piece * side.stride) /
                         static_cast<double>(Max(side.span - side.stride, 1) + 4 * (unit - 1));
    if (cut->piece <= unit || ratio < least_ratio) continue;
    least_ratio = ratio;
    best = cut;
  }
  if (best == nullptr) return false;
  best->piece = EvenPiece(best->total, best->piece * 3 / 4);
  if (best == &tiling.w && !job.along_channels) best->piece -= best->piece % lanes;
  return true;
}

}  // namespace

PlanOr<ConvPlan> PlanDepthwiseConv(const ConvProblem& given, Isa isa) {
  const bool fans_out = given.inputs == 1 && given.groups > 1 && given.pass != ConvPass::kInput;
  if (!given.IsDepthwise() && !fans_out) return Decline("a group has several inputs or outputs");
  const int64_t lanes = VectorBytes(isa) / static_cast<int64_t>(sizeof(float));
  const bool fills = given.pass == ConvPass::kOutput && given.outputs % 8 == 0;
  const bool broadcasts = fills && given.channels_last && given.outputs % lanes == 0;
  if (fills && !broadcasts)
    return Decline("a group's outputs fill whole vectors, so a dense kernel loads far less");
  ConvProblem p = given;
  p.groups = given.y_channels();
  p.outputs = 1;
  if (p.dtype == DType::kFloat64) return Decline("it does not take float64");
  double window = 1, stride = 1;
  for (const Axis& axis : {p.d, p.h, p.w}) {
    if (axis.IsMostlyPadding()) return Decline("the window is mostly padding");
    window *= static_cast<double>(axis.span());
    stride *= static_cast<double>(axis.stride);
  }
  if (stride > 8) return Decline("the strides skip most of the input");
  const Decline too_large("a window spans too much for the cache");
  if (window > kLargeImage) return too_large;

  const bool of_x = p.pass == ConvPass::kInput, of_filter = p.pass == ConvPass::kFilter;
  DepthwiseJob job{p,
                   given.outputs,
                   p.channels_last && p.groups > 1,
                   broadcasts,
                   SideOf(p.d, of_x),
                   SideOf(p.h, of_x),
                   SideOf(p.w, of_x)};
  const auto whole = [](const DepthwiseJob::Side& side) {
    return Tiling::Cut{side.results, Min(side.results, 4096)};
  };
  Tiling tiling{{p.batch, 1},
                whole(job.d),
                whole(job.h),
                whole(job.w),
                {p.groups, job.along_channels ? lanes : 1}};

  do {
    LayOutImage(job, tiling, lanes);
  } while (job.image_size > kSmallImage &&
           CutOnce(job, tiling, lanes, job.image_size > kLargeImage ? 0 : 4));
  if (job.image_size > kLargeImage) return too_large;

  for (int64_t tap = 0; tap < p.taps(); ++tap) {
    const int64_t w = tap % p.w.ksize * p.w.dilation, row = tap / p.w.ksize;
    job.tap_distances.push_back(
        row / p.h.ksize * p.d.dilation * job.d.step + row % p.h.ksize * p.h.dilation * job.h.step +
        (job.along_channels ? w * job.w.step
                            : w % job.w.stride * job.phase_step + w / job.w.stride));
  }
  if (of_x) std::ranges::reverse(job.tap_distances);

  const double work =
      static_cast<double>(p.x_size()) + static_cast<double>(p.y_size() * p.taps()) / 8;
  const int shares = static_cast<int>(Min(ThreadsFor(work), tiling.count()));
  // The filter is kept as [tap][channel], padded to whole vectors; its gradient once for each
  // share.
  const int64_t pitch = RoundUp(p.groups, lanes), turned_size = pitch * p.taps();
  WorkspaceLayout scratch, layout;
  const auto image = scratch.Add((job.image_size + lanes) * sizeof(float));
  const auto vectors = scratch.Add(p.taps() * lanes * sizeof(float));
  const int64_t most_spots = job.image_size / (broadcasts ? 1 : lanes) + DepthwiseJob::kGroup;
  const auto spots = scratch.Add(most_spots * sizeof(DepthwiseJob::Spot));
  layout.Add(shares * scratch.size());
  const auto turned = layout.Add((of_filter ? shares : 1) * turned_size * sizeof(float));
  const auto for_each_weight = [=](const auto& visit) {
    Types<float, Float16, BFloat16>::Visit(p.dtype, [&]<typename T>() {
      for (int64_t c = 0; c < p.groups; ++c) {
        for (int64_t tap = 0; tap < p.taps(); ++tap)
          visit(T{}, c * p.taps() + tap, tap * pitch + c);
      }
    });
  };
  const auto turn = [=](const void* filter, void* to, Stream) {
    auto* weights = static_cast<float*>(to);
    std::fill_n(weights, turned_size, 0);
    for_each_weight([&]<typename T>(T, int64_t element, int64_t cell) {
      weights[cell] = static_cast<const T*>(filter)[element];
    });
  };
  const auto form = std::make_shared<InputForm>(
      InputForm{Format("depthwise {}", pitch), turned_size * sizeof(float), turn});

  const auto run = [=, kernel = KernelsFor<DepthwiseKernel>(isa).run](const ConvArgs& args) {
    // Only the filter's gradient writes there.
    auto* weights = p.keeps_filter ? static_cast<float*>(const_cast<void*>(args.filter))
                                   : turned.In<float>(args.workspace);
    if (of_filter) std::fill_n(weights, shares * turned_size, 0);
    if (!of_filter && !p.keeps_filter) turn(args.filter, weights, nullptr);
    ParallelFor(shares, shares, [&](int64_t begin, int64_t end, int) {
      for (int64_t share = begin; share < end; ++share) {
        void* memory = static_cast<std::byte*>(args.workspace) + share * scratch.size();
        DepthwiseScratch own{image.In<float>(memory), vectors.In<float>(memory),
                             spots.In<DepthwiseJob::Spot>(memory),
                             weights + (of_filter ? share * turned_size : 0)};
        const int64_t last = tiling.count() * (share + 1) / shares;
        for (int64_t task = tiling.count() * share / shares; task < last; ++task) {
          kernel(job, args, tiling[task], own);
        }
      }
    });
    if (!of_filter) return;
    for_each_weight([&]<typename T>(T, int64_t element, int64_t cell) {
      float sum = 0;
      for (int share = 0; share < shares; ++share) sum += weights[share * turned_size + cell];
      static_cast<T*>(args.result)[element] = Narrow<T>(sum);
    });
  };
  return PlanOf<ConvArgs>(run, layout.size(), p.keeps_filter ? form : nullptr);
}

}  // namespace plo::detail::cpu
