#include "math/reduction/classification.h"

#include <cmath>
#include <limits>

#include "math/base/deferred_error.h"
#include "math/loops/loops.h"
#include "math/loops/sums.h"

namespace plo::detail {
namespace {

struct Larger {
  template <typename T>
  PLO_HOST_DEVICE T operator()(T a, T b) const {
    return a < b ? b : a;
  }
};

template <typename T>
struct Candidate {
  Widened<T> value;
  int64_t position;
};

struct Better {
  template <typename C>
  PLO_HOST_DEVICE C operator()(C a, C b) const {
    const C first = a.position < b.position ? a : b, second = a.position < b.position ? b : a;
    // NOLINTNEXTLINE(misc-redundant-expression): false for NaN.
    return first.value == first.value && !(second.value <= first.value) ? second : first;
  }
};

template <typename T>
struct ArgMaxBody {
  const T* x;
  void* out;
  bool wide;

  template <typename Team>
  PLO_HOST_DEVICE void operator()(Team team, AxisLine line) const {
    Candidate<T> best{x[line.first], 0};
    for (int64_t c = team.rank(); c < line.length; c += Team::kSize) {
      best = Better()(best, Candidate<T>{x[line.At(c)], c});
    }
    best = team.Combine(best, Better());
    if (team.rank() != 0) return;
    if (wide) {
      static_cast<int64_t*>(out)[line.number] = best.position;
    } else {
      static_cast<int32_t*>(out)[line.number] = static_cast<int32_t>(best.position);
    }
  }
};

// The softmax of one line.
template <typename T>
class Distribution {
 public:
  using Wide = Widened<T>;

  template <typename Team>
  PLO_HOST_DEVICE Distribution(Team team, AxisLine line, const T* x) : x_(x), peak_(x[line.first]) {
    for (int64_t c = team.rank(); c < line.length; c += Team::kSize) {
      peak_ = Larger()(peak_, static_cast<Wide>(x[line.At(c)]));
    }
    peak_ = team.Combine(peak_, Larger());
    // The peak's term of 1 is kept apart, as it would round away the others when it is near
    // certain.
    double others = 0, peaks = 0;
    for (int64_t c = team.rank(); c < line.length; c += Team::kSize) {
      const Wide distance = x[line.At(c)] - peak_;
      others += distance == 0 ? 0 : std::exp(distance);
      peaks += distance == 0 ? 1 : 0;
    }
    const double rest = team.Combine(others, Plus()) + (team.Combine(peaks, Plus()) - 1);
    rest_ = static_cast<Wide>(rest);
    sum_ = static_cast<Wide>(1 + rest);
    log_sum_ = std::log1p(rest_);
  }

  PLO_HOST_DEVICE Wide Probability(int64_t i) const { return std::exp(x_[i] - peak_) / sum_; }
  PLO_HOST_DEVICE Wide Surprise(int64_t i) const { return log_sum_ - (x_[i] - peak_); }

  // The slope at x[i] of a weighted sum of surprises, given its own weight and that of the whole
  // line. `probability` is its own.
  PLO_HOST_DEVICE Wide Slope(int64_t i, Wide probability, Wide weight, double mass) const {
    if (x_[i] != peak_ || !(rest_ < 1)) return static_cast<Wide>(mass) * probability - weight;
    return (static_cast<Wide>(mass - weight) - weight * rest_) * probability;
  }

 private:
  const T* x_;
  Wide peak_, rest_, sum_, log_sum_;
};

template <typename T, bool kLog>
struct SoftmaxBody {
  const T* x;
  T* out;

  template <typename Team>
  PLO_HOST_DEVICE void operator()(Team team, AxisLine line) const {
    const Distribution<T> distribution(team, line, x);
    for (int64_t c = team.rank(); c < line.length; c += Team::kSize) {
      const int64_t i = line.At(c);
      out[i] = Narrow<T>(kLog ? 0 - distribution.Surprise(i) : distribution.Probability(i));
    }
  }
};

template <typename T>
struct LogSoftmaxGradBody {
  const T *x, *out_grad;
  T* x_grad;

  template <typename Team>
  PLO_HOST_DEVICE void operator()(Team team, AxisLine line) const {
    const Distribution<T> distribution(team, line, x);
    double mass = 0;
    for (int64_t c = team.rank(); c < line.length; c += Team::kSize) mass += out_grad[line.At(c)];
    mass = team.Combine(mass, Plus());
    for (int64_t c = team.rank(); c < line.length; c += Team::kSize) {
      const int64_t i = line.At(c);
      x_grad[i] = Narrow<T>(-distribution.Slope(i, distribution.Probability(i), out_grad[i], mass));
    }
  }
};

template <typename T>
struct SoftmaxGradBody {
  const T *out, *out_grad;
  T* x_grad;

  template <typename Team>
  PLO_HOST_DEVICE void operator()(Team team, AxisLine line) const {
    const auto expected_above = [&](Widened<T> level) {
      double sum = 0;
      for (int64_t c = team.rank(); c < line.length; c += Team::kSize) {
        sum += out[line.At(c)] * (out_grad[line.At(c)] - level);
      }
      return static_cast<Widened<T>>(team.Combine(sum, Plus()));
    };
    // A class that is near certain differs from the expected gradient by less than one sum rounds.
    const Widened<T> rough = expected_above(0), rest = expected_above(rough);
    for (int64_t c = team.rank(); c < line.length; c += Team::kSize) {
      x_grad[line.At(c)] = Narrow<T>(out[line.At(c)] * (out_grad[line.At(c)] - rough - rest));
    }
  }
};

template <typename T>
struct CrossEntropyBody {
  using Wide = Widened<T>;

