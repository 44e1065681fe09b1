// Padding that reads channels-last images and writes them row-major. A block turns a tile of pixels
// and channels in shared memory.

#include <cstring>

#include "math/base/float16.h"
#include "math/copy/cuda/near_padding.cuh"
#include "math/copy/kernels.h"
#include "math/cuda/launch.cuh"

namespace plo::detail::cuda {
namespace {

constexpr int kThreads = 256, kPixels = 128, kRunsOfPixel = 8, kRunBytes = sizeof(uint4);
// A bank is 4 bytes wide. With one to spare, adjacent pixels start in adjacent banks.
constexpr int kBanks = kRunsOfPixel * kRunBytes / 4, kPitch = kBanks + 1;

struct Tiles {
  Divider of_pixel, of_image;
  int pixels;  // Of a padded image.
};

template <typename Word>
__global__ void __launch_bounds__(kThreads)
    TurningPadKernel(const __grid_constant__ NearPadding p, Tiles tiles, uint32_t constant,
                     const Word* __restrict__ x, Word* __restrict__ padded) {
  constexpr int kInBank = 4 / sizeof(Word), kEach = kPixels * kRunsOfPixel / kThreads;
  __shared__ int sources[kPixels];
  __shared__ uint32_t tile[kPixels * kPitch];
  const auto thread = static_cast<int>(threadIdx.x);
  int image = static_cast<int>(blockIdx.x);
  const int first_channel = tiles.of_pixel.Take(image) * kBanks * kInBank;
  const int first_pixel = tiles.of_image.Take(image) * kPixels;
  if (thread < kPixels) {
    int row = image * tiles.pixels + min(first_pixel + thread, tiles.pixels - 1);
    const int column = p.axes[0].Source(p.axes[0].by_padded.Take(row)), start = p.SourceOfRow(row);
    sources[thread] = (start | column) < 0 ? -1 : start + column * p.cell;
  }
  __syncthreads();

  const int run = thread % kRunsOfPixel, channel = first_channel + run * 4 * kInBank;
  const auto pixel_of = [&](int k) { return (k * kThreads + thread) / kRunsOfPixel; };
  uint4 held[kEach];
#pragma unroll
  for (int k = 0; k < kEach; ++k) {
    const int source = sources[pixel_of(k)];
    held[k] = source < 0 || channel >= p.cell
                  ? uint4{constant, constant, constant, constant}
                  : *reinterpret_cast<const uint4*>(x + source + channel);
  }
#pragma unroll
  for (int k = 0; k < kEach; ++k) {
    uint32_t* to = tile + pixel_of(k) * kPitch + 4 * run;
    to[0] = held[k].x, to[1] = held[k].y, to[2] = held[k].z, to[3] = held[k].w;
  }
  __syncthreads();

  const int pixel = thread % kPixels;
  if (first_pixel + pixel >= tiles.pixels) return;
  Word* to = padded + ((image * p.cell + first_channel) * tiles.pixels + first_pixel + pixel);
#pragma unroll
  for (int k = 0; k < kBanks * kPixels / kThreads; ++k) {
    const int bank = k * (kThreads / kPixels) + thread / kPixels;
    if (first_channel + bank * kInBank >= p.cell) return;
    const auto words = BitCast<std::array<Word, kInBank>>(tile[pixel * kPitch + bank]);
#pragma unroll
    for (int i = 0; i < kInBank; ++i) to[(bank * kInBank + i) * tiles.pixels] = words[i];
  }
}

}  // namespace

bool CanPadTurning(const Padding& p, size_t word, int64_t channels) {
  const int64_t bytes = channels * static_cast<int64_t>(word);
  return (word == 2 || word == 4) && p.cell() == channels && bytes % kRunBytes == 0 &&
         2 * bytes >= kRunsOfPixel * kRunBytes && NearPadding::Of(p);
}

void PadTurning(Stream stream, const Padding& padding, size_t word, int64_t images,
                const void* constant, const void* x, void* padded) {
  const std::optional<NearPadding> p = NearPadding::Of(padding);
  if (!p) return;
  const int64_t pixels = padding.padded_rows() * padding.along().padded / images;
  const int64_t of_pixel = CeilDiv(p->cell * static_cast<int64_t>(word), kRunsOfPixel * kRunBytes);
  const int64_t of_image = CeilDiv(pixels, kPixels);
  const auto launch = [&]<typename Word>(Word value) {
    memcpy(&value, constant, sizeof(Word));
    Launch(TurningPadKernel<Word>, {images * of_image * of_pixel, kThreads}, stream, *p,
           Tiles{Divider(of_pixel), Divider(of_image), static_cast<int>(pixels)},
           value * (sizeof(Word) == 2 ? 0x10001U : 1U), static_cast<const Word*>(x),
           static_cast<Word*>(padded));
  };
  word == 2 ? launch(uint16_t{}) : launch(uint32_t{});
}

}  // namespace plo::detail::cuda
