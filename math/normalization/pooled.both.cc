// A call takes a few channels, and a few rows of windows in one column.

#include "math/normalization/pooled.h"

#include "math/base/unroll.h"
#include "math/loops/on_target.h"

namespace plo::detail {
namespace {

constexpr int kRows = 4;
#ifdef __CUDA_ARCH__
constexpr bool kMovesPacks = true;
#else
constexpr bool kMovesPacks = false;
#endif

template <typename V, int kWidth>
struct alignas(kWidth == 4 && sizeof(V) < 8 ? 4 * sizeof(V) : sizeof(V)) Pack {
  V values[kWidth];
};

// Some channels of one image of a tensor. If they are fewer than kWidth, the last one repeats.
template <typename V, int kWidth, bool kAdjacent>
class Channels {
 public:
  using Values = Pack<std::remove_const_t<V>, kWidth>;

  PLO_HOST_DEVICE Channels(V* tensor, const Planes& planes, int64_t image, int64_t channel)
      : first_(tensor + planes.At(image, 0, channel)),
        step_(planes.position_step()),
        apart_(planes.channel_step()),
        last_(static_cast<int>(Min(planes.channels - channel, kWidth)) - 1) {}

  PLO_HOST_DEVICE Values Load(int64_t position) const {
    const V* at = first_ + position * step_;
    Values pack;
    if constexpr (kAdjacent && kMovesPacks) {
      pack = *reinterpret_cast<const Values*>(at);
    } else {
      PLO_UNROLL
      for (int i = 0; i < kWidth; ++i) pack.values[i] = at[Offset(i)];
    }
    return pack;
  }

  PLO_HOST_DEVICE void Store(int64_t position, const Values& pack) const {
    V* at = first_ + position * step_;
    if constexpr (kAdjacent && kMovesPacks) {
      *reinterpret_cast<Values*>(at) = pack;
    } else {
      PLO_UNROLL
      for (int i = 0; i < kWidth; ++i) at[Offset(i)] = pack.values[i];
    }
  }

 private:
  PLO_HOST_DEVICE int64_t Offset(int i) const {
    return kAdjacent ? i : (i < last_ ? i : last_) * apart_;
  }

  V* first_;
  int64_t step_, apart_;
  int last_;
};

// On a GPU the steps are unrolled, and on the CPU vectorised.
template <int kCount, typename F>
PLO_HOST_DEVICE void Steps(const F& step) {
#ifdef __CUDA_ARCH__
#pragma unroll
#else
  PLO_SIMD
#endif
  for (int i = 0; i < kCount; ++i) step(i);
}

// A chunk of those channels at kPixels positions.
template <typename T, int kWidth, int kPixels, int kFactors>
struct Pixels {
  using Real = Compute<T>;
  // A vector loop wants a factor for each element, and a GPU's thread few registers.
  static constexpr int kSpan = kWidth == 4 ? kWidth : kPixels * kWidth;

  template <typename F>
  PLO_HOST_DEVICE void Each(const F& step) const {
    Steps<kPixels * kWidth>(step);
  }

  PLO_HOST_DEVICE const Real* in(int k) const { return k == kNormX ? x : upstream; }
  PLO_HOST_DEVICE Real* out() { return results; }
  PLO_HOST_DEVICE Real factor(int k, int i) const {
    return factors[k][kSpan == kWidth ? i % kWidth : i];
  }
  PLO_HOST_DEVICE int64_t position(int /*i*/) const { return 0; }

  PLO_HOST_DEVICE void Round(Real* values) const {
    Each([&](int i) { values[i] = Narrow<T>(values[i]); });
  }

  PLO_HOST_DEVICE void SetX(int pixel, const Pack<T, kWidth>& pack) {
    Steps<kWidth>([&](int i) { x[pixel * kWidth + i] = pack.values[i]; });
  }

  // The table is [factor, image, channel], with one image if all share their factors.
  template <bool kAdjacent>
  PLO_HOST_DEVICE void SetFactors(const void* table, int64_t slots, int64_t channels, int64_t image,
                                  int64_t channel) {
    PLO_UNROLL
    for (int k = 0; k < kFactors; ++k) {
      const Channels<const Real, kWidth, kAdjacent> row(static_cast<const Real*>(table) + k * slots,
                                                        {1, 1, channels, true},
                                                        slots == channels ? 0 : image, channel);
      const Pack<Real, kWidth> pack = row.Load(0);
      for (int first = 0; first < kSpan; first += kWidth)
        Steps<kWidth>([&](int i) { factors[k][first + i] = pack.values[i]; });
    }
  }

  Real factors[kFactors][kSpan];
  Real x[kPixels * kWidth], upstream[kPixels * kWidth], results[kPixels * kWidth];
};

struct Shared {
  // The first channel, the column and the first row of a call.
  struct Place {
    int64_t image, channel;
    int column, row;
  };

