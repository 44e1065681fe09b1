// Inference in strict float32, channels-first: y as a product of windows and a packed filter, with
// all that is fused. A small layer's sums are cut into parts, so that it still fills the GPU, and a
// second launch adds those in order.

#include <algorithm>

#include "math/conv/planners.h"
#include "math/cuda/launch.cuh"

namespace plo::detail::cuda {
namespace {

constexpr int kDepth = 16;      // The terms of a sum that a block takes at a time.
constexpr int kOutputRun = 64;  // The packed filter is [terms, outputs], with zeros to whole runs.

// An Axis in 32 bits.
struct Side {
  explicit Side(const Axis& axis)
      : input(static_cast<int>(axis.input)),
        stride(static_cast<int>(axis.stride)),
        dilation(static_cast<int>(axis.dilation)),
        pad(static_cast<int>(axis.pad_begin)),
        outputs(axis.output),
        taps(axis.ksize) {}

  int input, stride, dilation, pad;
  Divider outputs, taps;
};

struct Layer {
  int pixels, outputs, terms, packed_outputs, x_plane, part_terms;
  Side sides[3];  // The innermost first.
  Divider y_plane, inputs, pixel_tiles, parts;
  FusedActivation activation;
  Clipper<float> clip;
};

struct Tensors {
  const float *x, *filter, *bias, *residual;
  float *y, *parts;
};

// Four adjacent pixels of one output channel.
struct Quad {
  template <typename F>
  __device__ void Each(const F& visit) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) visit(i);
  }

  alignas(16) float value[4];
};

__device__ void Finish(const Layer& layer, const Tensors& tensors, int pixel, int output,
                       Quad quad) {
  int at[4];
  quad.Each([&](int i) {
    int sample = min(pixel + i, layer.pixels - 1);
    const int position = layer.y_plane.Take(sample);
    at[i] = (sample * layer.outputs + output) * layer.y_plane.divisor() + position;
    if (tensors.bias != nullptr) quad.value[i] += tensors.bias[output];
    if (tensors.residual != nullptr) quad.value[i] += tensors.residual[at[i]];
  });
  layer.activation.Apply(quad, quad.value);
  quad.Each([&](int i) { quad.value[i] = layer.clip(quad.value[i]); });
  if (layer.y_plane.divisor() % 4 == 0) {
    *reinterpret_cast<Quad*>(tensors.y + at[0]) = quad;
    return;
  }
  quad.Each([&](int i) {
    if (pixel + i < layer.pixels) tensors.y[at[i]] = quad.value[i];
  });
}

__host__ __device__ int QuadsOf(const Layer& layer) { return (layer.pixels + 3) / 4; }

// A block makes kPixels x kOutputs results, and a thread kRows x kColumns quads of them.
template <int kPixels, int kOutputs, int kRows, int kColumns>
struct Tile {
  static constexpr int kAcross = kPixels / (4 * kRows), kDown = kOutputs / (4 * kColumns);
  static constexpr int kThreads = kAcross * kDown;
  static constexpr int kBlockPixels = kPixels, kBlockOutputs = kOutputs;
  static constexpr int kXLoads = kPixels * kDepth / kThreads;
  static constexpr int kFilterLoads = kOutputs / 4 * kDepth / kThreads;

  struct Stage {
    Quad x[kDepth][kPixels / 4], filter[kDepth][kOutputs / 4];
  };

  // A thread brings terms that follow each other, for one pixel.
  class Loader {
   public:
    __device__ Loader(const Layer& layer, const Tensors& tensors, int first_pixel, int first_output)
        : layer_(layer), filter_(tensors.filter + first_output) {
      int sample = min(first_pixel + Thread() % kPixels, layer.pixels - 1);
      int position = layer.y_plane.Take(sample);
#pragma unroll
      for (int axis = 0; axis < 3; ++axis) {
        const Side& side = layer.sides[axis];
        starts_[axis] = side.outputs.Take(position) * side.stride - side.pad;
      }
      x_ = tensors.x + sample * layer.inputs.divisor() * layer.x_plane;
    }

