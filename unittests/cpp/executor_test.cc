#include "paddle_lite_ops/framework/executor.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "paddle_lite_ops/framework/execution_plan.h"
#include "paddle_lite_ops/framework/registry.h"
#include "unittests/cpp/support.h"

namespace plo::test {
namespace {

using Floats = std::vector<float>;

Tensor TensorOf(const Floats& values, const std::vector<int64_t>& shape) {
  Tensor tensor({shape, DType::kFloat32}, RunContext{});
  std::ranges::copy(values, static_cast<float*>(tensor.data()));
  return tensor;
}

Floats ValuesOf(const Tensor& tensor) {
  const Tensor host = tensor.CopyTo({});
  const auto* first = static_cast<const float*>(host.data());
  return {first, first + host.numel()};
}

class ExecutorTest : public testing::Test {
 protected:
  void SetUp() override { LoadOpLibrary(LibraryPath("sample_ops")); }

  Var Apply(const char* type, Var x, const AttributeMap& attrs = {}) {
    return program_.Append(type, {{"X", {x}}}, attrs).at("Out").at(0);
  }

  detail::ExecutionPlan PlanFor(Var x, const std::vector<int64_t>& shape, Var fetch,
                                Place place = {}) {
    return detail::MakePlan(program_, {{x, {shape, DType::kFloat32}}}, {fetch}, place, {});
  }

