#pragma once

// Winograd's F(2x2, 3x3), in float32 and channels-last: 16 products in place of 36.
//
// A quad is 2x2 outputs, a dilation apart. Its 4x4 inputs, and a filter's 3x3 taps, each become 16
// terms; for each term the layer is then a matrix product. Larger tiles would save more, but only
// at this size is an element of y made of its own window alone, and the rounding near a direct
// sum's. The slabs of a 3-D window count as further channels.

#include <cstdint>

#include "math/conv/cpu/packed_job.h"

namespace plo::detail::cpu {

inline constexpr int kTerms = 16;
inline constexpr int kProductRows = 6;  // That the registers hold.

// Numbers a problem's quads, in the order of y.
class Quads {
 public:
  // Where a quad's first output is.
  struct Quad {
    int64_t sample, d, h, w;
  };

  explicit Quads(const ConvProblem& p)
      : d_(p.d), h_(p.h), w_(p.w), batch_(p.batch), rows_(Along(p.h)), columns_(Along(p.w)) {}

  int64_t count() const { return batch_ * d_.output * rows_ * columns_; }

  Quad operator[](int64_t quad) const {
    const int64_t row = quad / columns_, slab = row / rows_;
    return {slab / d_.output, slab % d_.output, First(h_, row % rows_), First(w_, quad % columns_)};
  }

  // To the next one, without the divisions.
  void Advance(Quad& quad) const {
    if (Advance(w_, quad.w) || Advance(h_, quad.h) || ++quad.d < d_.output) return;
    quad.d = 0;
    ++quad.sample;
  }

  // The position in y of a quad's output; -1 if the quad overhangs there.
  int64_t PixelOf(const Quad& quad, int row, int column) const {
    const int64_t h = quad.h + row * h_.dilation, w = quad.w + column * w_.dilation;
    if (h >= h_.output || w >= w_.output) return -1;
    return ((quad.sample * d_.output + quad.d) * h_.output + h) * w_.output + w;
  }

 private:
  static int64_t Along(const Axis& axis) {
    const int64_t period = 2 * axis.dilation;
    return axis.output / period * axis.dilation + Min(axis.output % period, axis.dilation);
  }

  static int64_t First(const Axis& axis, int64_t i) {
    return axis.dilation == 1 ? 2 * i : i + i / axis.dilation * axis.dilation;
  }

  // False if it has begun again.
  static bool Advance(const Axis& axis, int64_t& first) {
    if (++first; axis.dilation == 1 || first % axis.dilation == 0) first += axis.dilation;
    if (first >= axis.output) first = 0;
    return first != 0;
  }

  Axis d_, h_, w_;
  int64_t batch_, rows_, columns_;
};

// Scratch memory for one matrix of each term, `pitch` floats apart.
struct Terms {
  float* data;
  int64_t pitch;
};

// Some quads and some blocks of y, from a packed filter.
struct WinogradTask {
  Range quads, blocks;
  int64_t next_quads;  // So many that follow are worth prefetching for.
  int64_t chunk;       // The vectors of inputs that become terms at a time, as their weights do.
  Bounds bounds;
  Terms inputs;   // [quad / kProductRows][vector of a chunk][quad % kProductRows][lane]
  Terms weights;  // [input of a chunk][output of a block]
  Terms sums;     // [quad][output of a block]
  // The floats to the next block's; 0 if it overwrites them.
  int64_t next_weights, next_sums;
  bool has_weights;  // An earlier task has left the terms of them all.
  const float* zeros;
};

// What some quads give to a part of the filter's gradient, for one slab of the window.
struct WinogradFilterTask {
  Range quads, outputs, inputs;
  int64_t slab;
  int64_t step;             // The quads that become terms at a time.
  Terms x;                  // [block of inputs][quad][input]
  Terms y;                  // [quad][output]
  Terms sums;               // [output][input]
  int64_t y_row, sums_row;  // The floats from one row of those to the next.
  const float* zeros;
};

// Both return false if a result is not finite. It may then be a NaN that should be an infinity or,
// as the terms are larger than the inputs, a number.
struct WinogradKernels {
  // It adds the bias and the residual too, and clips.
  bool (*convolve)(const PackedJob& job, const ConvArgs& args, const WinogradTask& task);
  bool (*differentiate)(const ConvProblem& p, const ConvArgs& args, const WinogradFilterTask& task);
  int block;  // The most inputs in a block of WinogradFilterTask::x.
};

PLO_DECLARE_SIMD_TABLE(WinogradKernels)

}  // namespace plo::detail::cpu