    // Terms go by channel within a tap, so a thread mostly stays with one tap.
    __device__ void Fetch(int first_term) {
      int tap = first_term + Thread() / kPixels * kXLoads;
      int channel = layer_.inputs.Take(tap);
      const int plane = layer_.x_plane, inputs = layer_.inputs.divisor();
      if (channel + kXLoads <= inputs) {
        const int at = PlaceOf(tap);
        const float* from = x_ + channel * plane + at;
#pragma unroll
        for (int i = 0; i < kXLoads; ++i, from += plane) values_[i] = at < 0 ? 0 : __ldg(from);
      } else {
#pragma unroll
        for (int i = 0; i < kXLoads; ++i) {
          const int at = PlaceOf(tap);
          values_[i] = at < 0 ? 0 : __ldg(x_ + channel * plane + at);
          if (++channel == inputs) channel = 0, ++tap;
        }
      }
#pragma unroll
      for (int i = 0; i < kFilterLoads; ++i) {
        const int item = i * kThreads + Thread();
        weights_[i] = reinterpret_cast<const Quad*>(
            filter_ +
            (first_term + item / (kOutputs / 4)) * layer_.packed_outputs)[item % (kOutputs / 4)];
      }
    }

    __device__ void Deposit(Stage& stage) const {
      const int pixel = Thread() % kPixels;
#pragma unroll
      for (int i = 0; i < kXLoads; ++i)
        stage.x[Thread() / kPixels * kXLoads + i][pixel / 4].value[pixel % 4] = values_[i];
#pragma unroll
      for (int i = 0; i < kFilterLoads; ++i) {
        const int item = i * kThreads + Thread();
        stage.filter[item / (kOutputs / 4)][item % (kOutputs / 4)] = weights_[i];
      }
    }

   private:
    // In a plane of x. Negative in the padding, and beyond the last tap.
    __device__ int PlaceOf(int tap) const {
      bool is_real = true;
      uint32_t place = 0, step = 1;
#pragma unroll
      for (int axis = 0; axis < 3; ++axis) {
        const Side& side = layer_.sides[axis];
        const uint32_t position = starts_[axis] + side.taps.Take(tap) * side.dilation;
        is_real &= position < static_cast<uint32_t>(side.input);
        place += position * step;
        step *= side.input;
      }
      return is_real && tap == 0 ? static_cast<int>(place) : -1;
    }

    const Layer& layer_;
    const float *x_, *filter_;
    int starts_[3];
    float values_[kXLoads];
    Quad weights_[kFilterLoads];
  };

  using Sums = Quad[kColumns * 4][kRows];

  static __device__ int Thread() { return static_cast<int>(threadIdx.x); }
  static __device__ int PixelQuad(int row) { return row * kAcross + Thread() % kAcross; }
  static __device__ int OutputQuad(int column) { return column * kDown + Thread() / kAcross; }

  static __device__ void Multiply(const Stage& stage, Sums& sums) {
#pragma unroll
    for (int term = 0; term < kDepth; ++term) {
      Quad x[kRows], weights[kColumns];
#pragma unroll
      for (int r = 0; r < kRows; ++r) x[r] = stage.x[term][PixelQuad(r)];
#pragma unroll
      for (int c = 0; c < kColumns; ++c) weights[c] = stage.filter[term][OutputQuad(c)];
#pragma unroll
      for (int o = 0; o < 4 * kColumns; ++o) {
#pragma unroll
        for (int r = 0; r < kRows; ++r) {
          float* sum = sums[o][r].value;
          x[r].Each(
              [&](int i) { sum[i] = fmaf(x[r].value[i], weights[o / 4].value[o % 4], sum[i]); });
        }
      }
    }
  }
};

