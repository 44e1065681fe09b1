// Every kernel against the reference, on buffers of exact size and at two alignments.

#include <gtest/gtest.h>
#include <malloc.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include "math/cpu/threads.h"
#include "math/pooling.h"
#include "math/pooling/kernels.h"
#include "unittests/cpp/support.h"

namespace plo::test {
namespace {

using math::Layout;
using math::PoolingGeometry;
using math::PoolingHandle;
using math::PoolingOptions;
using math::PoolingType;

struct Case {
  std::vector<int64_t> spatial;
  PoolingGeometry geometry;
};

std::vector<Case> Cases() {
  return {
      {{9, 35}, {{2}, {2}}},
      {{17, 33}, {{3}, {2}, {1}}},
      {{15, 18}, {{3}, {1}, {1}}},
      {{131}, {{4}, {4}}},
      {{10, 51}, {{3}, {3}}},
      {{5, 6, 9}, {{3}, {1, 2, 2}, {1}}},
      {{11, 19},
       {.ksize = {2, 3},
        .strides = {3, 1},
        .paddings = {0, 4, 5, 1},
        .dilations = {2, 3},
        .ceil_mode = true}},
      {{21, 19}, {{13, 7}, {1}, {6, 3}}},
      {{12, 14}, {{5}, {1}, {2}}},
      {{90, 100}, {{6}, {1}, {2}}},
      {{19, 22}, {{7}}},
      {{300}, {{9}, {1}, {4}}},
      {{20, 23}, {{17, 16}, {1}, {8}}},
      {{13, 10}, {.ksize = {5, 17}, .adaptive = true}},
      {{40, 37}, {.ksize = {3}, .adaptive = true}},
      {{23, 31}, {{7, 4}, {3, 2}, {3, 1}}},
      {{14, 17}, {.ksize = {3}, .strides = {2}, .paddings = {2}, .dilations = {2, 3}}},
      {{5, 9, 11}, {.ksize = {2, 4, 3}, .adaptive = true}},
      {{7, 7}, {.global_pooling = true}},
      {{50, 61}, {.global_pooling = true}},
  };
}

// The libraries have their own rules for NaN, and their own tests.
template <typename Row>
bool IsOurs(const Row& row, Device device) {
  return row.device == device && row.priority != detail::kByNameOnly;
}

std::set<std::string> KernelsOfEitherPass(Device device) {
  std::set<std::string> names;
  const auto add = [&](const auto& table) {
    for (const auto& row : table) {
      if (IsOurs(row, device)) names.insert(row.name);
    }
  };
  add(detail::PoolingForwardKernels());
  add(detail::PoolingBackwardKernels());
  return names;
}

struct Results {
  std::vector<float> out, x_grad;
  std::vector<int32_t> mask;
  std::string forward, backward;
};

// Small multiples of a quarter, which have many ties and add up exactly.
template <typename T>
std::vector<std::byte> RandomBytes(int64_t count, bool with_oddities) {
  std::minstd_rand random(count);
  std::vector<T> values(count);
  for (T& value : values) {
    const auto draw = static_cast<int>(random() % 1000);
    value = T(with_oddities && draw < 2 ? (draw == 0 ? NAN : -INFINITY)
                                        : static_cast<float>(draw % 9 - 4) / 4);
  }
  return BytesOf(values);
}

template <typename T>
Results Pool(const std::vector<int64_t>& shape, const PoolingGeometry& geometry,
             const PoolingOptions& options, size_t shift) {
  const PoolingHandle handle(shape, geometry, options);
  const Device device = options.device;
  const int64_t inputs = detail::CountElements(shape),
                outputs = detail::CountElements(handle.output_shape());
  const Buffer x(device, RandomBytes<T>(inputs, options.mask_dtype.has_value()), shift);
  const Buffer out_grad(device, RandomBytes<T>(outputs, false), shift);
  const Buffer out(device, outputs * sizeof(T), shift), x_grad(device, inputs * sizeof(T), shift);
  const Buffer mask(device, options.mask_dtype ? outputs * 4 : 0, shift);
  const Buffer offsets(device, handle.offsets_size()),
      workspace(device, handle.workspace_size(), shift);
  handle.Forward({x.data(), out.data(), mask.data(), offsets.data(), workspace.data()});
  handle.Backward(
      {x.data(), out.data(), offsets.data(), out_grad.data(), x_grad.data(), workspace.data()});
  const std::vector<T> values = out.Read<T>(), gradients = x_grad.Read<T>();
  return {{values.begin(), values.end()},
          {gradients.begin(), gradients.end()},
          mask.Read<int32_t>(),
          handle.forward_kernel(),
          handle.backward_kernel()};
}

void ExpectNear(const std::vector<float>& actual, const std::vector<float>& expected,
                float tolerance) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    if (actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]))) continue;
    ASSERT_LE(std::abs(actual[i] - expected[i]), tolerance * (1 + std::abs(expected[i])))
        << "at " << i;
  }
}