  Shared(const NormProblem& p, const void* factor_table, int64_t rows, int64_t columns, int width)
      : pool(p.pool),
        activation(p.activation),
        factors(factor_table),
        slots(p.view.slots()),
        tasks{pool.in.images, CeilDiv(rows, kRows) * columns, CeilDiv(p.channels, width),
              pool.in.last},
        task_columns(columns) {}

  PLO_HOST_DEVICE Place Locate(int64_t task, int width) const {
    const Planes::Place at = tasks.Locate(task);
    const int64_t band = Quotient(at.position, task_columns);
    return {at.image, at.channel * width, static_cast<int>(at.position - band * task_columns),
            static_cast<int>(band) * kRows};
  }

  NormPool pool;
  NormActivation activation;
  const void* factors;
  int64_t slots;
  Planes tasks;
  int64_t task_columns;
};

PLO_HOST_DEVICE int Within(int position, int size) {
  return position < 0 ? 0 : (position < size ? position : size - 1);
}

// A tap outside the window or the image repeats the nearest one inside, and so never wins anew.
template <typename T, int kWidth, bool kAdjacent>
struct FindMaxima {
  using Real = Compute<T>;
  template <typename V>
  using Of = Channels<V, kWidth, kAdjacent>;

  PLO_HOST_DEVICE void operator()(int64_t task) const {
    const NormPool& p = s.pool;
    const Shared::Place at = s.Locate(task, kWidth);
    const ResultPass pass{{s.activation, false, nullptr, nullptr}};
    Pixels<T, kWidth, 3, ResultPass::kFactors> chunk;
    chunk.template SetFactors<kAdjacent>(s.factors, s.slots, p.in.channels, at.image, at.channel);
    const Of<const T> input(x, p.in, at.image, at.channel);
    const int left = 2 * at.column - p.padding;
    const int columns[3] = {Within(left, p.width), Within(left + 1, p.width),
                            Within(left + p.ksize - 1, p.width)};
    for (int row = at.row; row < at.row + kRows && row < p.out_height; ++row) {
      const int top = 2 * row - p.padding;
      Pack<T, kWidth> loaded[3][3];
      PLO_UNROLL
      for (int a = 0; a < 3; ++a) {
        const int64_t line = Within(top + (a < p.ksize ? a : 1), p.height);
        PLO_UNROLL
        for (int b = 0; b < 3; ++b) loaded[a][b] = input.Load(line * p.width + columns[b]);
      }
      Real best[kWidth], winner[kWidth];
      int tap[kWidth];
      PLO_UNROLL
      for (int a = 0; a < 3; ++a) {
        if (a == 2 && p.ksize == 2) break;
        PLO_UNROLL
        for (int b = 0; b < 3; ++b) chunk.SetX(b, loaded[a][b]);
        pass(chunk);
        chunk.Round(chunk.results);
        PLO_UNROLL
        for (int b = 0; b < 3; ++b) {
          const int own = 3 * (Within(top + a, p.height) - top) + (columns[b] - left);
          const auto offer = [&](int i, bool wins) {
            best[i] = wins ? chunk.results[b * kWidth + i] : best[i];
            winner[i] = wins ? chunk.x[b * kWidth + i] : winner[i];
            tap[i] = wins ? own : tap[i];
          };
          if (a + b == 0) {
            Steps<kWidth>([&](int i) { offer(i, true); });
          } else {
            Steps<kWidth>([&](int i) {
              const Real z = chunk.results[b * kWidth + i];
              offer(i, (z > best[i]) | (z != z));
            });
          }
        }
      }
      const auto store = [&](auto* tensor, const auto* values) {
        using V = std::remove_pointer_t<decltype(tensor)>;
        if (tensor == nullptr) return;
        Pack<V, kWidth> pack;
        Steps<kWidth>([&](int i) { pack.values[i] = static_cast<V>(values[i]); });
        Of<V>(tensor, p.out(), at.image, at.channel)
            .Store(int64_t{row} * p.out_width + at.column, pack);
      };
      store(y, best);
      store(static_cast<T*>(winners.x), winner);
      store(winners.taps, tap);
    }
  }

  Shared s;
  const T* x;
  T* y;
  NormWinners winners;
};

// Its rows and columns are those of patches. A patch is the 2 x 2 elements at which a window
// starts, and lies within at most that window and the three before it.
template <typename T, int kWidth, bool kAdjacent>
struct SpreadGradient {
  using Real = Compute<T>;
  template <typename V>
  using Of = Channels<V, kWidth, kAdjacent>;

