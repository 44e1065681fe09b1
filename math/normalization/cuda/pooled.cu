// A thread takes four channels, and a few rows of windows in one column.

#include "math/normalization/pooled.h"

#include "math/base/unroll.h"
#include "math/cuda/launch.cuh"

namespace plo::detail::cuda {
namespace {

constexpr int kThreads = 128, kWidth = 4, kRows = 4;

template <typename V>
struct alignas(sizeof(V) < 8 ? kWidth * sizeof(V) : sizeof(V)) Pack {
  V values[kWidth];
};

// Some channels of one image of a tensor. If they are fewer than kWidth, the last one repeats.
template <typename V, bool kAdjacent>
class Channels {
 public:
  using Values = Pack<std::remove_const_t<V>>;

  PLO_HOST_DEVICE Channels(V* tensor, const Planes& planes, int64_t image, int64_t channel)
      : first_(tensor + planes.At(image, 0, channel)),
        step_(static_cast<int>(planes.position_step())),
        apart_(static_cast<int>(planes.channel_step())),
        last_(static_cast<int>(Min(planes.channels - channel, kWidth)) - 1) {}

  PLO_HOST_DEVICE Values Load(int position) const {
    const int at = position * step_;
    Values pack;
    if constexpr (kAdjacent) {
      pack = *reinterpret_cast<const Values*>(first_ + at);
    } else {
      PLO_UNROLL
      for (int i = 0; i < kWidth; ++i) pack.values[i] = first_[at + Offset(i)];
    }
    return pack;
  }

  PLO_HOST_DEVICE void Store(int position, const Values& pack) const {
    const int at = position * step_;
    if constexpr (kAdjacent) {
      *reinterpret_cast<Values*>(first_ + at) = pack;
    } else {
      PLO_UNROLL
      for (int i = 0; i < kWidth; ++i) first_[at + Offset(i)] = pack.values[i];
    }
  }

 private:
  PLO_HOST_DEVICE int Offset(int i) const {
    return kAdjacent ? i : (i < last_ ? i : last_) * apart_;
  }

  V* first_;
  int step_, apart_, last_;
};

template <int kCount, typename F>
PLO_HOST_DEVICE void Steps(const F& step) {
  PLO_UNROLL
  for (int i = 0; i < kCount; ++i) step(i);
}

// A chunk of those channels at kPixels positions.
template <typename T, int kPixels, int kFactors>
struct Pixels {
  using Real = Compute<T>;

  template <typename F>
  PLO_HOST_DEVICE void Each(const F& step) const {
    Steps<kPixels * kWidth>(step);
  }

  PLO_HOST_DEVICE const Real* in(int k) const { return k == kNormX ? x : upstream; }
  PLO_HOST_DEVICE Real* out() { return results; }
  PLO_HOST_DEVICE Real factor(int k, int i) const { return factors[k].values[i % kWidth]; }
  PLO_HOST_DEVICE int64_t position(int /*i*/) const { return 0; }

  PLO_HOST_DEVICE void Round(Real* values) const {
    Each([&](int i) { values[i] = Narrow<T>(values[i]); });
  }

  PLO_HOST_DEVICE void SetX(int pixel, const Pack<T>& pack) {
    Steps<kWidth>([&](int i) { x[pixel * kWidth + i] = pack.values[i]; });
  }

  // The table is [factor, image, channel], with one image if all share their factors.
  template <bool kAdjacent>
  PLO_HOST_DEVICE void SetFactors(const void* table, int64_t slots, int64_t channels, int64_t image,
                                  int64_t channel) {
    PLO_UNROLL
    for (int k = 0; k < kFactors; ++k) {
      const Channels<const Real, kAdjacent> row(static_cast<const Real*>(table) + k * slots,
                                                {1, 1, channels, true},
                                                slots == channels ? 0 : image, channel);
      factors[k] = row.Load(0);
    }
  }

  Pack<Real> factors[kFactors];
  Real x[kPixels * kWidth], upstream[kPixels * kWidth], results[kPixels * kWidth];
};

struct Shared {
  // The first channel, the column and the first row of a thread.
  struct Place {
    int64_t image, channel;
    int column, row;
  };

  Shared(const NormProblem& p, const void* factor_table, int64_t rows, int64_t columns)
      : pool(p.pool),
        activation(p.activation),
        factors(factor_table),
        slots(p.view.slots()),
        tasks{pool.in.images, CeilDiv(rows, kRows) * columns, CeilDiv(p.channels, kWidth),
              pool.in.last},
        task_columns(columns) {}

  PLO_HOST_DEVICE Place Locate(int64_t task) const {
    const Planes::Place at = tasks.Locate(task);
    const int64_t band = Quotient(at.position, task_columns);
    return {at.image, at.channel * kWidth, static_cast<int>(at.position - band * task_columns),
            static_cast<int>(band) * kRows};
  }

  NormPool pool;
  FusedActivation activation;
  const void* factors;
  int64_t slots;
  Planes tasks;
  int64_t task_columns;
};

PLO_HOST_DEVICE int Within(int position, int size) {
  return position < 0 ? 0 : (position < size ? position : size - 1);
}

// A tap outside the window or the image repeats the nearest one inside, and so never wins anew.
template <typename T, bool kAdjacent>
struct FindMaxima {
  using Real = Compute<T>;
  template <typename V>
  using Of = Channels<V, kAdjacent>;

