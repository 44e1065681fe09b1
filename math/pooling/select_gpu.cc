#include "math/pooling/select_gpu.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "math/pooling/march_tiles.h"

namespace plo::detail::cuda {
namespace {

constexpr const char* kNone = nullptr;

int Log2Above(int64_t n) { return std::bit_width(static_cast<uint64_t>(Max(n, 1) - 1)); }

// What the GPU runs at once, as a power of two.
int64_t ResidentThreads(const GpuInfo& gpu) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(gpu.multiprocessors)) << 10);
}

int64_t PerVector(const PoolingProblem& p) {
  return HasWholeVectors(p) ? 16 / static_cast<int64_t>(SizeOf(p.dtype)) : 1;
}

bool IsOneRow(const PoolingProblem& p) { return p.taps() == p.w.ksize && p.w.dilation == 1; }

// Whether most threads of a separable kernel have their planes.
bool FillsGroups(const PoolingProblem& p) { return 2 * p.outer > kPlanes; }

// The most windows that read one position.
int64_t ReadersOn(const Axis& axis) {
  const int64_t tap_step = axis.stride / std::gcd(axis.stride, axis.dilation);
  return Min(axis.output,
             axis.adaptive ? axis.output / axis.input + 2 : CeilDiv(axis.ksize, tap_step));
}

constexpr const char* kShortMarch = "a block would take too few steps to pay for setting out";
constexpr const char* kFillsTile = "the window takes much of a tile";
constexpr const char* kSlides = "the sliding kernel shares the taps of so large a window";

bool MarchesFar(const PoolingProblem& p, const GpuInfo& gpu) {
  const int64_t groups = HasCellsOfChannels(p) ? p.outer : p.outer / kCellWidth;
  return groups * p.d.input >= 6 &&
         Max(p.input_size(), p.output_size()) >= 48 * ResidentThreads(gpu);
}

// The direct kernel unrolls 5 x 5, but has no registers for a vector of sums, or of eight maxima.
const char* ToSliding(const PoolingProblem& p, int64_t columns) {
  const bool is_heavy = p.type == PoolingType::kAvg || (SizeOf(p.dtype) == 2 && !p.wants_index());
  const int least = is_heavy && HasWholeVectors(p) ? 5 : 6;
  return p.w.ksize >= least && columns >= 4 ? kNone : "the rows have few taps or few results";
}

}  // namespace

const char* ToSlidingForward(const PoolingProblem& p, const GpuInfo& /*gpu*/) {
  return ToSliding(p, p.w.output);
}

const char* ToSlidingBackward(const PoolingProblem& p, const GpuInfo& /*gpu*/) {
  if (Max(p.h.MaxWindows(), p.w.MaxWindows()) < 4)
    return "under 4 windows cover a position on each axis";
  return p.type == PoolingType::kAvg ? ToSliding(p, p.w.input) : kNone;
}

const char* ToSeparableForward(const PoolingProblem& p, const GpuInfo& gpu) {
  const auto fits = [&](const UnrolledWindow& window) { return window.FitsForward(p); };
  if (HasWholeVectors(p) || std::ranges::any_of(kUnrolledForward, fits) ||
      (p.h.IsAbsent() && p.w.MaxWindows() < 4)) {
    return "the direct kernel suits this window and these channels";
  }
  const int64_t columns = p.output_size() / p.w.output * p.w.input;
  const bool is_tall = SaturatingProduct(p.d.ksize, p.h.ksize, 1) > 32;
  if (FillsGroups(p) && (!is_tall || 2 * columns >= ResidentThreads(gpu))) return kNone;
  return "there are too few planes, or too few windows for their height";
}

const char* ToSeparableBackward(const PoolingProblem& p, const GpuInfo& /*gpu*/) {
  // A direct gather costs the product of the readers, but takes 16 bytes of channels at a time.
  const int64_t readers = SaturatingProduct(ReadersOn(p.d), ReadersOn(p.h), ReadersOn(p.w));
  const int64_t with_vectors = SizeOf(p.dtype) == 4 ? 4 : 25;
  const int64_t most = !FillsGroups(p) ? 16 : (HasWholeVectors(p) ? with_vectors : 0);
  const auto fits = [&](const UnrolledWindow& window) { return window.FitsBackward(p); };
  if (readers > most && std::ranges::none_of(kUnrolledBackward, fits)) return kNone;
  return "the window is a common one, or overlaps little";
}

const char* ToSplitWindow(const PoolingProblem& p, const GpuInfo& gpu) {
  if (p.taps() < 32) return "the window has under 32 taps";
  if (p.taps() > 1024) return kNone;
  if (p.w.MaxWindows() > 2) return "the windows overlap much";
  const bool fills = 3 * (p.output_size() / PerVector(p)) > ResidentThreads(gpu);
  const bool joins_quickly = p.type == PoolingType::kAvg && SizeOf(p.dtype) == 4;
  return !IsOneRow(p) && PerVector(p) > 1 && fills && !joins_quickly
             ? "there are enough windows for a thread to take each"
             : kNone;
}

