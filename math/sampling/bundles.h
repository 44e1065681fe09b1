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
  // On a multiprocessor. More would leave a thread too few registers.
  static constexpr int kBlocks = sizeof(T) == 8 ? 2 : (kSpacing == Spacing::kAdjacent ? 4 : 3);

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
      T read[kCount];
      PLO_UNROLL
      for (int k = 0; k < kCount; ++k) read[k] = Has(k) ? at[k * step] : T{};
#ifdef __CUDA_ARCH__
      // Keeps the compiler from using, and so waiting for, one load before it starts the next.
      __syncwarp(__activemask());
#endif
      PLO_UNROLL
      for (int k = 0; k < kCount; ++k) {
        if (Has(k)) visit(k, static_cast<Real>(read[k]));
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

// Renumbers a plane's positions, patch after patch. A GPU's block then reads a compact part of a
// warped image, and its threads find in the cache what their neighbours above and below have read.
class Patches {
 public:
  Patches() = default;
  Patches(int64_t positions, int64_t width, int64_t columns, int64_t rows)
      : width_(static_cast<int>(width)),
        columns_(static_cast<int>(columns)),
        by_band_(rows * width),
        by_patch_(rows * columns),
        by_columns_(columns),
        by_rest_(Max(width % columns, 1)),
        banded_(static_cast<int>(positions / (rows * width) * (rows * width))) {}

  PLO_HOST_DEVICE int64_t PositionOf(int64_t number) const {
    if (number >= banded_) return number;
    int band = static_cast<int>(number), patch = by_band_.Take(band), row = by_patch_.Take(patch);
    const int first = patch * columns_;
    const int column = first + columns_ <= width_ ? by_columns_.Take(row) : by_rest_.Take(row);
    return band * by_band_.divisor() + row * width_ + first + column;
  }

 private:
  int width_ = 1, columns_ = 1;
  Divider by_band_, by_patch_, by_columns_, by_rest_;
  int banded_ = 0;  // The rows after the last whole band stay as they are.
};

// How the calls of ForEachBundle are ordered, and which there are.
struct BundleOrder {
  int64_t width = 0;        // Of the planes, if they are to be taken in patches.
  bool only_first = false;  // Of each position's bundles.
};

template <typename B, typename Body>
struct BundleCall {
  static constexpr int kBlocks = B::kBlocks;

  PLO_HOST_DEVICE void operator()(int64_t i) const {
    Planes::Place place = bundles.Locate(i);
#ifdef __CUDA_ARCH__
    place.position = patches.PositionOf(place.position);
#endif
    place.channel *= B::kCount;
    body(B{static_cast<int>(Min(channels - place.channel, B::kCount))}, place);
  }

  Planes bundles;
  int64_t channels;
  Body body;
  Patches patches = {};
};

#ifdef __CUDACC__
inline constexpr int kBundleThreads = 256;

// Without a bound on the blocks, the compiler saves registers by waiting for each load in turn.
template <typename Call>
__global__ void __launch_bounds__(kBundleThreads, Call::kBlocks)
    BundleKernel(const __grid_constant__ Call call) {
  const int64_t count = call.bundles.size(), step = int64_t{gridDim.x} * kBundleThreads;
  for (int64_t i = int64_t{blockIdx.x} * kBundleThreads + threadIdx.x; i < count; i += step)
    call(i);
}
#endif

// Calls body(bundle, place) for each bundle of the planes. All tensors that the body reads must
// have the planes' channels and layout. Without kTuned there is only the plain bundle, and so less
// to compile.
template <typename T, bool kTuned, typename Body>
void ForEachBundle(Target target, const Planes& planes, const Body& body, BundleOrder order = {}) {
  const auto call_for = [&]<typename B>(B /*bundle*/) {
    Planes bundles = planes;
    bundles.channels = order.only_first ? 1 : CeilDiv(planes.channels, B::kCount);
    return BundleCall<B, Body>{bundles, planes.channels, body};
  };
#ifdef __CUDACC__
  if (target.device == Device::kCUDA) {
    const auto launch = [&](auto call) {
      const int64_t columns = planes.last ? 8 : cuda::kWarp, rows = 8;
      const int64_t blocks = CeilDiv(call.bundles.size(), kBundleThreads);
      if (order.width > columns && planes.positions >= order.width * rows &&
          planes.positions <= INT32_MAX) {
        call.patches = {planes.positions, order.width, columns, rows};
      }
      if (blocks == 0) return;
      cuda::Launch(BundleKernel<decltype(call)>, {Min(blocks, 1 << 14), kBundleThreads},
                   target.stream, call);
    };
    if constexpr (kTuned && sizeof(T) == 2) {
      if (planes.last && planes.channels % (2 * kGpuBundle) == 0)
        return launch(call_for(Bundle<T, 2 * kGpuBundle, Spacing::kAdjacent>{}));
    }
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
