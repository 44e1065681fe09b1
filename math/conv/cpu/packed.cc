// Plans the kernel for inference: the filter's form, the tasks and the threads.

#include "math/conv/cpu/packed.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "math/conv/planners.h"
#include "math/cpu/threads.h"
#include "math/elementwise/epilogue.h"

namespace plo::detail::cpu {
namespace {

// In floats: a chunk of one block's weights, for the L1 cache; and for the L2 cache, a task's
// inputs and results, and the weights that stay there from task to task.
constexpr int64_t kChunkWeights = 6 << 10, kTaskData = 24 << 10, kCachedWeights = 128 << 10;
constexpr int64_t kLongestJoinedRow = 192, kMostSegments = 1 << 10;
constexpr int64_t kMostBlocksOfTask = 12, kMostTilesOfTask = 32, kLeastTilesOfTask = 8;

// If every pixel is a window, all can be one row, in which every tile is whole.
ConvProblem AsOneRow(ConvProblem p) {
  if (!p.d.IsUnpooled() || !p.h.IsUnpooled() || !p.w.IsUnpooled()) return p;
  const int64_t pixels = p.x_plane() * (p.gated ? 1 : std::exchange(p.batch, 1));
  p.d = p.h = {};
  p.w = {.input = pixels, .output = pixels};
  return p;
}

void ListSegments(PackedJob& job) {
  const ConvProblem& p = job.problem;
  for (int64_t d = 0; d < p.d.span(); d += p.d.dilation) {
    for (int64_t h = 0; h < p.h.span(); h += p.h.dilation) {
      for (int64_t w = 0; w < (job.joins_rows ? 1 : p.w.span()); w += p.w.dilation)
        job.segments.push_back({d, h, w, ((d * p.h.input + h) * p.w.input + w) * p.x_channels()});
    }
  }
}

// Returns the size of the packed filter.
int64_t ListBlocks(PackedJob& job, int64_t lanes, int64_t most_vectors) {
  const ConvProblem& p = job.problem;
  const int64_t groups = job.is_depthwise ? 1 : p.groups, outputs = p.y_channels() / groups;
  // Depthwise, a vector must not reach beyond a pixel, so a last one overlaps those before it.
  const int64_t vectors = job.is_depthwise ? outputs / lanes : CeilDiv(outputs, lanes);
  const int64_t count = CeilDiv(vectors, most_vectors);
  int64_t size = 0;
  const auto add = [&](int64_t output, int64_t input, int64_t width, int64_t channels) {
    job.blocks.push_back(
        {output, input, size, static_cast<int>(width), static_cast<int>(channels)});
    size += std::ssize(job.segments) * job.length * width * lanes;
  };
  for (int64_t group = 0; group < groups; ++group) {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t first = vectors * i / count * lanes, end = vectors * (i + 1) / count * lanes;
      add(group * outputs + first, job.is_depthwise ? first : group * p.inputs,
          (end - first) / lanes, Min(end, outputs) - first);
    }
  }
  if (job.is_depthwise && outputs % lanes != 0) add(outputs - lanes, outputs - lanes, 1, lanes);
  return size;
}

void ListChunks(PackedJob& job, int64_t lanes) {
  const auto widest = std::ranges::max(job.blocks, {}, &PackedJob::Block::vectors).vectors;
  const int64_t rows = kChunkWeights / (widest * lanes), segments = std::ssize(job.segments);
  const int64_t together = EvenPiece(segments, Max(rows / job.length, 1));
  const int64_t piece = job.length <= rows ? job.length : RoundUp(EvenPiece(job.length, rows), 16);
  for (int64_t s = 0; s < segments; s += together) {
    for (int64_t first = 0; first < job.length; first += piece)
      job.chunks.push_back(
          {{s, Min(s + together, segments)}, {first, Min(first + piece, job.length)}});
  }
}

// A square of 4 x 4.
void TransposeFour(const float* from, int64_t from_row, float* to, int64_t to_row) {
  using Four [[gnu::vector_size(16), gnu::aligned(4), gnu::may_alias]] = float;
  const auto row = [&](int i) -> Four {
    return *reinterpret_cast<const Four*>(from + i * from_row);
  };
  const auto low = [](Four a, Four b) -> Four { return __builtin_shufflevector(a, b, 0, 4, 1, 5); };
  const auto high = [](Four a, Four b) -> Four {
    return __builtin_shufflevector(a, b, 2, 6, 3, 7);
  };
  const Four a = low(row(0), row(2)), b = low(row(1), row(3)), c = high(row(0), row(2)),
             d = high(row(1), row(3));
  *reinterpret_cast<Four*>(to) = low(a, b);
  *reinterpret_cast<Four*>(to + to_row) = high(a, b);
  *reinterpret_cast<Four*>(to + 2 * to_row) = low(c, d);
  *reinterpret_cast<Four*>(to + 3 * to_row) = high(c, d);
}

// For a filter whose taps are adjacent, in either direction.
void PackByTaps(ConvStrides strides, std::array<int64_t, 3> sizes, const float* from, float* to,
                int64_t to_tap) {
  const auto [outputs, inputs, taps] = sizes;
  for (int64_t input = 0; input < inputs; ++input) {
    for (int64_t next = 0; next < taps; next += 4) {
      const int64_t lowest = Min(next, taps - 4) + (strides.position < 0 ? 3 : 0);
      for (int64_t output = 0; output < outputs; output += 4) {
        TransposeFour(from + strides.At(output, input, lowest), strides.row,
                      to + lowest * to_tap + input * outputs + output, strides.position * to_tap);
      }
    }
  }
}

std::shared_ptr<const InputForm> FormOf(const PackedJob& job) {
  const auto pack = [job](const void* from, void* to, Stream) {
    PackFilter(job, job.problem.filter(), static_cast<const float*>(from), static_cast<float*>(to));
  };
  return std::make_shared<InputForm>(
      InputForm{Format("packed {} {}", job.lanes, job.problem.groups),
                job.filter_size * sizeof(float), pack});
}

bool TakesAsDepthwise(const ConvProblem& p, Isa isa) {
  return p.IsDepthwise() && p.groups >= VectorBytes(isa) / static_cast<int64_t>(sizeof(float));
}

bool JoinsRows(const ConvProblem& p) {
  return p.groups == 1 && p.w.dilation == 1 && p.w.ksize > 1 &&
         p.w.ksize * p.inputs <= kLongestJoinedRow;
}

}  // namespace

