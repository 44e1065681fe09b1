#include <algorithm>
#include <cmath>
#include <limits>

#include "math/sampling/suppression.h"
#include "paddle_lite_ops/operators/common/choice_attr.h"
#include "paddle_lite_ops/operators/common/scalar_body.h"

namespace plo::detail {
namespace {

enum class BoxFormat : uint8_t { kCorners, kAnyCorners, kCenter };

ChoiceAttr<BoxFormat> FormatAttr() { return {"box_format", {"corners", "any_corners", "center"}}; }

void DeclareNms(OpMaker& op) {
  op.AddComment(
      "Non-maximum suppression: goes through boxes by falling score, and keeps each unless its "
      "intersection over union with a kept one is above the threshold.\n\n"
      "Among equal scores the lower index comes first, and NaN comes before all.");
  op.AddInput("Boxes", "Floating-point: [boxes, 4], or [batch, boxes, 4].").WithoutGradient();
  op.AddInput(
        "Scores",
        "In the dtype of Boxes: [boxes], or [batch, classes, boxes]. Each class of each image "
        "is a list of its own.")
      .WithoutGradient();
  op.AddOutput("Indices",
               "int64, shaped like Scores or cut to max_output: the kept boxes in order, then -1.");
  op.AddOutput("Count", "int64: how many each list kept.");
  op.AddAttr<double>("iou_threshold", "The overlap that is still kept.").EqualGreaterThan(0);
  op.AddAttr<double>("score_threshold", "Only scores above it count.").AsOptional();
  op.AddAttr<int64_t>("max_output", "The most that a list keeps.").AsOptional().EqualGreaterThan(0);
  FormatAttr().Add(op,
                   "The lower corner and then the upper; two opposite corners; or the centre and "
                   "then the sizes. Either axis may come first.");
  op.SetInferShape([](ShapeContext& c) {
    c.RequireDType("Boxes", Floats::List());
    c.RequireDType("Scores", {c.Input("Boxes").dtype()});
    const Shape& boxes = c.Input("Boxes").shape();
    Shape shape = c.Input("Scores").shape();
    c.Require(boxes.size() == 2 || boxes.size() == 3, "Boxes", "must have 2 or 3 axes");
    c.Require(boxes.back() == 4, "Boxes", "must have 4 numbers for each box");
    c.Require(shape.size() == 2 * boxes.size() - 3, "Scores", "must be {}",
              boxes.size() == 2 ? "[boxes]" : "[batch, classes, boxes]");
    c.Require(shape[0] == boxes[0] && shape.back() == boxes[boxes.size() - 2], "Scores",
              "must match Boxes, {}", boxes);
    if (c.HasAttr("max_output")) shape.back() = Min(shape.back(), c.Attr<int64_t>("max_output"));
    c.SetOutput("Indices", shape, DType::kInt64);
    shape.pop_back();
    c.SetOutput("Count", shape, DType::kInt64);
  });
}

template <typename Real>
struct Box {
  template <typename T>
  PLO_HOST_DEVICE Box(const T* given, BoxFormat format) {
    for (int axis = 0; axis < 2; ++axis) {
      const Real a = given[axis], b = given[axis + 2];
      low[axis] = format == BoxFormat::kCenter ? a - b / 2 : a;
      high[axis] = format == BoxFormat::kCenter ? a + b / 2 : b;
      if (format != BoxFormat::kAnyCorners || !(b < a)) continue;
      low[axis] = b;
      high[axis] = a;
    }
  }

  // The products are rounded apart from the sums, on a GPU too.
  PLO_HOST_DEVICE static Real Area(Real width, Real height) {
#ifdef __CUDA_ARCH__
    return std::fma(width, height, Real{0});
#else
    return width * height;
#endif
  }

  PLO_HOST_DEVICE Real OverlapWith(Real left, Real top, Real right, Real bottom) const {
    const auto side = [](Real begin, Real end, Real own_begin, Real own_end) {
      return Max(Real{0}, Min(end, own_end) - Max(begin, own_begin));
    };
    const Real shared =
        Area(side(left, right, low[0], high[0]), side(top, bottom, low[1], high[1]));
    return shared /
           (Area(right - left, bottom - top) + Area(high[0] - low[0], high[1] - low[1]) - shared);
  }

