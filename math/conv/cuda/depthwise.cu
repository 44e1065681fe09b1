// Depthwise convolution's output, and its input's gradient.

#include "math/conv/cuda/depthwise.cuh"
#include "math/conv/planners.h"

namespace plo::detail::cuda {
namespace {

constexpr int kThreads = 256;

// How a strip's results and taps meet its sources. The gradient at stride 1 is kEvery, with the
// taps reversed.
enum class Walk : uint8_t { kEvery, kSecond, kSpread };

// Packs of channels need the filter as [tap][channel]; it is widened on the way.
template <typename T>
struct TurnFilter {
  const T* filter;
  float* turned;
  int channels, taps;

  __device__ void operator()(int64_t at) const {
    const auto i = static_cast<int>(at);
    turned[i] = filter[i % channels * taps + i / channels];
  }
};

template <typename T, int kPack, int kTaps, Walk kWalk>
__global__ void __launch_bounds__(kThreads, 2)
    Correlate(const __grid_constant__ DepthwiseJob job, int count, const T* source,
              const std::conditional_t<kPack == 1, T, float>* filter, T* result) {
  constexpr int kStride = kWalk == Walk::kSecond ? 2 : 1, kLength = StripLength(kPack, kStride);
  constexpr int kSources =
      kWalk == Walk::kSpread ? (kLength + kTaps) / 2 : (kLength - 1) * kStride + kTaps;
  const DepthwiseAxis &deep = job.deep, &across = job.across, &strip = job.strip;
  int rest = static_cast<int>(blockIdx.x * kThreads + threadIdx.x);
  if (rest >= count) return;
  const int lane = kPack == 1 && job.lanes.divisor() == 1 ? 0 : job.lanes.Take(rest);
  const int b = job.across_count.Take(rest);
  int first = job.FirstOf(job.strip_count.Take(rest), kLength);
  const int a = job.deep_count.Take(rest);
  const int channel = (job.columns.Take(rest) * job.lanes.divisor() + lane) * kPack;
  if (channel >= job.channels) return;
  source += rest * job.source_sample +
            (kPack == 1 ? job.outputs.Divide(channel) : channel) * job.source_channel;
  filter += job.first_tap + channel * (kPack == 1 ? job.taps : 1);

  int start = first * kStride + strip.offset;
  if constexpr (kWalk == Walk::kSpread) {
    // The strip starts where tap 0 has a source.
    first -= strip.offset % 2;
    start = (first + strip.offset) / 2 - kTaps / 2;
  }
  float sums[kLength][kPack] = {};
  for (int done = 0; done < strip.ksize; done += kTaps, start += kTaps * strip.dilation) {
    const uint32_t inside = InsideMask<kSources>(start, strip.dilation, strip.sources);
    const int taps = min(strip.ksize - done, kTaps);
    const T* column = Advance(source, start, strip.source_step);
    for (int i = 0; i < deep.ksize; ++i) {
      const int from_a = deep.Source(a, i);
      if (from_a < 0) continue;
#pragma unroll 1
      for (int j = 0; j < across.ksize; ++j) {
        const int from_b = across.Source(b, j);
        if (from_b < 0) continue;
        float values[kSources][kPack], weights[kTaps][kPack];
        LoadStrip(column + (from_a * deep.source_step + from_b * across.source_step),
                  strip.source_step * strip.dilation, inside, values);
        LoadStrip(filter + (i * deep.tap_step + j * across.tap_step + done * strip.tap_step),
                  strip.tap_step, (1U << taps) - 1, weights);
#pragma unroll
        for (int k = 0; k < kTaps; ++k) {
          if (k >= taps) break;
#pragma unroll
          for (int o = 0; o < kLength; ++o) {
            if (kWalk == Walk::kSpread && (o + k) % 2 != 0) continue;
            const int m = kWalk == Walk::kSpread ? (o - k) / 2 + kTaps / 2 : o * kStride + k;
#pragma unroll
            for (int v = 0; v < kPack; ++v) sums[o][v] += values[m][v] * weights[k][v];
          }
        }
      }
    }
  }

  result += rest * job.result_sample + channel * job.result_channel + a * deep.result_step +
            b * across.result_step;
  result = Advance(result, first, strip.result_step);
  const uint32_t inside = InsideMask<kLength>(first, strip.dilation, strip.results);
#pragma unroll
  for (int o = 0; o < kLength; ++o) {
    if ((inside >> o & 1) == 0) continue;
    Pack<T, kPack>::FromFloats(sums[o]).Store(
        Advance(result, o, strip.result_step * strip.dilation));
  }
}

int64_t ThreadCount(const DepthwiseJob& job) {
  return job.StripsInAPlane() * job.samples * job.columns.divisor() * job.lanes.divisor();
}

void Run(const ConvProblem& p, const DepthwiseJob& job, const ConvArgs& args) {
  VisitDepthwise(p.dtype, job, [&]<typename T, int kPack, int kTaps>() {
    using Weight = std::conditional_t<kPack == 1, T, float>;
    if constexpr (kPack > 1) {
      ForEachIndex(p.filter_size(), args.stream,
                   TurnFilter<T>{static_cast<const T*>(args.filter),
                                 static_cast<float*>(args.workspace), job.channels, job.taps});
    }
    auto* kernel = Correlate<T, kPack, kTaps, Walk::kEvery>;
    if (job.strip.stride == 2) kernel = Correlate<T, kPack, kTaps, Walk::kSecond>;
    if (job.strip.spread.divisor() == 2) kernel = Correlate<T, kPack, kTaps, Walk::kSpread>;
    const int64_t count = ThreadCount(job);
    Launch(kernel, {CeilDiv(count, kThreads), kThreads}, args.stream, job, static_cast<int>(count),
           static_cast<const T*>(p.pass == ConvPass::kOutput ? args.x : args.y),
           static_cast<const Weight*>(kPack == 1 ? args.filter : args.workspace),
           static_cast<T*>(args.result));
  });
}

DepthwiseAxis Describe(const Axis& axis, bool from_x, int64_t x_step, int64_t y_step,
                       int64_t tap_step) {
  const auto narrow = [](int64_t value) { return static_cast<int>(value); };
  return {.sources = narrow(from_x ? axis.input : axis.output),
          .results = narrow(from_x ? axis.output : axis.input),
          .ksize = narrow(axis.ksize),
          .stride = narrow(from_x ? axis.stride : 1),
          .dilation = narrow(from_x ? axis.dilation : -axis.dilation),
          .offset = narrow(from_x ? -axis.pad_begin : axis.pad_begin),
          .spread = Divider(from_x ? 1 : axis.stride),
          .source_step = narrow(from_x ? x_step : y_step),
          .result_step = narrow(from_x ? y_step : x_step),
          .tap_step = narrow(tap_step)};
}

}  // namespace

std::optional<Decline> DescribeDepthwise(const ConvProblem& p, DepthwiseJob& job) {
  const bool fans_out =
      p.inputs == 1 && p.groups > 1 && p.pass == ConvPass::kOutput && !p.channels_last;
  if (!p.IsDepthwise() && !fans_out) return Decline("a group has several inputs or outputs");
  if (!DepthwiseTypes::Contains(p.dtype)) return Decline("it does not take {}", p.dtype);
  Decline too_large("it needs 64-bit coordinates");
  if (Max(Max(p.x_size(), p.y_size()), p.filter_size()) > INT32_MAX) return too_large;
  for (const Axis& axis : {p.d, p.h, p.w}) {
    if (axis.IsMostlyPadding()) return Decline("the window is mostly padding");
    if (axis.input + axis.pad_begin + axis.output * axis.stride + 16 * axis.span() > 1 << 30) {
      return too_large;
    }
  }

  const bool from_x = p.pass != ConvPass::kInput, last = p.channels_last && p.groups > 1;
  const ConvStrides x = p.x(), y = p.y();
  job.pack = last && p.groups % 4 == 0 ? 4 : 1;
  const int64_t tap = job.pack > 1 && p.pass != ConvPass::kFilter ? p.groups : 1;
  job.deep = Describe(p.d, from_x, x.position * p.w.input * p.h.input,
                      y.position * p.w.output * p.h.output, tap * p.w.ksize * p.h.ksize);
  job.strip =
      Describe(p.h, from_x, x.position * p.w.input, y.position * p.w.output, tap * p.w.ksize);
  job.across = Describe(p.w, from_x, x.position, y.position, tap);
  job.samples = static_cast<int>(p.batch);
  if (last) {
    std::swap(job.strip, job.across);
  } else if (p.h.IsAbsent()) {
    // Without rows, a strip runs through the batch.
    job.strip = Describe({.input = p.batch, .output = p.batch}, from_x, x.row, y.row, 1);
    job.samples = 1;
  }

  DepthwiseAxis& strip = job.strip;
  const int stride = Max(strip.stride, strip.spread.divisor());
  job.first_tap = 0;
  if (!from_x && stride == 1) {
    strip.offset += (strip.ksize - 1) * strip.dilation;
    job.first_tap = (strip.ksize - 1) * std::exchange(strip.tap_step, -strip.tap_step);
  }
  strip.dilation = std::abs(strip.dilation);
  if (stride > 2 || (stride == 2 && (strip.dilation > 1 || strip.ksize > kMaxUnrolledTaps))) {
    return Decline("it takes a stride of 1, or of 2 with up to {} undilated taps",
                   kMaxUnrolledTaps);
  }
  const int64_t longest_step =
      Max(Max(strip.source_step, strip.result_step), std::abs(strip.tap_step));
  if (longest_step * strip.dilation > INT32_MAX / 4) return too_large;

  const ConvStrides source = from_x ? x : y, result = from_x ? y : x;
  job.source_sample = static_cast<int>(source.row);
  job.result_sample = static_cast<int>(result.row);
  job.source_channel = static_cast<int>(source.channel);
  job.result_channel = static_cast<int>(result.channel);
  job.channels = static_cast<int>(p.y_channels());
  job.outputs = Divider(p.outputs);
  job.taps = static_cast<int>(p.taps());
  // Whole sectors where the channels are split, and few enough that a block holds several rows.
  const int64_t packs = job.channels / job.pack;
  const int64_t lanes = !last ? 1 : (packs <= 40 ? packs : RoundUp(EvenPiece(packs, kWarp), 4));
  job.lanes = Divider(lanes);
  job.columns = Divider(CeilDiv(packs, lanes));
  const int64_t reach = strip.results + (strip.spread.divisor() == 2 ? strip.offset % 2 : 0);
  const int64_t phases = Min(strip.dilation, reach);
  job.phases = Divider(phases);
  job.strip_count = Divider(
      phases * CeilDiv(reach, int64_t{strip.dilation} * StripLength(job.pack, strip.stride)));
  job.across_count = Divider(job.across.results);
  job.deep_count = Divider(job.deep.results);
  if (ThreadCount(job) > INT32_MAX - kThreads) return too_large;
  return std::nullopt;
}

PlanOr<ConvPlan> PlanDepthwiseConv(const ConvProblem& p) {
  DepthwiseJob job{};
  if (auto decline = DescribeDepthwise(p, job)) return *decline;
  if (p.pass == ConvPass::kFilter) return PlanDepthwiseFilter(p, job);
  return PlanOf<ConvArgs>([p, job](const ConvArgs& args) { Run(p, job, args); },
                          job.pack > 1 ? p.filter_size() * sizeof(float) : 0);
}

}  // namespace plo::detail::cuda
