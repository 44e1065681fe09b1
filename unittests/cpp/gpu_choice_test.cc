// The choice among the GPU's pooling kernels is host arithmetic, and needs no GPU.

#include <gtest/gtest.h>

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
    for (Objection* objection : {ToSlidingForward, ToSeparableForward, ToSplitWindow,
                                 ToSlidingBackward, ToSeparableBackward}) {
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
