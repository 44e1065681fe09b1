#pragma once

// A resize's weights, as a table for each axis. The gradient's are those transposed, so both passes
// are the same gather.

#include <array>
#include <vector>

#include "math/loops/target.h"
#include "math/sampling/resize.h"

namespace plo::detail {

// Row r of the result reads spans[r]. A weight of 0 must add nothing, even to an infinity.
struct Band {
  template <typename Real>
  PLO_HOST_DEVICE Real* WeightsOf(int64_t row) const {
    return static_cast<Real*>(weights) + row * row_step;
  }

  Span* spans;
  void* weights;  // `depth` for each row, `tap_step` apart; zeros follow a shorter span.
  int rows, depth, row_step, tap_step;
};

using Bands = std::array<Band, 3>;

// The spans of an axis's band, on the host.
std::vector<Span> SpansOf(const ResizeProblem& problem, int axis);

// The cells that some adjacent rows read, from the first row's span and the last one's.
PLO_HOST_DEVICE inline Span Hull(Span a, Span b) {
  const int first = a.first < b.first ? a.first : b.first;
  return {first, (a.end() < b.end() ? b.end() : a.end()) - first};
}

// The most cells that any group of that many rows reads.
int WidestHull(const std::vector<Span>& spans, int64_t rows);

// Where the bands lie in a piece of memory that is aligned to 64 bytes.
class BandLayout {
 public:
  // The weights are float64 if `wide`. With `across`, the last axis has its rows' weights for one
  // tap side by side; otherwise those of one row are.
  BandLayout(const ResizeProblem& problem, bool wide, bool across);

  // A vector that starts at any weight ends within them.
  size_t bytes() const { return memory_.size() + 64; }
  int depth(int axis) const { return used_[axis].depth; }

  Bands In(void* memory) const { return Place(used_, memory); }
  Bands Fill(Target target, void* memory) const;

 private:
  struct Parts {
    WorkspaceLayout::Part spans, weights;
    int rows, depth;
    bool across;
  };

  Parts Add(const std::vector<Span>& spans, bool across);
  static Bands Place(const std::array<Parts, 3>& parts, void* memory);

  ResizeProblem problem_;
  bool wide_;
  WorkspaceLayout memory_;
  std::array<Parts, 3> forward_{}, used_{};
};

}  // namespace plo::detail
