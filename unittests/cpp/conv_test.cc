// Every convolution kernel against the plain one, on buffers of exact size.

#include "math/conv/conv.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "unittests/cpp/support.h"

namespace plo::test {
namespace {

using detail::ConvPass;
using detail::ConvProblem;

std::vector<ConvProblem> Problems() {
  const auto axis = [](int64_t size, int64_t ksize, int64_t stride, int64_t dilation, int64_t pad) {
    return detail::Resolve(size, {ksize, stride, dilation, pad, pad});
  };
  std::vector<ConvProblem> problems = {{.batch = 2,
                                        .groups = 2,
                                        .inputs = 5,
                                        .outputs = 7,
                                        .h = axis(9, 3, 2, 1, 1),
                                        .w = axis(30, 2, 3, 2, 0)}};
  for (const int64_t groups : {3, 20}) {
    const auto add = [&](detail::Axis d, detail::Axis h, detail::Axis w) {
      problems.push_back({.batch = 2, .groups = groups, .d = d, .h = h, .w = w});
      problems.push_back(
          {.batch = 2, .groups = groups / 3 + 1, .outputs = 3, .d = d, .h = h, .w = w});
    };
    add({}, {}, axis(70, 9, 1, 1, 4));
    add({}, axis(13, 3, 1, 1, 1), axis(19, 3, 1, 1, 1));
    add({}, axis(12, 5, 2, 1, 2), axis(35, 7, 2, 1, 3));
    add(axis(4, 2, 1, 1, 1), axis(9, 3, 1, 2, 2), axis(10, 4, 1, 3, 0));
  }
  for (const auto& [inputs, outputs] : {std::pair{1, 1}, {19, 37}, {70, 9}}) {
    const auto add = [&](detail::Axis d, detail::Axis h, detail::Axis w) {
      problems.push_back(
          {.batch = 2, .inputs = inputs, .outputs = outputs, .d = d, .h = h, .w = w});
    };
    add({}, axis(7, 3, 1, 1, 1), axis(13, 3, 1, 1, 0));
    add({}, axis(9, 3, 1, 3, 4), axis(4, 3, 1, 1, 3));
    add(axis(3, 2, 1, 1, 1), axis(3, 3, 1, 1, 0), axis(5, 3, 1, 2, 2));
  }
  return problems;
}

// Small integers, whose sums are exact in any order.
std::vector<std::byte> Integers(int64_t count) {
  std::minstd_rand random(count);
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random() % 7) - 3;
  return BytesOf(values);
}

std::vector<float> Convolve(const ConvProblem& p, const detail::ConvPlan& plan, Device device,
                            size_t shift) {
  const Buffer x(device, Integers(p.x_size()), shift),
      filter(device, Integers(p.filter_size()), shift), y(device, Integers(p.y_size()), shift),
      result(device, p.result_size() * sizeof(float), shift),
      workspace(device, plan.workspace_size);
  plan.run({x.data(), filter.data(), y.data(), nullptr, result.data(), workspace.data(), nullptr});
  return result.Read<float>();
}

void CompareOurKernels(Device device) {
  const auto& table = detail::ConvKernels();
  const auto& plain =
      *std::ranges::find(table, "reference", &detail::KernelRow<detail::ConvPlanner>::name);
  for (const auto& row : table) {
    if (row.device != device || row.name == "onednn" || row.name == "cudnn") continue;
    int accepted = 0;
    for (ConvProblem p : Problems()) {
      for (const ConvPass pass : {ConvPass::kOutput, ConvPass::kInput, ConvPass::kFilter}) {
        for (const bool last : {false, true}) {
          p.pass = pass;
          p.channels_last = last;
          const auto plan = row.plan(p).plan();
          if (!plan) continue;
          ++accepted;
          const std::vector<float> expected = Convolve(p, *plain.plan(p).plan(), Device::kCPU, 0);
          EXPECT_EQ(Convolve(p, *plan, device, 0), expected) << row.name << " in case " << accepted;
          EXPECT_EQ(Convolve(p, *plan, device, 16), expected)
              << row.name << " in case " << accepted;
        }
      }
    }
    EXPECT_GE(accepted, 48) << row.name;
  }
}

TEST(Conv, CpuKernelsAgreeWithTheReference) { CompareOurKernels(Device::kCPU); }

TEST(Conv, PackedKernelsAgreeWithTheReference) {
  const auto& plain = *std::ranges::find(detail::ConvKernels(), "reference",
                                         &detail::KernelRow<detail::ConvPlanner>::name);
  std::vector<ConvProblem> problems = Problems();
  for (const int64_t inputs : {3, 70, 300}) {
    const detail::Axis axis = detail::Resolve(7, {3, 1, 1, 1, 1});
    for (const int64_t outputs : {1, 21, 64})
      problems.push_back({.batch = 2, .inputs = inputs, .outputs = outputs, .h = axis, .w = axis});
  }
  for (const auto& row : detail::PackedConvKernels()) {
    int accepted = 0;
    for (ConvProblem p : problems) {
      p.channels_last = true;
      const std::vector<float> expected = Convolve(p, *plain.plan(p).plan(), Device::kCPU, 0);
      p.keeps_filter = true;
      const auto plan = row.plan(p).plan();
      if (!plan) continue;
      ++accepted;
      const Buffer x(Device::kCPU, Integers(p.x_size())),
          filter(Device::kCPU, Integers(p.filter_size())), packed(Device::kCPU, plan->form->bytes),
          result(Device::kCPU, p.y_size() * sizeof(float)),
          workspace(Device::kCPU, plan->workspace_size);
      plan->form->convert(filter.data(), packed.data(), nullptr);
      plan->run(
          {x.data(), packed.data(), nullptr, nullptr, result.data(), workspace.data(), nullptr});
      EXPECT_EQ(result.Read<float>(), expected) << row.name << " in case " << accepted;
    }
    EXPECT_GE(accepted, 14) << row.name;
  }
}

TEST(Conv, CudaKernelsAgreeWithTheReference) {
  PLO_SKIP_WITHOUT_GPU();
  CompareOurKernels(Device::kCUDA);
}

}  // namespace
}  // namespace plo::test