PackedJob PackedJobFor(const ConvProblem& p, Isa isa) {
  const PackedKernel kernel = KernelsFor<PackedKernel>(isa);
  const int64_t lanes = VectorBytes(isa) / static_cast<int64_t>(sizeof(float));
  const bool is_depthwise = TakesAsDepthwise(p, isa);
  const int64_t vectors = is_depthwise ? p.groups / lanes : CeilDiv(p.outputs, lanes);
  const bool is_wide =
      vectors % kernel.wide.vectors == 0 && (!is_depthwise || p.groups % lanes == 0);
  const PackedKernel::Shape shape = is_wide ? kernel.wide : kernel.usual;
  PackedJob job{.problem = p,
                .is_depthwise = is_depthwise,
                .joins_rows = JoinsRows(p),
                .length = p.inputs * (JoinsRows(p) ? p.w.ksize : 1),
                .tile = shape.tile,
                .lanes = lanes,
                .widest = shape.vectors * lanes};
  ListSegments(job);
  job.filter_size = ListBlocks(job, lanes, shape.vectors);
  ListChunks(job, lanes);
  return job;
}

void PackFilter(const PackedJob& job, ConvStrides strides, const float* filter, float* packed) {
  // So many inputs at a time are a cache line of a channels-last filter, and few of a packed one.
  constexpr int64_t kInputs = 16;
  const int64_t inputs = job.problem.inputs, taps = job.problem.taps();
  const int64_t pieces = CeilDiv(inputs, kInputs), count = std::ssize(job.blocks) * pieces;
  ForEachIndex(count, job.filter_size / count, [&](int64_t index) {
    const PackedJob::Block& block = job.blocks[index / pieces];
    const int64_t width = block.vectors * job.lanes, first = index % pieces * kInputs;
    const int64_t rows = Min(inputs - first, kInputs);
    if (std::abs(strides.position) == 1 && taps >= 4 && block.outputs == width) {
      return PackByTaps(strides, {width, rows, taps}, filter + strides.At(block.output, first, 0),
                        packed + block.weights + first * width, inputs * width);
    }
    for (int64_t tap = 0; tap < taps; ++tap) {
      const float* from = filter + strides.At(block.output, first, tap);
      float* to = packed + block.weights + (tap * inputs + first) * width;
      if (block.outputs < width) std::fill_n(to, rows * width, 0.0F);
      if (strides.row == 1) {
        for (int64_t row = 0; row < rows; ++row)
          std::copy_n(from + row * strides.channel, block.outputs, to + row * width);
        continue;
      }
      int64_t i = 0;
      for (; strides.channel == 1 && rows == kInputs && i + 4 <= block.outputs; i += 4) {
        for (int64_t row = 0; row < kInputs; row += 4)
          TransposeFour(from + i * strides.row + row, strides.row, to + row * width + i, width);
      }
      for (; i < block.outputs; ++i) {
        for (int64_t row = 0; row < rows; ++row)
          to[row * width + i] = from[i * strides.row + row * strides.channel];
      }
    }
  });
}