template <typename T>
void Compare(Device device, const Case& given, int64_t channels, PoolingType type,
             std::set<std::string>& ran) {
  // Many planes take other paths than few.
  const bool many = channels == 1 && detail::CountElements(given.spatial) < 2000;
  std::vector<int64_t> shape = {many ? 9 : (device == Device::kCUDA ? 3 : 2)};
  shape.insert(shape.end(), given.spatial.begin(), given.spatial.end());
  shape.push_back(channels);
  PoolingOptions options{.dtype = DTypeOf<T>(),
                         .layout = Layout::kChannelsLast,
                         .type = type,
                         .backward = true,
                         .kernel = "reference"};
  if (type == PoolingType::kMax) options.mask_dtype = DType::kInt32;
  const Results expected = Pool<T>(shape, given.geometry, options, 0);
  const float tolerance = type == PoolingType::kMax ? 0 : (sizeof(T) == 2 ? 0x1p-6F : 1e-5F);
  options.device = device;
  for (const std::string& name : KernelsOfEitherPass(device)) {
    options.kernel = name;
    SCOPED_TRACE(
        detail::Format("{} on {}{}, type {}", name, options.dtype, shape, static_cast<int>(type)));
    try {
      const Results actual = Pool<T>(shape, given.geometry, options, 0);
      ExpectNear(actual.out, expected.out, tolerance);
      ExpectNear(actual.x_grad, expected.x_grad, tolerance);
      EXPECT_EQ(actual.mask, expected.mask);
      const Results shifted =
          Pool<T>(shape, given.geometry, options, std::max<size_t>(sizeof(T), 4));
      ExpectNear(shifted.out, actual.out, 0);
      ExpectNear(shifted.x_grad, actual.x_grad, 0);
      EXPECT_EQ(shifted.mask, actual.mask);
      ran.insert({"forward " + actual.forward, "backward " + actual.backward});
    } catch (const Error& error) {
      ASSERT_EQ(error.kind(), ErrorKind::kNotImplemented) << error.what();
    }
  }
}

void CompareEveryKernel(Device device) {
  std::set<std::string> ran, registered;
  for (const Case& given : Cases()) {
    for (const PoolingType type : {PoolingType::kMax, PoolingType::kAvg, PoolingType::kLp}) {
      for (const int64_t channels : {1, 3, 24}) {
        Compare<float>(device, given, channels, type, ran);
        Compare<BFloat16>(device, given, channels, type, ran);
        Compare<double>(device, given, channels, type, ran);
      }
    }
  }
  for (const auto& row : detail::PoolingForwardKernels()) {
    if (IsOurs(row, device)) registered.insert("forward " + row.name);
  }
  for (const auto& row : detail::PoolingBackwardKernels()) {
    if (IsOurs(row, device)) registered.insert("backward " + row.name);
  }
  EXPECT_EQ(ran, registered);
}

TEST(PoolingHandle, CpuKernelsAgreeWithTheReference) { CompareEveryKernel(Device::kCPU); }

TEST(PoolingHandle, CudaKernelsAgreeWithTheReference) {
  PLO_SKIP_WITHOUT_GPU();
  CompareEveryKernel(Device::kCUDA);
}

