#include "math/sampling/bands.h"

#include <algorithm>

#include "math/loops/on_target.h"

namespace plo::detail {
namespace {

// The rows whose spans hold a cell.
PLO_HOST_DEVICE Span ReadersOf(const Span* spans, int rows, bool backwards, int cell) {
  std::array<int, 2> bounds{};
  for (int side = 0; side < 2; ++side) {
    for (int high = rows; bounds[side] < high;) {
      const int middle = (bounds[side] + high) / 2;
      const Span span = spans[backwards ? rows - 1 - middle : middle];
      if ((side == 0 ? span.end() : span.first) > cell) {
        high = middle;
      } else {
        bounds[side] = middle + 1;
      }
    }
  }
  return {backwards ? rows - bounds[1] : bounds[0], bounds[1] - bounds[0]};
}

std::vector<Span> ForwardSpans(const AxisRule& rule) {
  std::vector<Span> spans(rule.out);
  for (int64_t o = 0; o < rule.out; ++o) spans[o] = rule.SpanOf(rule.TapsOf(o));
  return spans;
}

// One loop runs over the rows of all three bands. Gives the axis, and leaves the row.
PLO_HOST_DEVICE int TakeAxis(const Bands& bands, int64_t& row) {
  int axis = 0;
  for (; row >= bands[axis].rows; ++axis) row -= bands[axis].rows;
  return axis;
}

template <typename Real>
struct FillRow {
  using IsScalar = void;

  PLO_HOST_DEVICE void operator()(int64_t row) const {
    const int axis = TakeAxis(bands, row);
    const AxisRule& rule = rules[axis];
    const Band& band = bands[axis];
    const AxisRule::Taps taps = rule.TapsOf(row);
    const Span span = band.spans[row] = rule.SpanOf(taps);
    double sum = 0;
    for (int k = 0; k < span.count; ++k) sum += rule.WeightOf(taps, span.first + k);
    for (int64_t k = 0; k < band.depth; ++k) {
      band.WeightsOf<Real>(row)[k * band.tap_step] = static_cast<Real>(
          k < span.count && sum != 0 ? rule.WeightOf(taps, span.first + k) / sum : 0);
    }
  }

  std::array<AxisRule, 3> rules;
  Bands bands;
};

template <typename Real>
struct FillTransposedRow {
  using IsScalar = void;

  PLO_HOST_DEVICE void operator()(int64_t row) const {
    const int axis = TakeAxis(bands, row);
    const Band &from = forward[axis], &band = bands[axis];
    const Span span = band.spans[row] =
        ReadersOf(from.spans, from.rows, backwards[axis], static_cast<int>(row));
    for (int64_t k = 0; k < band.depth; ++k) {
      const int64_t o = span.first + k;
      band.WeightsOf<Real>(row)[k * band.tap_step] =
          k < span.count ? from.WeightsOf<Real>(o)[row - from.spans[o].first] : 0;
    }
  }

  Bands forward, bands;
  std::array<bool, 3> backwards;
};

}  // namespace

std::vector<Span> SpansOf(const ResizeProblem& problem, int axis) {
  const AxisRule& rule = problem.axes[axis];
  std::vector<Span> forward = ForwardSpans(rule);
  if (!problem.backward) return forward;
  std::vector<Span> spans(rule.in);
  for (int cell = 0; cell < rule.in; ++cell)
    spans[cell] = ReadersOf(forward.data(), static_cast<int>(rule.out), rule.numerator < 0, cell);
  return spans;
}

int WidestHull(const std::vector<Span>& spans, int64_t rows) {
  int widest = 0;
  for (int64_t first = 0; first < std::ssize(spans); first += rows) {
    const int64_t last = Min(first + rows, std::ssize(spans)) - 1;
    widest = std::max(widest, Hull(spans[first], spans[last]).count);
  }
  return widest;
}

BandLayout::BandLayout(const ResizeProblem& problem, bool wide, bool across)
    : problem_(problem), wide_(wide) {
  for (int axis = 0; axis < 3; ++axis) {
    used_[axis] = Add(SpansOf(problem, axis), across && axis == 2);
    forward_[axis] = problem.backward ? Add(ForwardSpans(problem.axes[axis]), false) : used_[axis];
  }
}

BandLayout::Parts BandLayout::Add(const std::vector<Span>& spans, bool across) {
  const int depth = std::max(WidestHull(spans, 1), 1);
  return {memory_.Add(spans.size() * sizeof(Span)),
          memory_.Add(spans.size() * depth * (wide_ ? sizeof(double) : sizeof(float))),
          static_cast<int>(spans.size()), depth, across};
}

Bands BandLayout::Place(const std::array<Parts, 3>& parts, void* memory) {
  Bands bands{};
  std::ranges::transform(parts, bands.begin(), [&](const Parts& p) {
    return Band{p.spans.In<Span>(memory), p.weights.In(memory), p.rows, p.depth,
                p.across ? 1 : p.depth,   p.across ? p.rows : 1};
  });
  return bands;
}

Bands BandLayout::Fill(Target target, void* memory) const {
  const Bands forward = Place(forward_, memory), used = In(memory);
  const auto rows = [](const Bands& b) { return int64_t{b[0].rows} + b[1].rows + b[2].rows; };
  const auto backwards = [&](int axis) { return problem_.axes[axis].numerator < 0; };
  VisitBool(wide_, [&]<bool kWide>() {
    using Real = std::conditional_t<kWide, double, float>;
    ForEach(target, rows(forward), FillRow<Real>{problem_.axes, forward}, 64);
    if (!problem_.backward) return;
    ForEach(target, rows(used),
            FillTransposedRow<Real>{forward, used, {backwards(0), backwards(1), backwards(2)}}, 64);
  });
  return used;
}

}  // namespace plo::detail