  Real low[2], high[2];
};

// Higher comes first, and minus infinity never.
struct Ranker {
  PLO_HOST_DEVICE double operator()(double score) const {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    if (has_least && !(score > least)) return -kInfinity;
    return std::isnan(score) ? kInfinity : Max(score, std::numeric_limits<double>::lowest());
  }

  bool has_least;
  double least;
};

// The boxes that a list has kept, with a row for each corner's coordinates.
template <typename Real>
struct KeptBoxes {
  void Add(const Box<Real>& box) {
    for (int axis = 0; axis < 2; ++axis) {
      rows[axis * room + count] = box.low[axis];
      rows[(2 + axis) * room + count] = box.high[axis];
    }
    ++count;
  }

  bool Suppress(const Box<Real> box, Real threshold) const {
    constexpr int64_t kPiece = 128;
    const Real *left = rows, *top = left + room, *right = top + room, *bottom = right + room;
    int found = 0;
    for (int64_t first = 0; first < count && found == 0; first += kPiece) {
      const int64_t length = Min(kPiece, count - first);
      Real overlaps[kPiece] = {};
      PLO_SIMD
      for (int64_t i = 0; i < length; ++i)
        overlaps[i] =
            box.OverlapWith(left[first + i], top[first + i], right[first + i], bottom[first + i]);
      for (const Real overlap : overlaps) found += overlap > threshold ? 1 : 0;
    }
    return found != 0;
  }

  Real* rows;
  int64_t room, count = 0;
};

template <typename T>
struct Suppression {
  // For long lists. A GPU's team finds the best box that is left, and then drops all that overlap
  // it. `ranks` holds a box's rank while it is neither kept nor dropped; each thread keeps to its
  // own.
  PLO_BODY void operator()(const Line& line) const {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    const T* own = boxes + line.number() / classes * line.length() * 4;
    int64_t* kept = indices + line.number() * room;
    double* rank = ranks + line.At(0);
    double best = line.Max([&](int64_t i) { return rank[i] = ranker(scores[line.At(i)]); });
    int64_t count = 0;
    for (; count < room && best != -kInfinity; ++count) {
      const auto winner = static_cast<int64_t>(-line.Max(
          [&](int64_t i) { return rank[i] == best ? -static_cast<double>(i) : -kInfinity; }));
      if (line.leads()) kept[count] = winner;
      const Box<Compute<T>> box(own + 4 * winner, format);
      best = line.Max([&](int64_t i) {
        if (rank[i] == -kInfinity) return rank[i];
        const Box<Compute<T>> other(own + 4 * i, format);
        if (i == winner ||
            other.OverlapWith(box.low[0], box.low[1], box.high[0], box.high[1]) > threshold)
          rank[i] = -kInfinity;
        return rank[i];
      });
    }
    line.ForEach([&](int64_t i) {
      if (i >= count && i < room) kept[i] = -1;
    });
    if (line.leads()) counts[line.number()] = count;
  }

  // The CPU sorts a list, and holds each box against those kept.
  void Sweep(int64_t list, int64_t length, int64_t* order, KeptBoxes<Compute<T>> kept) const {
    double* rank = ranks + list * length;
    int64_t* end = order;
    for (int64_t i = 0; i < length; ++i) {
      rank[i] = ranker(scores[list * length + i]);
      if (rank[i] != -std::numeric_limits<double>::infinity()) *end++ = i;
    }
    std::sort(order, end, [&](int64_t a, int64_t b) {
      return rank[a] > rank[b] || (rank[a] == rank[b] && a < b);
    });
    std::fill_n(indices + list * room, room, -1);
    // Rounded down, so that the same overlaps are above it.
    auto most = Narrow<Compute<T>>(threshold);
    if (most > threshold) most = std::nextafter(most, Compute<T>{0});
    cpu::WithWidestVectors([&] {
      for (; order < end && kept.count < room; ++order) {
        const Box<Compute<T>> box(boxes + (list / classes * length + *order) * 4, format);
        if (kept.Suppress(box, most)) continue;
        indices[list * room + kept.count] = *order;
        kept.Add(box);
      }
    });
    counts[list] = kept.count;
  }

