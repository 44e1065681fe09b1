#include <cmath>
#include <limits>

#include "paddle_lite_ops/operators/common/choice_attr.h"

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

  PLO_HOST_DEVICE Real area() const { return Area(high[0] - low[0], high[1] - low[1]); }

  PLO_HOST_DEVICE Real OverlapWith(const Box& other) const {
    const auto side = [&](int axis) {
      return Max(Real{0}, Min(high[axis], other.high[axis]) - Max(low[axis], other.low[axis]));
    };
    const Real shared = Area(side(0), side(1));
    return shared / (area() + other.area() - shared);
  }

  Real low[2], high[2];
};

template <typename T, typename Loops>
void Nms(const KernelContext& c, Loops on) {
  const auto& shape = c.Input("Scores").shape();
  const int64_t lists = c.Output("Count").numel(), classes = shape.size() == 3 ? shape[1] : 1;
  const int64_t room = c.Output("Indices").shape().back();
  const T *boxes = c.Input("Boxes").data<T>(), *scores = c.Input("Scores").data<T>();
  int64_t *indices = c.Output("Indices").data<int64_t>(),
          *counts = c.Output("Count").data<int64_t>();
  const auto threshold = c.Attr<double>("iou_threshold");
  const bool has_least = c.HasAttr("score_threshold");
  const double least = has_least ? c.Attr<double>("score_threshold") : 0;
  const BoxFormat format = FormatAttr().Read(c);
  // A box's score while it is neither kept nor suppressed. Each thread keeps to its own.
  double* ranks = on.template Scratch<double>(c.Input("Scores").numel());

  on.ForEachLine({lists, shape.back(), 1}, [=] PLO_BODY(const Line& line) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    const T* own = boxes + line.number() / classes * line.length() * 4;
    int64_t* kept = indices + line.number() * room;
    double* rank = ranks + line.At(0);
    double best = line.Max([&](int64_t i) {
      const double score = scores[line.At(i)];
      rank[i] = std::isnan(score) ? kInfinity : Max(score, std::numeric_limits<double>::lowest());
      if (has_least && !(score > least)) rank[i] = -kInfinity;
      return rank[i];
    });
    int64_t count = 0;
    for (; count < room && best != -kInfinity; ++count) {
      const auto winner = static_cast<int64_t>(-line.Max(
          [&](int64_t i) { return rank[i] == best ? -static_cast<double>(i) : -kInfinity; }));
      if (line.leads()) kept[count] = winner;
      const Box<Compute<T>> box(own + 4 * winner, format);
      best = line.Max([&](int64_t i) {
        if (rank[i] != -kInfinity &&
            (i == winner || box.OverlapWith({own + 4 * i, format}) > threshold)) {
          rank[i] = -kInfinity;
        }
        return rank[i];
      });
    }
    line.ForEach([&](int64_t i) {
      if (i >= count && i < room) kept[i] = -1;
    });
    if (line.leads()) counts[line.number()] = count;
  });
}

REGISTER_OP(nms, DeclareNms);
REGISTER_OP_KERNELS(nms, Nms, PLO_FLOATS);

}  // namespace
}  // namespace plo::detail