// Split until a warp reads one stretch of memory and the GPU is full, but leave each thread a few
// taps. Vectors stop at one round of blocks, as a second would run half empty; single elements need
// more threads for as many bytes in flight, and blocks so short that the last round matters little.
// To make room for splits, lanes go down to 64 bytes, unless parts fill the GPU.
WindowSplit SplitWindows(const PoolingProblem& p, const GpuInfo& gpu) {
  const bool has_vectors = PerVector(p) > 1;
  const int64_t vectors = p.inner / PerVector(p), items = p.output_size() / PerVector(p);
  const int64_t resident = ResidentThreads(gpu);
  const int even_bits = std::countr_zero(static_cast<uint64_t>(vectors));
  const int most = Log2Above(CeilDiv(p.taps(), IsOneRow(p) ? 16 : 40));
  const int to_fill = std::min(has_vectors ? std::max(Log2Above(resident / items + 1) - 1, 0)
                                           : Log2Above(CeilDiv(2 * resident, items)),
                               most);
  const int to_shorten = has_vectors ? 0 : Log2Above(CeilDiv(p.taps(), 128));
  const auto split_with = [&](int least_lane_bits) -> WindowSplit {
    const int lane_bits = std::min({even_bits >= 2 ? even_bits : Log2Above(vectors), 5,
                                    std::max(8 - to_fill, least_lane_bits)});
    const int to_coalesce = lane_bits >= 3 ? 0 : 5 - lane_bits;
    const int split_bits =
        std::min({std::max({to_fill, to_coalesce, to_shorten}), most, 8 - lane_bits});
    // A second launch pays only where it lets far more threads work.
    const int64_t threads = items / vectors * RoundUp(vectors, 1 << lane_bits) << split_bits;
    const int64_t parts =
        Min((has_vectors ? 1 : 2) * resident / threads, (p.taps() >> split_bits) / 32);
    return {lane_bits, split_bits, parts >= 3 && p.output_size() <= resident / 16 ? parts : 1};
  };
  const WindowSplit wide = split_with(4);
  return wide.parts > 1 || !has_vectors ? wide : split_with(2);
}

// A thread alone reads whole sectors only if its neighbours' windows begin near its own.
WindowSplit SplitWindowsOfDoubles(const PoolingProblem& p, const GpuInfo& gpu) {
  const int to_fill = Log2Above(CeilDiv(2 * ResidentThreads(gpu), p.output_size()));
  const bool lie_apart = p.inner < 4 && p.w.input > 8 * p.w.output;
  const int most = Log2Above(CeilDiv(p.taps(), 8));
  const int split_bits = std::min({std::max({to_fill, lie_apart ? 4 : 0, most - 7}), most, 8});
  if (split_bits == 0 || p.taps() < 32) return {0, 0};
  const int lane_bits = std::min({Log2Above(p.inner), 5, std::max(8 - split_bits, 2)});
  WindowSplit split{lane_bits, std::min(split_bits, 8 - lane_bits)};
  const int64_t taps = p.taps() >> split.split_bits, threads = p.output_size() << split.split_bits;
  const int64_t to_fill_in_parts = Min(4 * ResidentThreads(gpu) / threads, taps / 32);
  split.parts = Max(CeilDiv(taps, 512), to_fill_in_parts >= 3 ? to_fill_in_parts : 1);
  return split;
}

const char* ToRowsFirst(const PoolingProblem& p, const GpuInfo& /*gpu*/) {
  const bool shares = p.w.ksize >= 5 && ReadersOn(p.d) * ReadersOn(p.h) >= 5;
  return shares && p.taps() >= 64 ? kNone : "the window is small, or few windows share a row";
}

