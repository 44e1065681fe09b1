#include "math/elementwise/elementwise.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "math/loops/loops.h"

namespace plo::detail {
namespace {

template <typename Word>
struct FillBody {
  Word value;
  Word* out;

  PLO_HOST_DEVICE void operator()(int64_t i) const { out[i] = value; }
};

template <typename T>
struct ShareBody {
  const T* scalar;
  Widened<T> count;
  T* out;

  PLO_HOST_DEVICE void operator()(int64_t i) const { out[i] = Narrow<T>(*scalar / count); }
};

// Adds a batch of inputs. Between batches the sums rest, unrounded, in `carried`.
template <typename T>
struct AddBody {
  static constexpr size_t kBatch = 8;
  using Sum = Wrapping<T>;

  std::array<const T*, kBatch> inputs;
  int count;
  bool first, last;
  Sum* carried;
  T* out;

  PLO_HOST_DEVICE void operator()(int64_t i) const {
    auto sum = static_cast<Sum>(inputs[0][i]);
    if (!first) sum += carried[i];
    for (int k = 1; k < count; ++k) sum += static_cast<Sum>(inputs[k][i]);
    if (last) {
      out[i] = Narrow<T>(sum);
    } else {
      carried[i] = sum;
    }
  }
};

// Only a sum of float64s can overflow, so that type has a second one, of shrunk terms.
template <typename T>
struct MeanBody {
  static constexpr int kSums = sizeof(T) == 8 ? 2 : 1;
  static constexpr double kShrink = 0x1p-64;

  const T* x;
  double count;
  T* out;

  PLO_HOST_DEVICE std::array<double, kSums> Terms(int64_t i, int64_t /*c*/) const {
    std::array<double, kSums> terms{{x[i]}};
    if constexpr (kSums == 2) terms[1] = x[i] * kShrink;
    return terms;
  }

  PLO_HOST_DEVICE void Finish(int64_t /*c*/, std::array<double, kSums> sums) const {
    *out = Narrow<T>(std::isfinite(sums[0]) ? sums[0] / count : sums.back() / count / kShrink);
  }
};

template <typename T>
struct ScaleBody {
  const T* x;
  Widened<T> before, factor, after;
  T* out;

  PLO_HOST_DEVICE void operator()(int64_t i) const {
    out[i] = Narrow<T>((x[i] + before) * factor + after);
  }
};

template <typename T, bool kLeaks>
struct RectifyBody {
  const T *signs, *values;
  Widened<T> slope;
  T* out;

  PLO_HOST_DEVICE void operator()(int64_t i) const {
    const Widened<T> value = values[i];
    if constexpr (kLeaks) {
      out[i] = Narrow<T>(value * (signs[i] <= 0 ? slope : 1));
    } else {
      out[i] = Narrow<T>(signs[i] <= 0 ? 0 : value);
    }
  }
};

template <typename From, typename To>
struct CastBody {
  const From* from;
  To* to;

  PLO_HOST_DEVICE void operator()(int64_t i) const {
    using Value = Widened<From>;
    const Value value = from[i];
    if constexpr (std::is_floating_point_v<Value> && std::is_integral_v<To> &&
                  !std::is_same_v<To, bool>) {
      constexpr To kLowest = std::numeric_limits<To>::min(),
                   kHighest = std::numeric_limits<To>::max();
      const bool low = value <= static_cast<Value>(kLowest);
      to[i] = value < static_cast<Value>(kHighest) ? (low ? kLowest : static_cast<To>(value))
                                                   : (value > 0 ? kHighest : 0);
    } else {
      to[i] = Narrow<To>(value);
    }
  }
};

}  // namespace

void Fill(Target target, size_t element_size, const void* value, void* out, int64_t count) {
  VisitWord(element_size, [&]<typename Word>() {
    FillBody<Word> body{0, static_cast<Word*>(out)};
    memcpy(&body.value, value, sizeof(Word));
    ForEach(target, count, body);
  });
}

void FillZeros(Target target, DType dtype, void* out, int64_t count) {
  const uint64_t zero = 0;
  Fill(target, SizeOf(dtype), &zero, out, count);
}

void FillWithShare(Target target, DType dtype, const void* scalar, void* out, int64_t count) {
  Floats::Visit(dtype, [&]<typename T>() {
    const ShareBody<T> body{static_cast<const T*>(scalar), static_cast<Widened<T>>(count),
                            static_cast<T*>(out)};
    if (target.device != Device::kCPU || count == 0) {
      ForEach(target, count, body);
      return;
    }
    body(0);
    Fill(target, sizeof(T), out, out, count);
  });
}

size_t AddWorkspace(DType dtype, size_t inputs, int64_t count) {
  return inputs <= AddBody<float>::kBatch ? 0 : count * std::max(SizeOf(dtype), sizeof(float));
}

void Add(Target target, DType dtype, const std::vector<const void*>& inputs, void* out,
         int64_t count, void* workspace) {
  Numbers::Visit(dtype, [&]<typename T>() {
    using Body = AddBody<T>;
    for (size_t done = 0; done < inputs.size(); done += Body::kBatch) {
      const size_t batch = std::min(Body::kBatch, inputs.size() - done);
      Body body{{},
                static_cast<int>(batch),
                done == 0,
                done + batch == inputs.size(),
                static_cast<typename Body::Sum*>(workspace),
                static_cast<T*>(out)};
      for (size_t k = 0; k < batch; ++k) body.inputs[k] = static_cast<const T*>(inputs[done + k]);
      ForEach(target, count, body);
    }
  });
}

size_t MeanWorkspace(int64_t count) { return AxisView{1, 1, count}.SumWorkspace(); }

void Mean(Target target, DType dtype, const void* x, int64_t count, void* out, void* workspace) {
  Floats::Visit(dtype, [&]<typename T>() {
    SumAcross(
        target, {1, 1, count},
        MeanBody<T>{static_cast<const T*>(x), static_cast<double>(count), static_cast<T*>(out)},
        workspace);
  });
}

void Scale(Target target, DType dtype, const void* x, double before, double factor, double after,
           void* out, int64_t count) {
  Floats::Visit(dtype, [&]<typename T>() {
    using Wide = Widened<T>;
    ForEach(
        target, count,
        ScaleBody<T>{static_cast<const T*>(x), static_cast<Wide>(before), static_cast<Wide>(factor),
                     static_cast<Wide>(after), static_cast<T*>(out)});
  });
}

void Rectify(Target target, DType dtype, const void* signs, const void* values, double slope,
             void* out, int64_t count) {
  Floats::Visit(dtype, [&]<typename T>() {
    VisitBool(slope != 0, [&]<bool kLeaks>() {
      ForEach(target, count,
              RectifyBody<T, kLeaks>{static_cast<const T*>(signs), static_cast<const T*>(values),
                                     static_cast<Widened<T>>(slope), static_cast<T*>(out)});
    });
  });
}

void Cast(Target target, DType from_dtype, const void* from, DType to_dtype, void* to,
          int64_t count) {
  AllTypes::Visit(from_dtype, [&]<typename From>() {
    AllTypes::Visit(to_dtype, [&]<typename To>() {
      ForEach(target, count,
              CastBody<From, To>{static_cast<const From*>(from), static_cast<To*>(to)});
    });
  });
}

}  // namespace plo::detail