TEST(PoolingHandle, ScratchMemoryDoesNotGrowWithTheBatch) {
  for (const Case& given : Cases()) {
    for (const PoolingType type : {PoolingType::kMax, PoolingType::kAvg, PoolingType::kLp}) {
      for (const Layout layout : {Layout::kChannelsFirst, Layout::kChannelsLast}) {
        const auto scratch = [&](int64_t batch) {
          std::vector<int64_t> shape = given.spatial;
          shape.insert(layout == Layout::kChannelsLast ? shape.end() : shape.begin(), 24);
          shape.insert(shape.begin(), batch);
          return PoolingHandle(
                     shape, given.geometry,
                     {.dtype = DType::kBFloat16, .layout = layout, .type = type, .backward = true})
              .workspace_size();
        };
        EXPECT_EQ(scratch(100'000), scratch(1'000'000));
        EXPECT_LE(scratch(1'000'000), size_t{2 << 20} * GetNumThreads());
      }
    }
  }
}

TEST(PoolingHandle, GivesKnownValues) {
  const PoolingHandle handle({1, 1, 3, 3}, {.ksize = {2}},
                             {.mask_dtype = DType::kInt64, .backward = true});
  EXPECT_EQ(handle.output_shape(), (std::vector<int64_t>{1, 1, 2, 2}));
  EXPECT_EQ(handle.offsets_size(), 4U);
  EXPECT_FALSE(handle.backward_reads_x());
  const std::vector<float> x = {1, 2, 3, 4, 9, 6, 7, 8, 10}, out_grad = {1, 2, 3, 4};
  std::vector<float> out(4), x_grad(9);
  std::vector<int64_t> mask(4);
  const Buffer offsets(Device::kCPU, 4), workspace(Device::kCPU, handle.workspace_size());
  handle.Forward({x.data(), out.data(), mask.data(), offsets.data(), workspace.data()});
  handle.Backward({.offsets = offsets.data(),
                   .out_grad = out_grad.data(),
                   .x_grad = x_grad.data(),
                   .workspace = workspace.data()});
  EXPECT_EQ(out, (std::vector<float>{9, 9, 9, 10}));
  EXPECT_EQ(mask, (std::vector<int64_t>{4, 4, 4, 8}));
  EXPECT_EQ(x_grad, (std::vector<float>{0, 0, 0, 0, 6, 0, 0, 0, 4}));
}

void ExpectUnpools(Device device) {
  const PoolingHandle handle({1, 1, 5}, {{3}}, {.device = device, .mask_dtype = DType::kInt32});
  const Buffer values(device, BytesOf<float>({5, 6, 7})),
      gradient(device, BytesOf<float>({1, 2, 3, 4, 5}));
  const Buffer mask(device, BytesOf<int32_t>({2, 2, -1})),
      bad_mask(device, BytesOf<int32_t>({0, 5, 4}));
  const Buffer result(device, 20), values_grad(device, 12),
      workspace(device, handle.unpool_workspace_size());
  handle.Unpool({values.data(), mask.data(), result.data(), workspace.data()});
  handle.UnpoolBackward({gradient.data(), mask.data(), values_grad.data(), workspace.data()});
  EXPECT_EQ(result.Read<float>(), (std::vector<float>{0, 0, 6, 0, 0}));
  EXPECT_EQ(values_grad.Read<float>(), (std::vector<float>{0, 3, 0}));
  const std::string error = ErrorOf([&] {
    handle.Unpool({values.data(), bad_mask.data(), result.data(), workspace.data()});
    result.Read<float>();
    math::ThrowDeferredError();
  });
  EXPECT_NE(error.find("got 5"), std::string::npos) << error;
  EXPECT_EQ(result.Read<float>(), (std::vector<float>{5, 0, 0, 0, 7}));
  EXPECT_NO_THROW(math::ThrowDeferredError());
}

TEST(PoolingHandle, Unpools) { ExpectUnpools(Device::kCPU); }

TEST(PoolingHandle, UnpoolsOnCuda) {
  PLO_SKIP_WITHOUT_GPU();
  ExpectUnpools(Device::kCUDA);
}

// Descriptors live on the heap, where a leak of a few bytes a round would show.
void ExpectNoLeak(Device device, const char* kernel) {
  const auto round = [&] {
    Pool<float>({1, 2, 6, 7}, {{2, 3}}, {.device = device, .backward = true, .kernel = kernel}, 0);
  };
  const std::string unavailable = ErrorOf(round);
  if (unavailable != "no error") GTEST_SKIP() << unavailable;
  for (int i = 0; i < 100; ++i) round();
  const size_t before = mallinfo2().uordblks;
  for (int i = 0; i < 2000; ++i) round();
  EXPECT_LT(mallinfo2().uordblks, before + 16 * 2000);
}

TEST(PoolingHandle, OneDnnLeaksNoDescriptor) { ExpectNoLeak(Device::kCPU, "onednn"); }
TEST(PoolingHandle, CudnnLeaksNoDescriptor) { ExpectNoLeak(Device::kCUDA, "cudnn"); }

TEST(PoolingHandle, AKernelOfOnlyTheGradientLeavesTheForwardPassItsChoice) {
  const PoolingHandle usual({1, 1, 4, 4}, {{2}});
  for (const auto& row : detail::PoolingBackwardKernels()) {
    if (std::ranges::any_of(detail::PoolingForwardKernels(),
                            [&](auto& other) { return other.name == row.name; }))
      continue;
    EXPECT_EQ(PoolingHandle({1, 1, 4, 4}, {{2}}, {.kernel = row.name}).forward_kernel(),
              usual.forward_kernel());
  }
}

TEST(PoolingHandle, RefusesBadArguments) {
  EXPECT_EQ(ErrorOf([] { PoolingHandle({1, 1, 4, 4}, {{2, 2, 2}}); }),
            "PoolingHandle: ksize must have 1 or 2 entries, got [2, 2, 2]");
  EXPECT_EQ(
      ErrorOf([] { PoolingHandle({1, 1, 2}, {{3}}); }),
      "PoolingHandle: the window must fit the padded input, but size 2 with ksize 3, stride 1, "
      "dilation 1 and padding 0 + 0 gives 0 outputs");
  EXPECT_THROW(PoolingHandle({4, 4}, {{2}}), Error);
  EXPECT_THROW(PoolingHandle({1, 1, 4}, {{2}, {0}}), Error);
  EXPECT_THROW(PoolingHandle({1, 1, 4}, {{2}}, {.dtype = DType::kInt8, .backward = true}), Error);
  EXPECT_THROW(PoolingHandle({1, 1, 4}, {{2}}, {.kernel = "fastest"}), Error);
  EXPECT_THROW(PoolingHandle({1, 1, 65536, 65536}, {{2}}, {.mask_dtype = DType::kInt32}), Error);
  const PoolingHandle handle({1, 1, 4}, {{2}});
  EXPECT_EQ(ErrorOf([&] { handle.Forward({}); }), "PoolingHandle: x must not be null");
  EXPECT_EQ(ErrorOf([&] { handle.Backward({}); }),
            "PoolingHandle: Backward needs options.backward");
}

}  // namespace
}  // namespace plo::test