const char* ToMarchingForward(const PoolingProblem& p, const GpuInfo& gpu) {
  const bool is_deep = !p.d.IsAbsent(), is_narrow = SizeOf(p.dtype) == 2,
             slides = p.w.stride == 1 && !p.w.adaptive;
  const bool overlaps = p.w.stride < p.w.ksize;
  const int64_t span = Max(p.h.span(), p.w.span());
  if (is_deep && slides && p.taps() > 64) return kNone;
  if (SizeOf(p.dtype) == 8) {
    if (Min(p.h.span(), p.w.span()) > 22) return kFillsTile;
    return p.input_size() > 4 * ResidentThreads(gpu) ? kNone : kShortMarch;
  }
  if (!MarchesFar(p, gpu)) return kShortMarch;
  const int64_t most_span =
      p.w.adaptive || p.h.adaptive || !overlaps ? (p.w.input > 12 ? 5 : 11) : 31;
  if (span > most_span) return kFillsTile;
  // The others leave most of a warp's sectors unused.
  if (p.overlap() > 2 && p.w.input * p.inner <= 16) return kNone;
  if (p.wants_index() && p.w.MaxWindows() > 9) return kSlides;
  if (p.h.IsAbsent()) {
    if (!overlaps && span >= (is_narrow ? 8 : 4)) return "a thread alone reads enough of a row";
    return !HasWholeVectors(p) || (!is_narrow && overlaps && span >= 9)
               ? kNone
               : "the others take vectors of channels";
  }
  if (slides && !is_deep && p.w.IsPlain() && span >= 7)
    return is_narrow && p.inner == 1 && p.input_plane() <= 600 && span <= 9 ? kNone : kSlides;
  const auto fits = [&](const UnrolledWindow& window) { return window.FitsForward(p); };
  const bool is_unrolled = std::ranges::any_of(kUnrolledForward, fits);
  bool is_best = false;
  if (HasWholeVectors(p)) {
    const bool is_common =
        is_unrolled || (p.w.dilation > 1 && !slides) || (!overlaps && !p.w.adaptive);
    is_best = is_narrow
                  ? is_deep && overlaps && !is_unrolled && span >= 5 && (slides || p.w.IsPlain())
                  : (!is_common && p.taps() >= 9) || (is_deep && slides && p.taps() > 8);
  } else if (is_unrolled) {
    const bool is_small = is_narrow && overlaps && p.input_plane() <= 200;
    is_best =
        is_small ||
        (slides && (is_deep || (p.inner == 1 && (span == 5 || (is_narrow && !p.wants_index())))));
  } else {
    // Wide states leave room for few rows, which a dilated window spans most of.
    is_best = !(is_deep && (p.w.dilation > 1 || (!overlaps && is_narrow))) &&
              !(p.w.dilation > 1 && slides && !is_narrow && p.wants_index());
  }
  return is_best ? kNone : "another kernel has code for this window and these channels";
}

const char* ToMarchingBackward(const PoolingProblem& p, const GpuInfo& gpu) {
  const bool is_deep = !p.d.IsAbsent(), is_narrow = SizeOf(p.dtype) == 2,
             slides = p.w.stride == 1 && !p.w.adaptive;
  const bool is_max = p.type == PoolingType::kMax, has_vectors = HasWholeVectors(p);
  const bool overlaps = p.w.adaptive || p.w.stride < p.w.span();
  if (is_deep && slides && p.taps() > 64) return kNone;
  if (!MarchesFar(p, gpu)) return kShortMarch;
  if (SizeOf(p.dtype) == 8)
    return overlaps && !p.w.adaptive ? kNone
                                     : "plain loops keep up where float64 windows overlap little";
  if (p.output_plane() == 1) return "the window is a whole plane";
  if (slides && !is_deep && p.w.IsPlain() && p.w.ksize >= 5) {
    const bool is_better = p.h.IsAbsent()
                               ? p.w.ksize <= 15 || (has_vectors && !(is_narrow && !is_max))
                               : (p.w.ksize == 5 ? is_narrow && !has_vectors && !is_max
                                                 : is_narrow && !is_max && p.inner == 1 &&
                                                       p.input_plane() <= 600 && p.w.ksize <= 9);
    return is_better ? kNone : kSlides;
  }
  const auto fits = [&](const UnrolledWindow& window) { return window.FitsBackward(p); };
  bool is_best = true;
  if (p.h.IsAbsent()) {
    is_best =
        overlaps ? !(has_vectors && is_narrow && is_max) : !has_vectors && is_narrow && !is_max;
  } else if (std::ranges::any_of(kUnrolledBackward, fits)) {
    is_best = overlaps && (has_vectors ? is_deep && slides && !is_narrow
                                       : (is_deep && slides) ||
                                             (!is_max && p.inner == 1 && (is_narrow || !slides)));
  }
  return is_best ? kNone : "the direct kernel has code for this window";
}

const char* ToScattering(const PoolingProblem& p, const GpuInfo& gpu) {
  if (p.input_size() <= 16 * ResidentThreads(gpu))
    return "the tiles would be too few to hide their steps";
  const bool is_max = p.type == PoolingType::kMax;
  const int64_t inputs_of_window = p.input_plane() / p.output_plane();
  if (p.w.MaxWindows() > 2 || inputs_of_window < 3) return "a window has few inputs of its own";
  if (HasCellsOfChannels(p)) {
    const bool is_sparse =
        is_max ? (inputs_of_window >= 32 || p.w.input * p.inner <= 32) && p.overlap() <= 4
               : SizeOf(p.dtype) == 8;
    return is_sparse ? kNone : "the others take vectors of channels";
  }
  // A tile that is thinner than a window visits the windows of its neighbours too.
  const int64_t layer = (p.d.IsAbsent() ? 1 : p.h.input) * p.w.input * p.inner;
  return p.h.IsAbsent() || layer <= 2048 || inputs_of_window >= 12 ? kNone
                                                                   : "a tile holds too few rows";
}

// Several rounds of blocks.
int64_t SeparableTileCount(const GpuInfo& gpu) { return ResidentThreads(gpu) / 32; }

}  // namespace plo::detail::cuda