  const T *boxes, *scores;
  int64_t *indices, *counts;
  double* ranks;
  int64_t classes, room;
  double threshold;
  Ranker ranker;
  BoxFormat format;
};

// For lists that are short enough to hold every box against every other at once.
template <typename T, typename Loops>
void SuppressByPairs(Loops on, const Suppression<T> all, int64_t lists, int64_t length) {
  const int64_t words = CeilDiv(length, 64), boxes = lists * length;
  int32_t* order = on.template Scratch<int32_t>(boxes);
  auto* suppressed = on.template Scratch<uint64_t>(boxes * words);
  on.ForEach(boxes, Scalar{[=] PLO_BODY(int64_t i) { all.ranks[i] = all.ranker(all.scores[i]); }});
  on.ForEach(boxes, Scalar{[=] PLO_BODY(int64_t i) {
               const int64_t first = Quotient(i, length) * length;
               const double *ranks = all.ranks + first, rank = all.ranks[i];
               const auto box = static_cast<int32_t>(i - first);
               int32_t place = 0;
               for (int32_t j = 0; j < length; ++j)
                 place += (ranks[j] > rank) | ((ranks[j] == rank) & (j < box));
               order[first + place] = std::isinf(rank) && rank < 0 ? -1 : box;
             }});
  // Neighbours take the same word of adjacent places, and so read the same boxes.
  on.ForEach(boxes * words, Scalar{[=] PLO_BODY(int64_t i) {
               const int64_t word = Quotient(i, boxes), row = i - word * boxes,
                             list = Quotient(row, length);
               const int64_t place = row - list * length;
               if (order[row] < 0 || word < place / 64) return;
               const T* own = all.boxes + Quotient(list, all.classes) * length * 4;
               const Box<Compute<T>> box(own + 4 * int64_t{order[row]}, all.format);
               uint64_t bits = 0;
               for (int64_t later = word * 64; later < Min(word * 64 + 64, length); ++later) {
                 const Box<Compute<T>> other(
                     own + 4 * Max(int64_t{order[list * length + later]}, 0), all.format);
                 const bool overlaps = other.OverlapWith(box.low[0], box.low[1], box.high[0],
                                                         box.high[1]) > all.threshold;
                 bits |= uint64_t{overlaps && later > place} << later % 64;
               }
               suppressed[row * words + word] = bits;
             }});
  if (!on.runs()) return;
  const cuda::SortedLists sorted{lists, length, words, all.room, order, suppressed};
  cuda::KeepUnsuppressed(sorted, all.indices, all.counts, on.target().stream);
}

template <typename T, typename Loops>
void Nms(const KernelContext& c, Loops on) {
  const auto& shape = c.Input("Scores").shape();
  const int64_t lists = c.Output("Count").numel(), length = shape.back();
  const int64_t room = c.Output("Indices").shape().back();
  const bool has_least = c.HasAttr("score_threshold");
  const Suppression<T> suppression{c.Input("Boxes").data<T>(),
                                   c.Input("Scores").data<T>(),
                                   c.Output("Indices").data<int64_t>(),
                                   c.Output("Count").data<int64_t>(),
                                   on.template Scratch<double>(lists * length),
                                   shape.size() == 3 ? shape[1] : 1,
                                   room,
                                   c.Attr<double>("iou_threshold"),
                                   {has_least, has_least ? c.Attr<double>("score_threshold") : 0},
                                   FormatAttr().Read(c)};
  if constexpr (Loops::kOnGpu) {
    constexpr int64_t kMostPairs = cuda::kMostSortedBoxes * cuda::kMostSortedBoxes;
    if (length > 0 && lists * length <= kMostPairs / length)
      return SuppressByPairs(on, suppression, lists, length);
    on.ForEachLine({lists, length, 1}, suppression);
  } else {
    auto* orders = on.template Scratch<int64_t>(lists * length);
    auto* corners = on.template Scratch<Compute<T>>(lists * 4 * room);
    ParallelFor(on.runs() ? lists : 0, 4 * length, [&](int64_t begin, int64_t end) {
      for (int64_t list = begin; list < end; ++list)
        suppression.Sweep(list, length, orders + list * length, {corners + list * 4 * room, room});
    });
  }
}

REGISTER_OP(nms, DeclareNms);
REGISTER_OP_KERNELS(nms, Nms, PLO_FLOATS);

}  // namespace
}  // namespace plo::detail
