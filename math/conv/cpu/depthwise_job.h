#pragma once

#include <cstdint>
#include <vector>

#include "math/conv/conv.h"
#include "math/cpu/simd_table.h"
#include "math/cpu/tiling.h"

namespace plo::detail::cpu {

// Depthwise convolution, a tile at a time. The tile's sources are first copied into a zero-padded
// float32 image, in which every tap is at a fixed distance from its window's start. A vector holds
// adjacent channels or, channels-first, adjacent columns; there a row of the image is split by the
// remainder of the stride, so that a tap's values are adjacent too.
//
// The gradient of x is a convolution of stride 1 with the filter reversed, over an image in which
// the values of y stand a stride apart.
struct DepthwiseJob {
  struct Side {
    int64_t sources, results;
    int64_t stride, offset;  // Result o's window starts at the image position o * stride + offset.
    int64_t spread;          // Source i is at i * spread.
    int64_t span;
    int64_t step;  // In the image, in floats.

    int64_t Extent(int64_t count) const { return (count - 1) * stride + span; }
  };

  // A vector of results: where its window starts in the image, and where it is from the tile's
  // start.
  struct Spot {
    int32_t window, lanes;
    int64_t element;
  };

  // Vectors that are made together: enough chains to keep the multipliers busy.
  static constexpr int kGroup = 8;

  ConvProblem problem;
  int64_t repeats;  // So many of its channels in a row are one channel of the real x.
  bool along_channels;
  // A vector of results reads one channel of x, so the image holds numbers, not vectors.
  bool broadcasts;
  Side d, h, w;
  int64_t phase_step;  // Channels-first, between the parts of a row.
  int64_t image_size;
  std::vector<int64_t> tap_distances;
};

// A thread's memory. Tiles that differ only in sample and channels share the spots and the padding.
struct DepthwiseScratch {
  float* image;    // With one vector to spare.
  float* weights;  // A vector per tap.
  DepthwiseJob::Spot* spots;
  float* turned;  // The filter as [tap][channel]; or its gradient, which is added to.
  int64_t spot_count = 0;
  int64_t place = -1;  // The first position of the tile that they are for.
};

struct DepthwiseKernel {
  void (*run)(const DepthwiseJob& job, const ConvArgs& args, const Tile& tile,
              DepthwiseScratch& scratch);
};

PLO_DECLARE_SIMD_TABLE(DepthwiseKernel)

}  // namespace plo::detail::cpu