template <typename Shape>
__global__ void __launch_bounds__(Shape::kThreads, 3)
    MultiplyTiles(const __grid_constant__ Layer layer, const __grid_constant__ Tensors tensors) {
  __shared__ typename Shape::Stage stages[2];
  int block = static_cast<int>(blockIdx.x);
  const int part = layer.parts.Take(block);
  const int first_pixel = layer.pixel_tiles.Take(block) * Shape::kBlockPixels;
  const int first_output = block * Shape::kBlockOutputs;
  const int begin = part * layer.part_terms, end = min(begin + layer.part_terms, layer.terms);

  typename Shape::Loader loader(layer, tensors, first_pixel, first_output);
  typename Shape::Sums sums = {};
  loader.Fetch(begin);
  for (int term = begin, stage = 0; term < end; term += kDepth, stage ^= 1) {
    loader.Deposit(stages[stage]);
    __syncthreads();
    if (term + kDepth < end) loader.Fetch(term + kDepth);
    Shape::Multiply(stages[stage], sums);
  }

  // Through shared memory, so that the code for the activations is there once.
  constexpr int kOutputs = std::extent_v<typename Shape::Sums, 0>,
                kRows = std::extent_v<typename Shape::Sums, 1>;
  static_assert(sizeof(stages) >= 4 * Shape::kThreads * sizeof(Quad));
  Quad* own = reinterpret_cast<Quad*>(stages) + Shape::Thread();
  __syncthreads();
#pragma unroll
  for (int group = 0; group < kOutputs / 4 * kRows; ++group) {
    const int column = group / kRows, row = group % kRows;
#pragma unroll
    for (int o = 0; o < 4; ++o) own[o * Shape::kThreads] = sums[4 * column + o][row];
    const int pixel = first_pixel + 4 * Shape::PixelQuad(row);
    const int first = first_output + 4 * Shape::OutputQuad(column);
#pragma unroll 1
    for (int output = first; pixel < layer.pixels && output < min(first + 4, layer.outputs);
         ++output) {
      const Quad quad = own[(output - first) * Shape::kThreads];
      if (layer.parts.divisor() == 1) {
        Finish(layer, tensors, pixel, output, quad);
      } else {
        reinterpret_cast<Quad*>(
            tensors.parts)[(part * layer.outputs + output) * QuadsOf(layer) + pixel / 4] = quad;
      }
    }
  }
}

constexpr int kJoinThreads = 64;

__global__ void __launch_bounds__(kJoinThreads)
    JoinParts(const __grid_constant__ Layer layer, const __grid_constant__ Tensors tensors) {
  const int quads = QuadsOf(layer), all = quads * layer.outputs;
  const auto item = static_cast<int>(blockIdx.x * kJoinThreads + threadIdx.x);
  if (item >= all) return;
  Quad total = {};
#pragma unroll 8
  for (int part = 0; part < layer.parts.divisor(); ++part) {
    const Quad more = reinterpret_cast<const Quad*>(tensors.parts)[part * all + item];
    total.Each([&](int i) { total.value[i] += more.value[i]; });
  }
  Finish(layer, tensors, item % quads * 4, item / quads, total);
}

struct PackFilter {
  __device__ void operator()(int64_t i) const {
    const int64_t term = i / packed_outputs, output = i % packed_outputs;
    const bool is_real = output < outputs && term < terms;
    to[i] = is_real ? from[strides.At(output, term % inputs, term / inputs)] : 0;
  }

  const float* from;
  float* to;
  ConvStrides strides;
  int64_t inputs, outputs, terms, packed_outputs;
};