  __device__ void operator()(int64_t task) const {
    const NormPool& p = s.pool;
    const Shared::Place at = s.Locate(task);
    const ResultPass pass{{s.activation, false, nullptr, nullptr}};
    Pixels<T, 3, ResultPass::kFactors> chunk;
    chunk.template SetFactors<kAdjacent>(s.factors, s.slots, p.in.channels, at.image, at.channel);
    const Of<const T> input(x, p.in, at.image, at.channel);
    const int left = 2 * at.column - p.padding;
    const int columns[3] = {Within(left, p.width), Within(left + 1, p.width),
                            Within(left + p.ksize - 1, p.width)};
#pragma unroll 1
    for (int row = at.row; row < at.row + kRows && row < p.out_height; ++row) {
      const int top = 2 * row - p.padding;
      Pack<T> loaded[3][3];
      PLO_UNROLL
      for (int a = 0; a < 3; ++a) {
        const int line = Within(top + (a < p.ksize ? a : 1), p.height);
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
              offer(i, (z > best[i]) | isnan(z));
            });
          }
        }
      }
      const auto store = [&](auto* tensor, const auto* values) {
        using V = std::remove_pointer_t<decltype(tensor)>;
        if (tensor == nullptr) return;
        Pack<V> pack;
        Steps<kWidth>([&](int i) { pack.values[i] = static_cast<V>(values[i]); });
        Of<V>(tensor, p.out(), at.image, at.channel).Store(row * p.out_width + at.column, pack);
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
template <typename T, bool kAdjacent>
struct SpreadGradient {
  using Real = Compute<T>;
  template <typename V>
  using Of = Channels<V, kAdjacent>;

  __device__ void operator()(int64_t task) const {
    const NormPool& p = s.pool;
    const Shared::Place at = s.Locate(task);
    const GradientPass pass{{s.activation, false, nullptr, nullptr}, from_running};
    Pixels<T, 4, GradientPass::kFactors> chunk;
    chunk.template SetFactors<kAdjacent>(s.factors, s.slots, p.in.channels, at.image, at.channel);
    const Of<const T> input(x, p.in, at.image, at.channel);
    const Of<const T> upstream(y_grad, p.out(), at.image, at.channel);
    const Of<const uint8_t> winners(taps, p.out(), at.image, at.channel);
    const Of<T> output(x_grad, p.in, at.image, at.channel);
    const int left = 2 * at.column - p.padding;
#pragma unroll 1
    for (int row = at.row; row < at.row + kRows && 2 * row - p.padding < p.height; ++row) {
      const int top = 2 * row - p.padding;
      Pack<T> loaded[4], given[4];
      Pack<uint8_t> won[4];
      PLO_UNROLL
      for (int k = 0; k < 4; ++k) {
        const int line = Within(top + k / 2, p.height);
        loaded[k] = input.Load(line * p.width + Within(left + k % 2, p.width));
        const int window = Within(row - 1 + k / 2, p.out_height) * p.out_width +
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
        Pack<T> pack;
        Steps<kWidth>([&](int i) { pack.values[i] = Narrow<T>(chunk.results[k * kWidth + i]); });
        output.Store(line * p.width + column, pack);
      }
    }
  }

  Shared s;
  const T *x, *y_grad;
  const uint8_t* taps;
  T* x_grad;
  bool from_running;
};

template <typename Body>
__global__ void __launch_bounds__(kThreads, sizeof(typename Body::Real) == 8 ? 1 : 5)
    PooledKernel(const __grid_constant__ Body body) {
  const int64_t task = int64_t{gridDim.x - 1 - blockIdx.x} * kThreads + threadIdx.x;
  if (task < body.s.tasks.size()) body(task);
}

template <typename T, bool kAdjacent>
void Run(const NormProblem& p, const PooledArgs& args, Stream stream) {
  const auto launch = [&]<typename Body>(const Body& body) {
    Launch(PooledKernel<Body>, {CeilDiv(body.s.tasks.size(), kThreads), kThreads}, stream, body);
  };
  const auto* x = static_cast<const T*>(args.x);
  auto* output = static_cast<T*>(args.output);
  if (args.y_grad == nullptr) {
    const Shared shared(p, args.factors, p.pool.out_height, p.pool.out_width);
    return launch(FindMaxima<T, kAdjacent>{shared, x, output, args.winners});
  }
  const auto patches = [&](int64_t size) { return CeilDiv(size + p.pool.padding, 2); };
  const Shared shared(p, args.factors, patches(p.pool.height), patches(p.pool.width));
  launch(SpreadGradient<T, kAdjacent>{shared, x, static_cast<const T*>(args.y_grad),
                                      args.winners.taps, output, p.from_running});
}

}  // namespace

void SweepPooled(const NormProblem& p, const PooledArgs& args, Stream stream) {
  Floats::Visit(p.dtype, [&]<typename T>() {
    if (p.pool.in.last && p.channels % kWidth == 0) return Run<T, (sizeof(T) < 8)>(p, args, stream);
    Run<T, false>(p, args, stream);
  });
}

}  // namespace plo::detail::cuda
