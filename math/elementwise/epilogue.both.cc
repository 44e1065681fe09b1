#include "math/elementwise/epilogue.h"

#include "math/loops/on_target.h"

namespace plo::detail {
namespace {

template <typename Wide>
struct ClippedSum {
  template <typename... Terms>
  PLO_HOST_DEVICE Wide operator()(Terms... terms) const {
    return clip((... + terms));
  }

  Clipper<Wide> clip;
};

template <typename Wide>
struct ClippedAffine {
  PLO_HOST_DEVICE Wide operator()(Wide x, Wide scale, Wide bias) const {
    return clip(x * scale + bias);
  }

  Clipper<Wide> clip;
};

}  // namespace

void AddAndClip(Target target, DType dtype, AxisView view, const void* bias, const void* residual,
                Bounds bounds, void* data) {
  const StridedIndex channels = StridedIndex::Along(view);
  Floats::Visit(dtype, [&]<typename T>() {
    const auto add = [&](auto... terms) {
      Map(target, view.size(), ClippedSum<Compute<T>>{ClipperOf<T>(bounds)}, static_cast<T*>(data),
          static_cast<const T*>(data), terms...);
    };
    const Strided biases{static_cast<const T*>(bias), channels};
    const auto* residuals = static_cast<const T*>(residual);
    if (bias == nullptr) return residual == nullptr ? add() : add(residuals);
    residual == nullptr ? add(biases) : add(biases, residuals);
  });
}

void ScaleAndClip(Target target, DType dtype, AxisView view, const void* x, const void* scale,
                  const void* bias, Bounds bounds, void* out) {
  const StridedIndex channels = StridedIndex::Along(view);
  Floats::Visit(dtype, [&]<typename T>() {
    using Wide = Compute<T>;
    Map(target, view.size(), ClippedAffine<Wide>{ClipperOf<T>(bounds)}, static_cast<T*>(out),
        static_cast<const T*>(x), Strided{static_cast<const Wide*>(scale), channels},
        Strided{static_cast<const Wide*>(bias), channels});
  });
}

}  // namespace plo::detail
