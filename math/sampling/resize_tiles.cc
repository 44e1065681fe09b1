#include "math/sampling/resize_tiles.h"

#include <algorithm>

namespace plo::detail {
namespace {

// Several blocks share a multiprocessor, and leave it a cache for the rows that they read twice.
constexpr int64_t kUsualBytes = 24 << 10;
constexpr int64_t kMostBytes = 40 << 10;
// The channels of a tile, where a pixel has many more. Pixels of half that get the larger tiles.
constexpr int64_t kChannelBytes = 256;
constexpr int64_t kMostResults = 16384;
constexpr int64_t kBlocksPerMultiprocessor = 8;

}  // namespace

std::optional<ResizeTiling> ResizeTiling::For(const ResizeProblem& p, int multiprocessors) {
  const int64_t all_rows = p.outer * p.to(0) * p.to(1);
  const auto size = static_cast<int64_t>(SizeOf(p.dtype));
  const int64_t real_size = Max(size, 4);
  const int64_t usual =
      (2 * p.inner * size >= kChannelBytes ? kMostBytes : kUsualBytes) / real_size;
  const std::vector<Span> spans = SpansOf(p, 2);
  const int64_t depth = Max(WidestHull(spans, 1), 1);

  int64_t channels = kChannelBytes / Max(size, 2);
  while (channels > 8 && 2 * depth * channels * kRowGroup > usual) channels /= 2;
  if (p.inner < 2 * channels) channels = p.inner;
  const int64_t aligned = channels == p.inner ? p.from(2) * p.inner : p.inner;
  int64_t read_width = aligned % 4 == 0 ? 4 : 1;
  if (size < 4 && aligned % 8 == 0) read_width = 8;
  const int64_t write_width = p.inner % 4 == 0 ? 4 : 1, piece = Max(read_width, 4);

  // A row may start up to a piece early, unless it is whole or its pixels are whole pieces.
  const auto pitch_for = [&](int64_t columns) {
    const bool shifts = columns < p.to(2) || spans.front().first != 0;
    const int64_t early = shifts && channels % read_width != 0 ? read_width - 1 : 0;
    return RoundUp(Max(WidestHull(spans, columns), 1) * channels + early, piece);
  };
  int64_t tiles = CeilDiv(p.to(2), Max(kMostResults / kRowGroup / channels, 1));
  while (tiles < p.to(2) && pitch_for(CeilDiv(p.to(2), tiles)) * kRowGroup > usual)
    tiles += CeilDiv(tiles, 8);
  const int64_t columns = CeilDiv(p.to(2), tiles), pitch = pitch_for(columns);
  if (pitch * kRowGroup * real_size > kMostBytes || all_rows > 1 << 30) return std::nullopt;

  const int64_t across = CeilDiv(p.to(2), columns) * CeilDiv(p.inner, channels);
  int64_t rows = std::min({usual / pitch, kMostResults / (columns * channels), int64_t{kThreads},
                           all_rows * across / (kBlocksPerMultiprocessor * multiprocessors)});
  rows = Max(rows / kRowGroup, 1) * kRowGroup;
  const int64_t blocks = CeilDiv(all_rows, rows) * across;
  if (blocks > INT32_MAX) return std::nullopt;

  const auto narrow = [](int64_t value) { return static_cast<int>(value); };
  return ResizeTiling{
      .all_rows = narrow(all_rows),
      .rows = narrow(rows),
      .columns = narrow(columns),
      .channels = narrow(channels),
      .pitch = narrow(pitch),
      .read_width = narrow(read_width),
      .write_width = narrow(write_width),
      .from = {narrow(p.from(0)), narrow(p.from(1)), narrow(p.from(2))},
      .inner = narrow(p.inner),
      .channel_tiles = Divider(CeilDiv(p.inner, channels)),
      .column_tiles = Divider(CeilDiv(p.to(2), columns)),
      .by_channels = Divider(channels),
      .by_reads = Divider(pitch / piece),
      .by_writes = Divider(columns * channels / write_width),
      .by_rows = Divider(p.to(1)),
      .by_slabs = Divider(p.to(0)),
      .blocks = blocks,
      .shared_bytes = rows * (pitch * real_size + sizeof(Row)),
  };
}

}  // namespace plo::detail
