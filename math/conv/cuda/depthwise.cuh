#pragma once

// What the depthwise convolution kernels share. A thread makes a strip of results along one axis,
// whose taps are unrolled so that each value loaded serves several of them, and loops over the taps
// of the other two. Channels-first, strips run along H and adjacent threads along W. Channels-last,
// strips run along W and adjacent threads along the channels, then H.

#include <optional>

#include "math/conv/conv.h"
#include "math/cuda/launch.cuh"
#include "math/cuda/pack.cuh"

namespace plo::detail::cuda {

using DepthwiseTypes = Types<float, Float16, BFloat16>;

inline constexpr int kMaxUnrolledTaps = 7;

// One axis, from the tensor that is read to the one whose elements the threads stand for.
struct DepthwiseAxis {
  int sources, results, ksize;
  // Tap k of result o is at (o * stride + k * dilation + offset) / spread.
  int stride, dilation, offset;
  Divider spread;
  int source_step, result_step, tap_step;

  // Negative if there is none.
  __device__ int Source(int o, int k) const {
    int position = o * stride + k * dilation + offset;
    if (spread.divisor() != 1 && position >= 0 && spread.Take(position) != 0) return -1;
    return position < sources ? position : -1;
  }
};

struct DepthwiseJob {
  DepthwiseAxis deep, across, strip;
  int source_sample, result_sample, source_channel, result_channel;
  int first_tap;  // Where tap 0 is, which is not the filter's start if the strip's are reversed.
  int channels, samples, taps;
  int pack;         // Channels per thread.
  Divider outputs;  // The channels of the result for each of the source.
  Divider lanes;    // Threads that are side by side in the channels.
  Divider columns;  // How many such groups cover the channels.
  Divider across_count, strip_count, deep_count, phases;

  // Strips per sample and channel.
  int64_t StripsInAPlane() const {
    return int64_t{across_count.divisor()} * strip_count.divisor() * deep_count.divisor();
  }

  // Under dilation a strip's results are as far apart as its taps.
  __device__ int FirstOf(int strip_number, int length) const {
    const int phase = phases.Take(strip_number);
    return strip_number * length * strip.dilation + phase;
  }
};

// The results that a thread makes. Packs of channels with a stride would run out of registers.
constexpr int StripLength(int pack, int stride) { return pack > 1 && stride > 1 ? 4 : 8; }

// Declines what the kernels do not take; else fills in the job.
std::optional<Decline> DescribeDepthwise(const ConvProblem& problem, DepthwiseJob& job);

PlanOr<ConvPlan> PlanDepthwiseFilter(const ConvProblem& problem, const DepthwiseJob& job);

// Calls visit<T, kPack, kTaps>().
template <typename F>
void VisitDepthwise(DType dtype, const DepthwiseJob& job, const F& visit) {
  DepthwiseTypes::Visit(dtype, [&]<typename T>() {
    VisitBool(job.pack > 1, [&]<bool kPacked>() {
      constexpr int kPack = kPacked ? 4 : 1;
      if (job.strip.ksize <= 3) {
        visit.template operator()<T, kPack, 3>();
      } else if (job.strip.ksize <= 5) {
        visit.template operator()<T, kPack, 5>();
      } else {
        visit.template operator()<T, kPack, kMaxUnrolledTaps>();
      }
    });
  });
}

// Bit m says whether first + m * spacing is in [0, size).
template <int kCount>
__device__ uint32_t InsideMask(int first, int spacing, int size) {
  uint32_t mask = 0;
#pragma unroll
  for (int m = 0; m < kCount; ++m) {
    mask |= static_cast<uint32_t>(first + m * spacing) < static_cast<uint32_t>(size) ? 1U << m : 0;
  }
  return mask;
}

// Gives zeros where the mask has none of its bits.
template <typename T, int kCount, int kPack>
__device__ void LoadStrip(const T* first, int step, uint32_t mask, float (&values)[kCount][kPack]) {
  Pack<T, kPack> packs[kCount];
#pragma unroll
  for (int m = 0; m < kCount; ++m) {
    packs[m] = Pack<T, kPack>::Load(Advance(first, m, step), (mask >> m & 1) != 0);
  }
#pragma unroll
  for (int m = 0; m < kCount; ++m) {
#pragma unroll
    for (int v = 0; v < kPack; ++v) values[m][v] = packs[m].Float(v);
  }
}

}  // namespace plo::detail::cuda
