#pragma once

// Loops in which a call takes a bundle: several channels at one position. They share the work of
// finding what that position reads.

#include "math/base/unroll.h"
#include "math/loops/on_target.h"
#include "math/loops/planes.h"
#include "math/sampling/bundle_widths.h"

namespace plo::detail {

enum class Spacing : uint8_t {
  kAdjacent,  // And aligned.
  kApart,
  kApartAndFewer,  // The last bundle of a position may be short.
};

// A value for each channel of a bundle, at first 0.
template <typename T, int kChannels, Spacing kSpacing>
struct Bundle {
  using Real = Compute<T>;
  static constexpr int kCount = kChannels;

  struct alignas(16) Adjacent {
    T values[kCount];
  };

  PLO_HOST_DEVICE bool Has(int k) const { return kSpacing != Spacing::kApartAndFewer || k < count; }

  // Calls visit(k, value) for the channels that lie `step` apart from `at` on.
  template <typename F>
  PLO_HOST_DEVICE void Read(const T* at, int64_t step, const F& visit) const {
    if constexpr (kSpacing == Spacing::kAdjacent) {
#ifdef __CUDA_ARCH__
      const auto run = *reinterpret_cast<const Adjacent*>(at);
      at = run.values;
#endif
      PLO_UNROLL
      for (int k = 0; k < kCount; ++k) visit(k, static_cast<Real>(at[k]));
    } else {
      PLO_UNROLL
      for (int k = 0; k < kCount; ++k) {
        if (Has(k)) visit(k, static_cast<Real>(at[k * step]));
      }
    }
  }

  PLO_HOST_DEVICE void Add(Real weight, const T* at, int64_t step) {
    Read(at, step, [&](int k, Real value) { values[k] += weight * value; });
  }

  PLO_HOST_DEVICE void Store(T* at, int64_t step) const {
    if constexpr (kSpacing == Spacing::kAdjacent) {
#ifdef __CUDA_ARCH__
      Adjacent run;
      PLO_UNROLL
      for (int k = 0; k < kCount; ++k) run.values[k] = Narrow<T>(values[k]);
      *reinterpret_cast<Adjacent*>(at) = run;
#else
      for (int k = 0; k < kCount; ++k) at[k] = Narrow<T>(values[k]);
#endif
    } else {
      PLO_UNROLL
      for (int k = 0; k < kCount; ++k) {
        if (Has(k)) at[k * step] = Narrow<T>(values[k]);
      }
    }
  }

  int count;
  Real values[kCount] = {};
};

template <typename T>
using PlainBundle = Bundle<T, 4, Spacing::kApartAndFewer>;

template <typename B, typename Body>
struct BundleCall {
  PLO_HOST_DEVICE void operator()(int64_t i) const {
    Planes::Place place = bundles.Locate(i);
    place.channel *= B::kCount;
    body(B{static_cast<int>(Min(channels - place.channel, B::kCount))}, place);
  }

  Planes bundles;
  int64_t channels;
  Body body;
};

// Calls body(bundle, place) for each bundle of the planes, or with `only_first` for the first of
// each position. All tensors that the body reads must have the planes' channels and layout.
// Without kTuned there is only the plain bundle, and so less to compile.
template <typename T, bool kTuned, typename Body>
void ForEachBundle(Target target, const Planes& planes, const Body& body, bool only_first = false) {
  const auto call_for = [&]<typename B>(B /*bundle*/) {
    Planes bundles = planes;
    bundles.channels = only_first ? 1 : CeilDiv(planes.channels, B::kCount);
    return BundleCall<B, Body>{bundles, planes.channels, body};
  };
#ifdef __CUDACC__
  if (target.device == Device::kCUDA) {
    const auto launch = [&](const auto& call) {
      cuda::ForEachIndex(call.bundles.size(), target.stream, call);
    };
    if constexpr (kTuned && sizeof(T) < 8) {
      if (planes.last && planes.channels % kGpuBundle == 0)
        return launch(call_for(Bundle<T, kGpuBundle, Spacing::kAdjacent>{}));
      if (!planes.last && planes.channels % 16 == 0)
        return launch(call_for(Bundle<T, 16, Spacing::kApart>{}));
    }
    return launch(call_for(PlainBundle<T>{}));
  }
#endif
  const auto run = [&]<bool kVectorizes>(const auto& call) {
    const int threads = cpu::ThreadsFor(16 * static_cast<double>(planes.size()));
    cpu::ParallelFor(call.bundles.size(), threads, [&](int64_t begin, int64_t end, int) {
      cpu::WithWidestVectors<kVectorizes>([&] {
        const auto local = call;  // Which the stores cannot alias.
        for (int64_t i = begin; i < end; ++i) local(i);
      });
    });
  };
  if constexpr (kTuned && std::is_same_v<T, float>) {
    if (planes.last && planes.channels % kCpuBundle == 0)
      return run.template operator()<true>(call_for(Bundle<T, kCpuBundle, Spacing::kAdjacent>{}));
  }
  run.template operator()<kTuned && std::is_same_v<T, float>>(call_for(PlainBundle<T>{}));
}

}  // namespace plo::detail
