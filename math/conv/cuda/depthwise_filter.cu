// The gradient of a depthwise filter. A thread owns one row of taps along the strips' axis; the
// rows of a block read the same strips together, so that the cache serves all but one of them. Sums
// then go across a block, and across blocks, in a fixed order.

#include "math/conv/cuda/depthwise.cuh"

namespace plo::detail::cuda {
namespace {

constexpr int kMaxThreads = 320, kMaxRows = 10;

// A block is [rows][workers][lanes], and the grid [splits][columns][row groups].
struct Split {
  Divider workers, chunks, across_taps, row_groups;
  int rows, all_rows;
  int strips, strips_each;  // Of one channel: in all, and in a split.
  int splits;
};

struct TapRow {
  __device__ TapRow(const Split& split, int row, int taps)
      : done(split.chunks.Take(row) * taps), j(split.across_taps.Take(row)), i(row) {}

  int done, j, i;
};

template <typename T, int kPack, int kTaps, int kStride>
__global__ void __launch_bounds__(kMaxThreads)
    SumTaps(const __grid_constant__ DepthwiseJob job, const __grid_constant__ Split split,
            const T* x, const T* y_grad, float* partials) {
  constexpr int kLength = StripLength(kPack, kStride), kSources = (kLength - 1) * kStride + kTaps;
  extern __shared__ float shared[];  // [tap][thread][channel in the pack]
  const DepthwiseAxis &deep = job.deep, &across = job.across, &strip = job.strip;
  const int lanes = job.lanes.divisor(), workers = split.workers.divisor();
  int block = static_cast<int>(blockIdx.x), thread = static_cast<int>(threadIdx.x);
  const int first_row = split.row_groups.Take(block) * split.rows;
  const int first_channel = job.columns.Take(block) * lanes * kPack;
  const int channel = first_channel + job.lanes.Take(thread) * kPack;
  const int worker = split.workers.Take(thread);
  const TapRow row(split, first_row + thread, kTaps);
  const bool idle = channel >= job.channels || first_row + thread >= split.all_rows;
  const int begin = block * split.strips_each;
  const int end = idle ? 0 : begin + min(split.strips_each, split.strips - begin);

  float sums[kTaps][kPack] = {};
#pragma unroll 1
  for (int number = begin + worker; number < end; number += workers) {
    int rest = number;
    const int b = job.across_count.Take(rest);
    const int first = job.FirstOf(job.strip_count.Take(rest), kLength);
    const int a = job.deep_count.Take(rest);
    const int from_a = deep.Source(a, row.i), from_b = across.Source(b, row.j);
    if ((from_a | from_b) < 0) continue;
    const int start = first * kStride + strip.offset + row.done * strip.dilation;
    const T* sources = x + (rest * job.source_sample + channel * job.source_channel +
                            from_a * deep.source_step + from_b * across.source_step);
    const T* results = y_grad + (rest * job.result_sample + channel * job.result_channel +
                                 a * deep.result_step + b * across.result_step);
    float values[kSources][kPack], gradients[kLength][kPack];
    LoadStrip(Advance(sources, start, strip.source_step), strip.source_step * strip.dilation,
              InsideMask<kSources>(start, strip.dilation, strip.sources), values);
    LoadStrip(Advance(results, first, strip.result_step), strip.result_step * strip.dilation,
              InsideMask<kLength>(first, strip.dilation, strip.results), gradients);
#pragma unroll
    for (int o = 0; o < kLength; ++o) {
#pragma unroll
      for (int k = 0; k < kTaps; ++k) {
#pragma unroll
        for (int v = 0; v < kPack; ++v) sums[k][v] += gradients[o][v] * values[o * kStride + k][v];
      }
    }
  }

#pragma unroll
  for (int k = 0; k < kTaps; ++k) {
    Pack<float, kPack>::FromFloats(sums[k]).Store(shared + (k * blockDim.x + threadIdx.x) * kPack);
  }
  __syncthreads();
  const int width = lanes * kPack;
  for (int at = static_cast<int>(threadIdx.x); at < kTaps * split.rows * width; at += blockDim.x) {
    const int c = at % width, r = at / width % split.rows, k = at / width / split.rows;
    const TapRow taps(split, first_row + r, kTaps);
    if (first_channel + c >= job.channels || first_row + r >= split.all_rows ||
        taps.done + k >= strip.ksize) {
      continue;
    }
    float sum = 0;
    for (int w = 0; w < workers; ++w)
      sum += shared[((k * split.rows + r) * workers + w) * width + c];
    const int tap =
        taps.i * deep.tap_step + taps.j * across.tap_step + (taps.done + k) * strip.tap_step;
    partials[(int64_t{block} * job.taps + tap) * job.channels + first_channel + c] = sum;
  }
}

// From [split][tap][channel] to the filter. Eight threads take turns at an element's splits.
template <typename T>
__global__ void __launch_bounds__(8 * kWarp)
    SumSplits(const float* partials, int splits, int channels, int taps, T* filter) {
  __shared__ float sums[8][kWarp];
  const int lane = static_cast<int>(threadIdx.x) % kWarp,
            turn = static_cast<int>(threadIdx.x) / kWarp;
  const int64_t size = int64_t{channels} * taps, at = int64_t{blockIdx.x} * kWarp + lane;
  float sum = 0;
#pragma unroll 8
  for (int split = turn; split < splits && at < size; split += 8)
    sum += partials[split * size + at];
  sums[turn][lane] = sum;
  __syncthreads();
  if (turn != 0 || at >= size) return;
  for (int other = 1; other < 8; ++other) sum += sums[other][lane];
  filter[at % channels * taps + at / channels] = Narrow<T>(sum);
}

Split SplitUp(const DepthwiseJob& job) {
  constexpr int64_t kBlocks = 2048, kLeastTurns = 4;
  const int64_t lanes = job.lanes.divisor(), chunks = CeilDiv(job.strip.ksize, kMaxUnrolledTaps);
  const int64_t all_rows = chunks * job.across.ksize * job.deep.ksize;
  const int64_t rows = EvenPiece(all_rows, Min(kMaxRows, kMaxThreads / lanes));
  int64_t workers = kMaxThreads / (rows * lanes);
  if (lanes == 1) workers -= workers % kWarp;
  const int64_t strips = job.StripsInAPlane() * job.samples, row_groups = CeilDiv(all_rows, rows);
  const int64_t wanted = CeilDiv(kBlocks, row_groups * job.columns.divisor());
  const int64_t each = RoundUp(Max(CeilDiv(strips, wanted), kLeastTurns * workers), workers);
  return {.workers = Divider(workers),
          .chunks = Divider(chunks),
          .across_taps = Divider(job.across.ksize),
          .row_groups = Divider(row_groups),
          .rows = static_cast<int>(rows),
          .all_rows = static_cast<int>(all_rows),
          .strips = static_cast<int>(strips),
          .strips_each = static_cast<int>(each),
          .splits = static_cast<int>(CeilDiv(strips, each))};
}

}  // namespace

PlanOr<ConvPlan> PlanDepthwiseFilter(const ConvProblem& p, const DepthwiseJob& job) {
  const Split split = SplitUp(job);
  const auto run = [p, job, split](const ConvArgs& args) {
    VisitDepthwise(p.dtype, job, [&]<typename T, int kPack, int kTaps>() {
      const int threads = split.rows * split.workers.divisor() * job.lanes.divisor();
      const int64_t blocks =
          int64_t{split.splits} * job.columns.divisor() * split.row_groups.divisor();
      auto* partials = static_cast<float*>(args.workspace);
      Launch(job.strip.stride == 2 ? SumTaps<T, kPack, kTaps, 2> : SumTaps<T, kPack, kTaps, 1>,
             {blocks, threads, sizeof(float) * threads * kTaps * kPack}, args.stream, job, split,
             static_cast<const T*>(args.x), static_cast<const T*>(args.y), partials);
      Launch(SumSplits<T>, {CeilDiv(p.filter_size(), kWarp), 8 * kWarp}, args.stream, partials,
             split.splits, job.channels, job.taps, static_cast<T*>(args.result));
    });
  };
  return PlanOf<ConvArgs>(run, split.splits * p.filter_size() * sizeof(float));
}

}  // namespace plo::detail::cuda