  CrossEntropyProblem problem;
  CrossEntropyArgs args;
  volatile int64_t* bad_label;

  PLO_HOST_DEVICE static Wide Get(const void* tensor, int64_t i) {
    return static_cast<const T*>(tensor)[i];
  }
  PLO_HOST_DEVICE static void Set(void* tensor, int64_t i, double value) {
    static_cast<T*>(tensor)[i] = Narrow<T>(value);
  }

  template <typename Team>
  PLO_HOST_DEVICE void operator()(Team team, AxisLine line) const {
    const Distribution<T> distribution(team, line, static_cast<const T*>(args.logits));
    const bool soft = problem.label_dtype == problem.dtype;
    double loss = 0, mass = 0;
    int64_t label = -1;
    if (soft) {
      for (int64_t c = team.rank(); c < line.length; c += Team::kSize) {
        const Wide weight = Get(args.label, line.At(c));
        mass += weight;
        if (weight != 0) loss += weight * distribution.Surprise(line.At(c));
      }
      loss = team.Combine(loss, Plus());
      mass = team.Combine(mass, Plus());
    } else {
      label = problem.label_dtype == DType::kInt64
                  ? static_cast<const int64_t*>(args.label)[line.number]
                  : static_cast<const int32_t*>(args.label)[line.number];
      const bool counts = label != problem.ignore_index, valid = label >= 0 && label < line.length;
      if (counts && !valid) *bad_label = label;
      if (counts) loss = valid ? distribution.Surprise(line.At(label)) : NAN;
      mass = counts && valid ? 1 : 0;
    }
    if (args.loss != nullptr && team.rank() == 0) Set(args.loss, line.number, loss);
    if (args.softmax == nullptr && args.loss_grad == nullptr) return;

    const Wide upstream = args.loss_grad == nullptr ? 0 : Get(args.loss_grad, line.number);
    for (int64_t c = team.rank(); c < line.length; c += Team::kSize) {
      const int64_t i = line.At(c);
      const Wide probability = distribution.Probability(i);
      if (args.softmax != nullptr) Set(args.softmax, i, probability);
      if (args.label_grad != nullptr) Set(args.label_grad, i, upstream * distribution.Surprise(i));
      if (args.logits_grad == nullptr) continue;
      const Wide weight = soft ? Get(args.label, i) : static_cast<Wide>(c == label);
      Set(args.logits_grad, i,
          !soft && mass == 0 ? 0 : upstream * distribution.Slope(i, probability, weight, mass));
    }
  }
};

}  // namespace

void ArgMax(Target target, AxisView view, DType dtype, const void* x, DType out_dtype, void* out) {
  Numbers::Visit(dtype, [&]<typename T>() {
    ForEachLine(target, view,
                ArgMaxBody<T>{static_cast<const T*>(x), out, out_dtype == DType::kInt64});
  });
}

void Softmax(Target target, AxisView view, DType dtype, const void* x, void* out) {
  if (view.size() == 0) return;
  Floats::Visit(dtype, [&]<typename T>() {
    ForEachLine(target, view,
                SoftmaxBody<T, false>{static_cast<const T*>(x), static_cast<T*>(out)});
  });
}

void SoftmaxGrad(Target target, AxisView view, DType dtype, const void* out, const void* out_grad,
                 void* x_grad) {
  Floats::Visit(dtype, [&]<typename T>() {
    ForEachLine(target, view,
                SoftmaxGradBody<T>{static_cast<const T*>(out), static_cast<const T*>(out_grad),
                                   static_cast<T*>(x_grad)});
  });
}

void LogSoftmax(Target target, AxisView view, DType dtype, const void* x, void* out) {
  if (view.size() == 0) return;
  Floats::Visit(dtype, [&]<typename T>() {
    ForEachLine(target, view, SoftmaxBody<T, true>{static_cast<const T*>(x), static_cast<T*>(out)});
  });
}

void LogSoftmaxGrad(Target target, AxisView view, DType dtype, const void* x, const void* out_grad,
                    void* x_grad) {
  if (view.size() == 0) return;
  Floats::Visit(dtype, [&]<typename T>() {
    ForEachLine(target, view,
                LogSoftmaxGradBody<T>{static_cast<const T*>(x), static_cast<const T*>(out_grad),
                                      static_cast<T*>(x_grad)});
  });
}

void CrossEntropy(Target target, const CrossEntropyProblem& problem, const CrossEntropyArgs& args) {
  volatile int64_t bad_label = 0;
  volatile int64_t* record =
      target.device == Device::kCPU ? &bad_label : DeferredRecord(Deferred::kLabel);
  Floats::Visit(problem.dtype, [&]<typename T>() {
    ForEachLine(target, problem.view, CrossEntropyBody<T>{problem, args, record});
  });
  const int64_t label = bad_label;
  PLO_ENFORCE(label == 0, "Label must be from 0 to {}, or ignore_index ({}), got {}",
              problem.view.length - 1, problem.ignore_index, label);
}

}  // namespace plo::detail