  Program program_;
};

TEST_F(ExecutorTest, AnInPlaceOpSurvivesPruning) {
  const Var counter = program_.AddPersistent("counter", {1}, DType::kFloat32);
  const Var before = Apply("sample__scale", counter);
  EXPECT_EQ(Apply("sample__increment", counter), counter);
  Apply("sample__fail", counter);
  Scope scope;
  scope.Set("counter", TensorOf({5}, {1}));
  Executor().Run(program_, {}, {}, &scope);
  const auto results = Executor().Run(program_, {}, {before, counter}, &scope);
  EXPECT_EQ(ValuesOf(results[0]), Floats{12});
  EXPECT_EQ(ValuesOf(results[1]), Floats{7});
}

TEST_F(ExecutorTest, AFusedConvolutionSeesEveryWriteToItsFilter) {
  const std::vector<int64_t> image = {1, 16, 4, 4}, filter = {16, 16, 3, 3};
  const Var x = program_.AddData("x", image, DType::kFloat32);
  const Var w = program_.AddPersistent("w", filter, DType::kFloat32);
  const Var y =
      program_.Append("fused_conv2d", {{"Input", {x}}, {"Filter", {w}}}).at("Output").at(0);
  Scope scope;
  // A copy, so that nobody has its address yet, and the first run keeps the kernel's form of it.
  const Tensor weights = TensorOf(Floats(2304, 1), filter).CopyTo({});
  scope.Set("w", weights);
  const auto run = [&] {
    return ValuesOf(
        Executor().Run(program_, {{x, TensorOf(Floats(256, 1), image)}}, {y}, &scope)[0]);
  };
  EXPECT_EQ(run(), Floats(64, 144));
  auto* values = static_cast<float*>(weights.data());
  for (const float value : {2.0F, 3.0F}) {
    std::fill_n(values, weights.numel(), value);
    EXPECT_EQ(run(), Floats(64, 144 * value));
  }
}

TEST_F(ExecutorTest, RunsWithoutAScopeDrawNewNumbersToo) {
  const Var noise =
      program_.Append("uniform_random", {}, {{"shape", std::vector<int64_t>{8}}}).at("Out").at(0);
  const auto draw = [&] { return ValuesOf(Executor().Run(program_, {}, {noise})[0]); };
  EXPECT_NE(draw(), draw());
}

TEST_F(ExecutorTest, AnOptimizersStateNeedsNoDraft) {
  const Var x = program_.AddData("x", {4}, DType::kFloat32);
  for (const char* name : {"a", "b"}) {
    const Var rate = Apply("mean", x),
              parameter = program_.AddPersistent(name, {4}, DType::kFloat32);
    program_.Append("sgd", {{"Param", {parameter}}, {"Grad", {x}}, {"LearningRate", {rate}}});
  }
  const detail::ExecutionPlan plan = PlanFor(x, {4}, Apply("sample__scale", x));
  EXPECT_TRUE(
      std::ranges::none_of(plan.values, [](auto& value) { return value.draft_at.has_value(); }));
  EXPECT_EQ(plan.steps.size() - plan.final_steps, 2U);
}

TEST_F(ExecutorTest, AChainReusesTwoBuffers) {
  const Var x = program_.AddData("x", {-1}, DType::kFloat32);
  Var last = x;
  for (int i = 0; i < 20; ++i) last = Apply("sample__scale", last);
  EXPECT_EQ(PlanFor(x, {1024}, last).arena_size, 2U * 4096);
  EXPECT_EQ(ValuesOf(Executor().Run(program_, {{x, TensorOf({1}, {1})}}, {last})[0]),
            Floats{1 << 20});
}

TEST_F(ExecutorTest, MaxPoolingKeepsOneByteAnOutputForBackward) {
  const Var x = program_.AddData("x", {1, 1, 8192}, DType::kFloat32);
  const Var out = Apply("max_pool1d_with_index", x, {{"ksize", 2}, {"strides", 2}});
  const Var gradient = AppendGradients(program_, {out}, {x})[0].value_or(Var{});
  EXPECT_EQ(PlanFor(x, {1, 1, 8192}, out).steps.at(0).writes.size(), 1U);

  const detail::ExecutionPlan plan = PlanFor(x, {1, 1, 8192}, gradient);
  std::vector<size_t> bytes_read;
  for (const int value : plan.steps.back().reads)
    bytes_read.push_back(plan.values[value].info.bytes());
  EXPECT_EQ(bytes_read, (std::vector<size_t>{4096, size_t{4} * 4096}));
}

TEST_F(ExecutorTest, AForeignForwardGetsAGradientKernelThatReadsX) {
  LoadOpLibrary(LibraryPath("extra_pool_kernel"));
  const Var x = program_.AddData("x", {1, 2, 3}, DType::kFloat32);
  const Var out = Apply("max_pool1d_with_index", x, {{"global_pooling", true}});
  const Var gradient = AppendGradients(program_, {out}, {x})[0].value_or(Var{});
  detail::Trace trace;
  detail::SetTrace(&trace);
  const auto results =
      Executor().Run(program_, {{x, TensorOf({1, 3, 2, 6, 5, 4}, {1, 2, 3})}}, {out, gradient});
  detail::SetTrace(nullptr);
  EXPECT_EQ(trace.entries.at(0).kernel, "whole_row");
  EXPECT_EQ(ValuesOf(results[0]), (Floats{3, 6}));
  EXPECT_EQ(ValuesOf(results[1]), (Floats{0, 1, 0, 1, 0, 0}));
}

TEST_F(ExecutorTest, AllMemoryComesFromALentAllocator) {
  struct Lender : Allocator {
    std::shared_ptr<void> Allocate(size_t bytes, const RunContext& /*context*/) override {
      return blocks.emplace_back(RunContext{}.Allocate(bytes));
    }
    std::vector<std::shared_ptr<void>> blocks;
  } lender;
  const auto results =
      Executor({.allocator = &lender}).RunOp("sample__reverse", {{TensorOf({1, 2, 3}, {3})}});
  EXPECT_EQ(ValuesOf(results[0][0]), (Floats{3, 2, 1}));
  ASSERT_EQ(lender.blocks.size(), 2U);  // The arena, which holds the workspace, and the result.
  EXPECT_EQ(results[0][0].data(), lender.blocks[1].get());
}

#if PLO_WITH_CUDA
TEST_F(ExecutorTest, CudaKernelWithAWorkspaceWritesTheCallersOutputOnASideStream) {
  PLO_SKIP_WITHOUT_GPU();
  const Var x = program_.AddData("x", {3}, DType::kFloat32);
  const detail::ExecutionPlan plan = PlanFor(x, {3}, Apply("sample__reverse", x), CUDAPlace());
  const detail::Step& step = plan.steps.at(0);
  const Buffer input(Device::kCUDA, BytesOf(Floats{1, 2, 3})),
      output(Device::kCUDA, BytesOf(Floats{0, 0, 0}));
  const Buffer workspace(Device::kCUDA, step.kernel->workspace_size());
  std::vector<void*> addresses(plan.values.size());
  addresses[step.reads.at(0)] = input.data();
  addresses[step.writes.at(0)] = output.data();

  // Captured, work on any other stream would be an error or would run at once.
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
  ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
  step.kernel->Run({step.bound, addresses.data(), workspace.data(), stream});
  ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
  EXPECT_EQ(output.Read<float>(), (Floats{0, 0, 0}));
  ASSERT_EQ(cudaGraphInstantiate(&replay, graph), cudaSuccess);
  ASSERT_EQ(cudaGraphLaunch(replay, stream), cudaSuccess);
  ASSERT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
  EXPECT_EQ(output.Read<float>(), (Floats{3, 2, 1}));
  EXPECT_EQ(workspace.Read<float>(), (Floats{3, 2, 1}));

  const auto results =
      Executor({CUDAPlace(), stream}).RunOp("sample__reverse", {{TensorOf({4, 5}, {2})}});
  EXPECT_EQ(ValuesOf(results[0][0]), (Floats{5, 4}));
  cudaGraphExecDestroy(replay);
  cudaGraphDestroy(graph);
}

TEST_F(ExecutorTest, CudaRunsAWholeProgram) {
  PLO_SKIP_WITHOUT_GPU();
  const Var x = program_.AddData("x", {1, 1, 5}, DType::kFloat32);
  const Var twice = program_.Append("sum", {{"X", {x, x}}}).at("Out").at(0);
  const Var loss = Apply("mean", Apply("max_pool1d_with_index", twice, {{"ksize", 2}}));
  const Var gradient = AppendGradients(program_, {loss}, {x})[0].value_or(Var{});
  const auto results =
      Executor({CUDAPlace()})
          .Run(program_, {{x, TensorOf({1, 3, 2, 0, 4}, {1, 1, 5})}}, {loss, gradient});
  EXPECT_EQ(ValuesOf(results[0]), Floats{6});
  EXPECT_EQ(ValuesOf(results[1]), (Floats{0, 1, 0.5, 0, 0.5}));
}
#endif

}  // namespace
}  // namespace plo::test
