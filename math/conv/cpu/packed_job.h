#pragma once

#include <cstdint>
#include <vector>

#include "math/conv/conv.h"
#include "math/cpu/simd_table.h"

namespace plo::detail::cpu {

// Convolution for inference: float32, channels-last, with a filter that was packed beforehand.
//
// A tile is a few adjacent output pixels, and a block up to four vectors of output channels; the
// registers hold one of each. A window is read through pointers, one for each of its segments: a
// tap's channels or, if those are few, a whole row of taps. A segment in the padding points at
// zeros. Each sum runs through the segments in order, so the threads do not change its bits.
struct PackedJob {
  static constexpr int kTableWidth = 8;  // Pointers for a tile's segment.

  struct Block {
    int64_t output, input;  // Its first channel in y, and in x.
    int64_t weights;        // Where they start, as [segment][element][vector].
    int vectors, outputs;
  };

  // What is added up while a block's weights stay in the L1 cache: those elements of those
  // segments.
  struct Chunk {
    Range segments, elements;
  };

  struct Segment {
    int64_t d, h, w;   // From the window's start.
    int64_t distance;  // Likewise, in elements of x.
  };

  ConvProblem problem;
  bool is_depthwise;  // Then a segment has one element, which is a vector of channels.
  bool joins_rows;
  int64_t length;  // Of a segment.
  int64_t tile;    // Its pixels.
  int64_t lanes;
  int64_t widest;       // A bound on a block's outputs.
  int64_t filter_size;  // Once it is packed.
  std::vector<Segment> segments;
  std::vector<Block> blocks;
  std::vector<Chunk> chunks;
};

// A thread's memory.
struct PackedScratch {
  const float** table;  // [tile][segment][kTableWidth]
  bool* is_padding;     // [tile][segment], if all those pointers are to zeros.
  float* sums;          // Of every tile and block, between chunks.
  float* patches;       // Segments that are not in x as they are needed.
  const float* zeros;
};

struct PackedTask {
  Range pixels, blocks;
  int64_t next_pixels;  // So many that follow are worth prefetching for.
  Bounds bounds;
  bool has_cold_weights;
};

struct PackedKernel {
  struct Shape {
    int tile, vectors;
  };

  // A block of the usual shape may have fewer vectors.
  Shape usual, wide;
  // Adds the bias and the residual too, and clips.
  void (*run)(const PackedJob& job, const ConvArgs& args, const PackedTask& task,
              const PackedScratch& scratch);
};

PLO_DECLARE_SIMD_TABLE(PackedKernel)

}  // namespace plo::detail::cpu