Shares ShareOut(const PackedJob& job, int64_t tiles, int threads) {
  // What fetching costs, in products of a tile and a block: a block's weights, and a tile's inputs.
  constexpr double kWeights = 3, kInputs = 0.3;
  const auto blocks = std::ssize(job.blocks);
  const bool overlaps = job.is_depthwise && blocks > 1 &&
                        job.blocks[blocks - 1].output <
                            job.blocks[blocks - 2].output + job.blocks[blocks - 2].outputs;
  Shares best;
  double least = 0;
  for (int64_t parts = 1; parts <= (overlaps ? 1 : Min(blocks, threads)); ++parts) {
    const Shares shares{Min(threads / parts, tiles), parts};
    const auto rows = static_cast<double>(CeilDiv(tiles, shares.of_tiles)),
               columns = static_cast<double>(CeilDiv(blocks, parts));
    const double cost = rows * columns + kWeights * columns + kInputs * rows;
    if (parts == 1 || cost < least) std::tie(best, least) = std::pair(shares, cost);
  }
  return best;
}

PlanOr<ConvPlan> PlanPackedConv(const ConvProblem& given, Isa isa) {
  const ConvProblem p = AsOneRow(given);
  if (!p.keeps_filter || !p.channels_last) return Decline("it serves only the fused ops");
  if (p.dtype != DType::kFloat32) return Decline("it takes only float32");
  if (p.x_size() == 0 || p.y_size() == 0) return Decline("a tensor is empty");
  const bool is_depthwise = TakesAsDepthwise(p, isa);
  if (p.groups > 1 && !is_depthwise && p.outputs < 4)
    return Decline("a group's outputs leave most of a vector empty");
  if (p.gated && (p.taps() > 1 || p.groups > 1)) return Decline("it gates only dense 1x1 windows");
  for (const Axis& axis : {p.d, p.h, p.w}) {
    if (Max(Max(axis.span(), axis.stride), axis.pad_begin) > INT16_MAX)
      return Decline("a window, a stride or a padding is over 32767");
  }
  if (p.taps() / (JoinsRows(p) ? p.w.ksize : 1) > kMostSegments)
    return Decline("a window has too many taps");

  const PackedKernel kernel = KernelsFor<PackedKernel>(isa);
  const PackedJob job = PackedJobFor(p, isa);
  const int64_t filter_size = job.filter_size, widest = job.widest;

  const int64_t pixels = p.batch * p.y_plane(), tiles = CeilDiv(pixels, job.tile);
  const int64_t blocks = std::ssize(job.blocks), segments = std::ssize(job.segments);
  const double work = static_cast<double>(p.x_size() + p.y_size() + filter_size) +
                      static_cast<double>(pixels) * static_cast<double>(filter_size) / 16;
  const Shares shares = ShareOut(job, tiles, ThreadsFor(work));
  // Without sums to hold between chunks, a task takes all its blocks.
  const int64_t own_blocks = CeilDiv(blocks, shares.of_blocks);
  const int64_t task_blocks = job.chunks.size() == 1 || is_depthwise
                                  ? own_blocks
                                  : EvenPiece(own_blocks, kMostBlocksOfTask);
  const int64_t of_pixel = Min(p.x_channels(), 256) + Min(task_blocks * widest, p.y_channels());
  const int64_t task_tiles = std::clamp(kTaskData / (of_pixel * job.tile),
                                        is_depthwise ? 1 : kLeastTilesOfTask, kMostTilesOfTask);

  WorkspaceLayout layout;
  const int64_t entries = task_tiles * segments, zeros = Max(job.length, p.x_channels());
  const auto table = layout.Add(entries * PackedJob::kTableWidth * sizeof(float*));
  const auto is_padding = layout.Add(entries);
  const auto sums = layout.Add(task_tiles * job.tile * (job.chunks.size() == 1 ? 1 : task_blocks) *
                               widest * sizeof(float));
  const auto patches =
      layout.Add(job.joins_rows || p.gated ? entries * job.tile * job.length * sizeof(float) : 0);
  const auto padding = layout.Add(zeros * sizeof(float));

  const bool activates = p.activation.kind != FusedActivation::kNone;
  const auto run_share = [=](const ConvArgs& args, int64_t share) {
    void* memory = static_cast<std::byte*>(args.workspace) + share * layout.size();
    std::fill_n(padding.In<float>(memory), zeros, 0.0F);
    const PackedScratch scratch{table.In<const float*>(memory), is_padding.In<bool>(memory),
                                sums.In<float>(memory), patches.In<float>(memory),
                                padding.In<float>(memory)};
    const Range rows = PartOf(tiles, share / shares.of_blocks, shares.of_tiles);
    const Range columns = PartOf(blocks, share % shares.of_blocks, shares.of_blocks);
    const int64_t step = EvenPiece(rows.size(), task_tiles);
    for (int64_t tile = rows.begin; tile < rows.end; tile += step) {
      const Range some{tile * job.tile, Min(Min(tile + step, rows.end) * job.tile, pixels)};
      for (int64_t first = columns.begin; first < columns.end; first += task_blocks) {
        const Range those{first, Min(first + task_blocks, columns.end)};
        const bool goes_on = shares.of_blocks == 1 && those.end == columns.end;
        const int64_t next =
            goes_on ? Min(Min(rows.end * job.tile, pixels) - some.end, some.size()) : 0;
        kernel.run(job, args,
                   {some, those, next, activates ? Bounds() : p.bounds,
                    tile == rows.begin || filter_size / shares.of_blocks > kCachedWeights},
                   scratch);
        if (!activates) continue;
        const int64_t begin = job.blocks[those.begin].output;
        const PackedJob::Block& last = job.blocks[those.end - 1];
        ActivateRows(p.activation, p.bounds,
                     static_cast<float*>(args.result) + some.begin * args.result_pitch + begin,
                     some.size(), last.output + last.outputs - begin, args.result_pitch);
      }
    }
  };
  const auto count = static_cast<int>(shares.of_tiles * shares.of_blocks);
  const auto run = [=](ConvArgs args) {
    if (args.result_pitch == 0) args.result_pitch = p.y_channels();
    ParallelFor(count, count, [&](int64_t begin, int64_t end, int) {
      for (int64_t share = begin; share < end; ++share) run_share(args, share);
    });
  };
  return PlanOf<ConvArgs>(run, count * layout.size(), FormOf(job));
}

}  // namespace plo::detail::cpu
