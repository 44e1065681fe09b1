#include "math/reduction/cross_entropy.h"

#include <cmath>
#include <limits>

#include "math/base/deferred_error.h"
#include "math/loops/on_target.h"

namespace plo::detail {
namespace {

// The softmax of one line.
template <typename T>
class Distribution {
 public:
  using Wide = Compute<T>;

  PLO_HOST_DEVICE Distribution(const Line& line, const T* x)
      : x_(x), peak_(line.Max([&](int64_t c) -> Wide { return x[line.At(c)]; })) {
    // The peak's term of 1 is kept apart, as it would round away the others when it is near
    // certain.
    const double others = line.Sum([&](int64_t c) {
      const Wide distance = x[line.At(c)] - peak_;
      return distance == 0 ? 0 : std::exp(distance);
    });
    const double rest = others + (line.Sum([&](int64_t c) { return x[line.At(c)] == peak_; }) - 1);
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

template <typename T>
struct CrossEntropyBody {
  using Wide = Compute<T>;

  CrossEntropyProblem problem;
  CrossEntropyArgs args;
  volatile int64_t* bad_label;

  PLO_HOST_DEVICE static Wide Get(const void* tensor, int64_t i) {
    return static_cast<const T*>(tensor)[i];
  }
  PLO_HOST_DEVICE static void Set(void* tensor, int64_t i, double value) {
    static_cast<T*>(tensor)[i] = Narrow<T>(value);
  }

  PLO_HOST_DEVICE void operator()(const Line& line) const {
    const Distribution<T> distribution(line, static_cast<const T*>(args.logits));
    const bool soft = problem.label_dtype == problem.dtype;
    double loss = 0, mass = 0;
    int64_t label = -1;
    if (soft) {
      mass = line.Sum([&](int64_t c) { return Get(args.label, line.At(c)); });
      loss = line.Sum([&](int64_t c) {
        const Wide weight = Get(args.label, line.At(c));
        return weight == 0 ? 0 : weight * distribution.Surprise(line.At(c));
      });
    } else {
      label = problem.label_dtype == DType::kInt64
                  ? static_cast<const int64_t*>(args.label)[line.number()]
                  : static_cast<const int32_t*>(args.label)[line.number()];
      const bool counts = label != problem.ignore_index,
                 valid = label >= 0 && label < line.length();
      if (counts && !valid) *bad_label = label;
      if (counts) loss = valid ? distribution.Surprise(line.At(label)) : NAN;
      mass = counts && valid ? 1 : 0;
    }
    if (args.loss != nullptr && line.leads()) Set(args.loss, line.number(), loss);
    if (args.softmax == nullptr && args.loss_grad == nullptr) return;

    const Wide upstream = args.loss_grad == nullptr ? 0 : Get(args.loss_grad, line.number());
    line.ForEach([&](int64_t c) {
      const int64_t i = line.At(c);
      const Wide probability = distribution.Probability(i);
      if (args.softmax != nullptr) Set(args.softmax, i, probability);
      if (args.label_grad != nullptr) Set(args.label_grad, i, upstream * distribution.Surprise(i));
      if (args.logits_grad == nullptr) return;
      const Wide weight = soft ? Get(args.label, i) : static_cast<Wide>(c == label);
      Set(args.logits_grad, i,
          !soft && mass == 0 ? 0 : upstream * distribution.Slope(i, probability, weight, mass));
    });
  }
};

}  // namespace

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
