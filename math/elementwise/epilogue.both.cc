#include "math/elementwise/epilogue.h"

#include "math/elementwise/activated.h"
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

struct GatedValue {
  template <typename Wide>
  PLO_HOST_DEVICE Wide operator()(Wide x, Wide gate) const {
    return x * gate;
  }
};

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

}  // namespace

void FinishLayer(Target target, DType dtype, AxisView view, const void* bias, const void* residual,
                 FusedActivation activation, Bounds bounds, void* data) {
  const bool activates = activation.kind != FusedActivation::kNone;
  // Every activation with every choice of terms would take too long to build.
  if (bias != nullptr || residual != nullptr || (!activates && bounds.any()))
    AddAndClip(target, dtype, view, bias, residual, activates ? Bounds() : bounds, data);
  Floats::Visit(dtype, [&]<typename T>() {
    VisitActivated<T>(activation, bounds, [&](auto function) {
      Map(target, view.size(), function, static_cast<T*>(data), static_cast<const T*>(data));
    });
  });
}

void ApplyGate(Target target, DType dtype, int64_t samples, AxisView sample, const void* x,
               const void* gate, void* out) {
  const StridedIndex index = StridedIndex::Broadcast(
      {samples, 1, sample.length, 1}, {samples, sample.outer, sample.length, sample.inner});
  Floats::Visit(dtype, [&]<typename T>() {
    Map(target, samples * sample.size(), GatedValue(), static_cast<T*>(out),
        static_cast<const T*>(x), Strided{static_cast<const T*>(gate), index});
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