  PLO_HOST_DEVICE void operator()(int64_t task) const {
    const NormPool& p = s.pool;
    const Shared::Place at = s.Locate(task, kWidth);
    const GradientPass pass{{s.activation, false, nullptr, nullptr}, from_running};
    Pixels<T, kWidth, 4, GradientPass::kFactors> chunk;
    chunk.template SetFactors<kAdjacent>(s.factors, s.slots, p.in.channels, at.image, at.channel);
    const Of<const T> input(x, p.in, at.image, at.channel);
    const Of<const T> upstream(y_grad, p.out(), at.image, at.channel);
    const Of<const uint8_t> winners(taps, p.out(), at.image, at.channel);
    const Of<T> output(x_grad, p.in, at.image, at.channel);
    const int left = 2 * at.column - p.padding;
    for (int row = at.row; row < at.row + kRows && 2 * row - p.padding < p.height; ++row) {
      const int top = 2 * row - p.padding;
      Pack<T, kWidth> loaded[4], given[4];
      Pack<uint8_t, kWidth> won[4];
      PLO_UNROLL
      for (int k = 0; k < 4; ++k) {
        const int64_t line = Within(top + k / 2, p.height);
        loaded[k] = input.Load(line * p.width + Within(left + k % 2, p.width));
        const int64_t window = int64_t{Within(row - 1 + k / 2, p.out_height)} * p.out_width +
                               Within(at.column - 1 + k % 2, p.out_width);
        given[k] = upstream.Load(window);
        won[k] = winners.Load(window);
      }
      chunk.Each([&](int i) { chunk.upstream[i] = 0; });
      PLO_UNROLL
      for (int k = 0; k < 4; ++k) {
        const int r = row - 1 + k / 2, c = at.column - 1 + k % 2;
        const bool exists = r >= 0 && r < p.out_height && c >= 0 && c < p.out_width;
        PLO_UNROLL
        for (int pixel = 0; pixel < 4; ++pixel) {
          const int a = pixel / 2 + 2 - k / 2 * 2, b = pixel % 2 + 2 - k % 2 * 2;
          if (a > 2 || b > 2) continue;
          const int own = exists ? 3 * a + b : -1;
          Steps<kWidth>([&](int i) {
            const Real term = given[k].values[i];
            chunk.upstream[pixel * kWidth + i] += won[k].values[i] == own ? term : 0;
          });
        }
        chunk.SetX(k, loaded[k]);
      }
      pass(chunk);
      PLO_UNROLL
      for (int k = 0; k < 4; ++k) {
        const int line = top + k / 2, column = left + k % 2;
        if (line < 0 || line >= p.height || column < 0 || column >= p.width) continue;
        Pack<T, kWidth> pack;
        Steps<kWidth>([&](int i) { pack.values[i] = Narrow<T>(chunk.results[k * kWidth + i]); });
        output.Store(int64_t{line} * p.width + column, pack);
      }
    }
  }

  Shared s;
  const T *x, *y_grad;
  const uint8_t* taps;
  T* x_grad;
  bool from_running;
};

// Runs the body that make<T, kWidth, kAdjacent>() gives.
template <typename Make>
void RunCalls([[maybe_unused]] Target target, const NormProblem& p, const Make& make) {
  if (p.view.size() == 0) return;
  Floats::Visit(p.dtype, [&]<typename T>() {
#ifdef __CUDACC__
    if (target.device == Device::kCUDA) {
      const auto launch = [&](const auto& body) {
        cuda::ForEachIndex(body.s.tasks.size(), target.stream, body);
      };
      if (p.pool.in.last && p.channels % 4 == 0)
        return launch(make.template operator()<T, 4, (sizeof(T) < 8)>());
      return launch(make.template operator()<T, 4, false>());
    }
#endif
    const auto run = [&](const auto& body) {
      const int threads = cpu::ThreadsFor(static_cast<double>(p.view.size()));
      cpu::ParallelFor(body.s.tasks.size(), threads, [&](int64_t begin, int64_t end, int) {
        cpu::WithWidestVectors<std::is_same_v<T, float>>([&] {
          const auto local = body;  // Which the stores cannot alias.
          for (int64_t task = begin; task < end; ++task) local(task);
        });
      });
    };
    if constexpr (std::is_same_v<T, float>) {
      if (p.pool.in.last && p.channels % 32 == 0)
        return run(make.template operator()<T, 32, true>());
    }
    run(make.template operator()<T, 4, false>());
  });
}

}  // namespace

void PoolResult(Target target, const NormProblem& p, const void* x, const void* factors, void* y,
                const NormWinners& winners) {
  RunCalls(target, p, [&]<typename T, int kWidth, bool kAdjacent>() {
    return FindMaxima<T, kWidth, kAdjacent>{
        {p, factors, p.pool.out_height, p.pool.out_width, kWidth},
        static_cast<const T*>(x),
        static_cast<T*>(y),
        winners};
  });
}

void PoolGradient(Target target, const NormProblem& p, const void* x, const void* factors,
                  const uint8_t* taps, const void* y_grad, void* x_grad) {
  const auto patches = [&](int64_t size) { return CeilDiv(size + p.pool.padding, 2); };
  RunCalls(target, p, [&]<typename T, int kWidth, bool kAdjacent>() {
    return SpreadGradient<T, kWidth, kAdjacent>{
        {p, factors, patches(p.pool.height), patches(p.pool.width), kWidth},
        static_cast<const T*>(x),
        static_cast<const T*>(y_grad),
        taps,
        static_cast<T*>(x_grad),
        p.from_running};
  });
}

}  // namespace plo::detail