template <typename Shape>
PlanOr<ConvPlan> PlanTiles(const ConvProblem& p, int64_t multiprocessors) {
  // A second launch takes as long as so many steps; a part needs a few to be worth its block.
  constexpr int64_t kStepsOfJoin = 6, kLeastSteps = 3, kMostParts = 32;
  const int64_t pixels = p.batch * p.y_plane(), terms = p.filter().row,
                steps = CeilDiv(terms, kDepth);
  const int64_t pixel_tiles = CeilDiv(pixels, Shape::kBlockPixels);
  const int64_t tiles = pixel_tiles * CeilDiv(p.outputs, Shape::kBlockOutputs);
  const int64_t most = Min(Min(3 * multiprocessors / tiles, steps / kLeastSteps), kMostParts);
  const int64_t part_steps =
      steps - CeilDiv(steps, Max(most, 1)) < kStepsOfJoin ? steps : CeilDiv(steps, most);
  const int64_t parts = CeilDiv(steps, part_steps), packed_outputs = RoundUp(p.outputs, kOutputRun);
  const auto narrow = [](int64_t size) { return static_cast<int>(size); };
  const Layer layer{.pixels = narrow(pixels),
                    .outputs = narrow(p.outputs),
                    .terms = narrow(terms),
                    .packed_outputs = narrow(packed_outputs),
                    .x_plane = narrow(p.x_plane()),
                    .part_terms = narrow(part_steps * kDepth),
                    .sides = {Side(p.w), Side(p.h), Side(p.d)},
                    .y_plane = Divider(p.y_plane()),
                    .inputs = Divider(p.inputs),
                    .pixel_tiles = Divider(pixel_tiles),
                    .parts = Divider(parts),
                    .activation = p.activation,
                    .clip = ClipperOf<float>(p.bounds)};
  const int64_t quads = QuadsOf(layer) * p.outputs, packed_size = steps * kDepth * packed_outputs;
  const auto run = [=](const ConvArgs& args) {
    const auto floats = [](const void* data) { return static_cast<const float*>(data); };
    const Tensors tensors{floats(args.x),
                          floats(args.filter),
                          p.bias ? floats(args.bias) : nullptr,
                          p.residual ? floats(args.residual) : nullptr,
                          static_cast<float*>(args.result),
                          static_cast<float*>(args.workspace)};
    Launch(MultiplyTiles<Shape>, {tiles * parts, Shape::kThreads}, args.stream, layer, tensors);
    if (parts > 1)
      Launch(JoinParts, {CeilDiv(quads, kJoinThreads), kJoinThreads}, args.stream, layer, tensors);
  };
  const auto pack = [=](const void* from, void* to, Stream stream) {
    ForEachIndex(packed_size, stream,
                 PackFilter{static_cast<const float*>(from), static_cast<float*>(to), p.filter(),
                            p.inputs, p.outputs, terms, packed_outputs});
  };
  return PlanOf<ConvArgs>(
      run, parts == 1 ? 0 : parts * quads * sizeof(Quad),
      std::make_shared<InputForm>(InputForm{"tiled", packed_size * sizeof(float), pack}));
}

}  // namespace

PlanOr<ConvPlan> PlanTiledConv(const ConvProblem& p) {
  if (p.dtype != DType::kFloat32 || p.channels_last || p.groups != 1)
    return Decline("it takes only dense layers of float32, channels-first");
  constexpr int64_t kLimit = int64_t{1} << 30;
  const auto reach = [](const Axis& axis) {
    return axis.output * axis.stride + axis.pad_begin + axis.span();
  };
  const int64_t packed_size = RoundUp(p.filter().row, kDepth) * RoundUp(p.outputs, kOutputRun);
  if (std::max({p.x_size(), p.y_size(), packed_size, reach(p.d), reach(p.h), reach(p.w)}) > kLimit)
    return Decline("it would need 64-bit coordinates");
  const int64_t multiprocessors = CurrentDevice(cudaDevAttrMultiProcessorCount);
  // Larger tiles read less shared memory, once there is work for a few of them on each
  // multiprocessor.
  const double products = static_cast<double>(p.y_size()) * static_cast<double>(p.filter().row);
  if (p.outputs <= 32) return PlanTiles<Tile<128, 32, 2, 1>>(p, multiprocessors);
  if (products > static_cast<double>(multiprocessors << 21) && p.batch * p.y_plane() >= 512)
    return PlanTiles<Tile<128, 64, 2, 2>>(p, multiprocessors);
  return PlanTiles<Tile<64, 64, 1, 1>>(p, multiprocessors);
}

}  // namespace plo::detail::cuda
