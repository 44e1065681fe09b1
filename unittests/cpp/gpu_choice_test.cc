// The choice among the GPU's pooling kernels is host arithmetic, and needs no GPU.

#include <gtest/gtest.h>

#include "math/pooling/march_tiles.h"
#include "math/pooling/select_gpu.h"

namespace plo::detail::cuda {
namespace {

constexpr GpuInfo kLarge{132}, kSmall{20};

PoolingProblem Problem(const std::vector<int64_t>& shape, int64_t ksize, int64_t stride,
                       const math::PoolingOptions& options = {}) {
  return MakePoolingProblem(shape, {.ksize = {ksize, ksize}, .strides = {stride, stride}}, options);
}

TEST(GpuChoice, CommonWindowsGoToTheDirectKernels) {
  for (const auto& [ksize, stride] : {std::pair(2, 2), std::pair(3, 2), std::pair(3, 1)}) {
    const PoolingProblem p = Problem({32, 64, 56, 56}, ksize, stride);
    for (Objection* objection :
         {ToSlidingForward, ToSeparableForward, ToSplitWindow, ToSlidingBackward,
          ToSeparableBackward, ToMarchingForward, ToMarchingBackward}) {
      EXPECT_NE(objection(p, kLarge), nullptr) << ksize << " at " << stride;
    }
  }
}

TEST(GpuChoice, WideWindowsSlideAndUncommonOnesSeparate) {
  const PoolingProblem wide = Problem({32, 64, 56, 56}, 9, 1),
                       odd = Problem({32, 64, 56, 56}, 5, 3);
  EXPECT_EQ(ToSlidingForward(wide, kLarge), nullptr);
  EXPECT_EQ(ToSlidingBackward(wide, kLarge), nullptr);
  EXPECT_EQ(ToSeparableForward(odd, kLarge), nullptr);
  EXPECT_EQ(ToSeparableBackward(odd, kLarge), nullptr);
  EXPECT_NE(ToSeparableForward(Problem({1, 2, 56, 56}, 5, 3), kLarge), nullptr);
}

TEST(GpuChoice, AnUncommonWindowMarchesIfThereIsFarToGo) {
  for (Objection* objection : {ToMarchingForward, ToMarchingBackward}) {
    EXPECT_EQ(objection(Problem({64, 64, 56, 56}, 5, 3), kLarge), nullptr);
    EXPECT_NE(objection(Problem({8, 64, 56, 56}, 5, 3), kLarge), nullptr);
    EXPECT_EQ(objection(Problem({8, 64, 56, 56}, 5, 3), kSmall), nullptr);
    EXPECT_NE(objection(Problem({64, 64, 56, 56}, 13, 1), kLarge), nullptr);
  }
}

TEST(GpuChoice, AGradientScattersWhereWindowsAreFewAndThereAreNoVectors) {
  const math::PoolingOptions last{.layout = math::Layout::kChannelsLast};
  EXPECT_EQ(ToScattering(Problem({32, 64, 112, 112}, 3, 2), kLarge), nullptr);
  EXPECT_NE(ToScattering(Problem({32, 64, 112, 112}, 3, 1), kLarge), nullptr);
  EXPECT_NE(ToScattering(Problem({1, 64, 112, 112}, 3, 2), kLarge), nullptr);
  EXPECT_NE(ToScattering(Problem({32, 112, 112, 64}, 3, 2, last), kLarge), nullptr);
  EXPECT_EQ(ToScattering(Problem({32, 112, 112, 64}, 8, 8, last), kLarge), nullptr);
}

TEST(GpuChoice, DoublesMarchUnlessATileHoldsHardlyAWindow) {
  const math::PoolingOptions doubles{.dtype = DType::kFloat64};
  EXPECT_EQ(ToMarchingForward(Problem({64, 64, 56, 56}, 13, 1, doubles), kLarge), nullptr);
  EXPECT_NE(ToMarchingForward(Problem({64, 64, 56, 56}, 31, 1, doubles), kLarge), nullptr);
}

TEST(GpuChoice, RowsOfDoublesComeFirstWhereWindowsShareThem) {
  const math::PoolingOptions doubles{.dtype = DType::kFloat64};
  EXPECT_EQ(ToRowsFirst(Problem({64, 64, 56, 56}, 31, 1, doubles), kLarge), nullptr);
  EXPECT_NE(ToRowsFirst(Problem({64, 64, 56, 56}, 8, 8, doubles), kLarge), nullptr);
}

TEST(GpuChoice, AMarchingTileFitsItsBlock) {
  constexpr CellBytes kBytes{16, 32, 32};
  constexpr int64_t kMostBytes = 48 << 10;
  for (const int64_t side : {7, 33, 500}) {
    for (const int64_t stride : {1, 2, 7}) {
      for (const bool backward : {false, true}) {
        const PoolingProblem p = Problem({5, 3, side, side}, 5, stride);
        const MarchTile tile =
            CutForMarch(p, backward, kBytes, kMostBytes, 396).value_or(MarchTile{});
        EXPECT_GT(tile.result_cells(), 0);
        EXPECT_LE(std::max({tile.source_cells(), tile.row_cells(), tile.result_cells()}),
                  kMarchThreads * kCellsPerThread);
        EXPECT_LE(tile.SharedBytes(kBytes), kMostBytes);
        EXPECT_LE(tile.groups * kCellWidth, p.outer);
      }
    }
  }
  EXPECT_FALSE(CutForMarch(Problem({8, 8, 99, 99}, 40, 1), false, kBytes, kMostBytes, 396));
}

TEST(GpuChoice, OnlyAFewLongWindowsAreCutIntoParts) {
  const math::PoolingOptions last{.layout = math::Layout::kChannelsLast};
  EXPECT_GT(SplitWindows(Problem({2, 256, 256, 64}, 256, 256, last), kLarge).parts, 1);
  EXPECT_EQ(SplitWindows(Problem({128, 56, 56, 256}, 56, 56, last), kLarge).parts, 1);
}

TEST(GpuChoice, NoThreadSumsThousandsOfDoubles) {
  for (const int64_t planes : {1, 128, 100'000}) {
    const PoolingProblem p = Problem({1, planes, 700, 700}, 700, 700, {.dtype = DType::kFloat64});
    const WindowSplit split = SplitWindowsOfDoubles(p, kLarge);
    EXPECT_LE((p.taps() >> split.split_bits) / split.parts, 512) << planes;
  }
}

TEST(GpuChoice, ALargerGpuSplitsWindowsFurther) {
  const math::PoolingOptions last{.layout = math::Layout::kChannelsLast};
  const PoolingProblem some = Problem({16, 56, 56, 64}, 8, 8, last);
  EXPECT_EQ(ToSplitWindow(some, kLarge), nullptr);
  EXPECT_NE(ToSplitWindow(some, kSmall), nullptr);
  const PoolingProblem few = Problem({16, 128, 128, 256}, 64, 64, last);
  EXPECT_GT(SplitWindows(few, kLarge).split_bits, SplitWindows(few, kSmall).split_bits);
  EXPECT_GT(SeparableTileCount(kLarge), SeparableTileCount(kSmall));
}

}  // namespace
}  // namespace plo::detail::cuda
