#include <vector>

#include "math/cuda/cudnn.h"
#include "math/pooling/library_limits.h"

namespace plo::detail::cudnn {
namespace {

std::optional<Decline> CheckLimits(const PoolingProblem& p) {
  if (auto decline = CheckLibraryLimits(p)) return decline;
  for (const Axis& axis : {p.d, p.h, p.w}) {
    if (axis.dilation != 1) return Decline("it has no dilation");
    // Only the number of windows shows the padding at the end.
    const math::Window<> symmetric{axis.ksize, axis.stride, 1, axis.pad_begin, axis.pad_begin};
    if (math::OutputSize(axis.input, symmetric) != axis.output) {
      return Decline("it pads both sides alike and rounds down, which gives another output size");
    }
  }
  if (const std::string& failure = GetApi().library.failure(); !failure.empty()) {
    return Decline("cuDNN cannot be loaded: {}", failure);
  }
  return std::nullopt;
}

// The descriptors of one problem. They never change, so none can go stale.
class Pooling {
 public:
  explicit Pooling(const PoolingProblem& p) : p_(p), axes_{p.h, p.w} {
    if (!p.d.IsAbsent()) axes_.insert(axes_.begin(), p.d);
    std::vector<int> window, padding, stride;
    for (const Axis& axis : axes_) {
      window.push_back(static_cast<int>(axis.ksize));
      padding.push_back(static_cast<int>(axis.pad_begin));
      stride.push_back(static_cast<int>(axis.stride));
    }
    const auto average = p.exclusive ? CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING
                                     : CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING;
    const Api& api = GetApi();
    pooling_ = Create(api.cudnnCreatePoolingDescriptor, api.cudnnDestroyPoolingDescriptor);
    Check(api.cudnnSetPoolingNdDescriptor(
        pooling_.get(), p.type == PoolingType::kMax ? CUDNN_POOLING_MAX_DETERMINISTIC : average,
        p.propagate_nan ? CUDNN_PROPAGATE_NAN : CUDNN_NOT_PROPAGATE_NAN,
        static_cast<int>(axes_.size()), window.data(), padding.data(), stride.data()));
    // A tensor must stay under 2^31 elements, and a batch within a grid's second dimension.
    const int64_t sample = Max(p.input_plane(), p.output_plane()) * p.inner;
    const int64_t most = Min(INT32_MAX / sample, 65535);
    for (int64_t first = 0; first < p.outer; first += most) {
      const int64_t count = Min(most, p.outer - first);
      parts_.push_back({first, Describe(count, &Axis::input), Describe(count, &Axis::output)});
    }
  }

  void Forward(const PoolingForwardArgs& args) const {
    for (const Part& part : parts_) {
      Check(GetApi().cudnnPoolingForward(HandleOn(args.stream), pooling_.get(), Scalar(p_.dtype, 1),
                                         part.input.get(), Input(part, args.x), Scalar(p_.dtype, 0),
                                         part.output.get(), Output(part, args.out)));
    }
  }

  void Backward(const PoolingBackwardArgs& args) const {
    // An average reads neither x nor out, but they may not be null.
    const bool max = p_.type == PoolingType::kMax;
    for (const Part& part : parts_) {
      Check(GetApi().cudnnPoolingBackward(
          HandleOn(args.stream), pooling_.get(), Scalar(p_.dtype, 1), part.output.get(),
          Output(part, max ? args.out : args.out_grad), part.output.get(),
          Output(part, args.out_grad), part.input.get(), Input(part, max ? args.x : args.x_grad),
          Scalar(p_.dtype, 0), part.input.get(), Input(part, args.x_grad)));
    }
  }

 private:
  struct Part {
    int64_t first;
    std::shared_ptr<cudnnTensorStruct> input, output;
  };

  std::shared_ptr<cudnnTensorStruct> Describe(int64_t count, int64_t Axis::* size) const {
    // Channels-first planes are the channels of one sample.
    const bool planes = p_.inner == 1;
    std::vector<int> sizes(axes_.size() + 2), strides(sizes.size());
    int64_t step = p_.inner;
    for (size_t i = axes_.size(); i-- > 0; step *= axes_[i].*size) {
      sizes[i + 2] = static_cast<int>(axes_[i].*size);
      strides[i + 2] = static_cast<int>(step);
    }
    sizes[0] = static_cast<int>(planes ? 1 : count);
    sizes[1] = static_cast<int>(planes ? count : p_.inner);
    strides[0] = static_cast<int>(planes ? count * step : step);
    strides[1] = static_cast<int>(planes ? step : 1);
    const Api& api = GetApi();
    auto tensor = Create(api.cudnnCreateTensorDescriptor, api.cudnnDestroyTensorDescriptor);
    Check(api.cudnnSetTensorNdDescriptor(tensor.get(), TypeOf(p_.dtype),
                                         static_cast<int>(sizes.size()), sizes.data(),
                                         strides.data()));
    return tensor;
  }

  void* Input(const Part& part, const void* tensor) const {
    return At(tensor, part.first * p_.input_plane());
  }
  void* Output(const Part& part, const void* tensor) const {
    return At(tensor, part.first * p_.output_plane());
  }

  void* At(const void* tensor, int64_t position) const {
    return static_cast<std::byte*>(const_cast<void*>(tensor)) +
           position * p_.inner * SizeOf(p_.dtype);
  }

  PoolingProblem p_;
  std::vector<Axis> axes_;  // Outermost first, as cuDNN lists them.
  std::shared_ptr<cudnnPoolingStruct> pooling_;
  std::vector<Part> parts_;
};

}  // namespace

PlanOr<ForwardPlan> PlanPoolingForward(const PoolingProblem& problem) {
  if (auto decline = CheckLimits(problem)) return *decline;
  return std::make_shared<ForwardPlan>(
      ForwardPlan{{}, [pooling = Pooling(problem)](const auto& args) { pooling.Forward(args); }});
}

PlanOr<BackwardPlan> PlanPoolingBackward(const PoolingProblem& problem) {
  if (auto decline = CheckLimits(problem)) return *decline;
  const bool max = problem.type == PoolingType::kMax;
  return std::make_shared<BackwardPlan>(
      BackwardPlan{{.reads_x = max, .reads_out = max},
                   [pooling = Pooling(problem)](const auto& args) { pooling.Backward(args); }});
}

}  // namespace plo::detail::cudnn
