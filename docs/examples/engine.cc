// Pooling in a C++ engine that links only plo_math: no framework, no Python. For a GPU, set
// options.device, and pass device pointers and a stream.

#include <cstddef>
#include <cstdint>
#include <iostream>
#include <vector>

#include "math/pooling.h"

namespace {

template <typename T>
void Print(const char* name, const std::vector<T>& values) {
  std::cout << name << ':';
  for (const T& value : values) std::cout << ' ' << value;
  std::cout << '\n';
}

void Run() {
  // Made once for a shape; it chooses the kernels.
  const plo::math::PoolingHandle max({1, 1, 2, 4}, {.ksize = {2}, .strides = {2}},
                                     {.mask_dtype = plo::DType::kInt32, .backward = true});
  Print("shape", max.output_shape());

  // The engine owns all the memory.
  const std::vector<float> x = {1, 5, 2, 0, 3, 4, 8, 6}, out_grad = {10, 20};
  std::vector<float> out(2), x_grad(8), unpooled(8);
  std::vector<int32_t> mask(2);
  std::vector<std::byte> offsets(max.offsets_size()), workspace(max.workspace_size());
  max.Forward({x.data(), out.data(), mask.data(), offsets.data(), workspace.data()});
  max.Backward({.offsets = offsets.data(),
                .out_grad = out_grad.data(),
                .x_grad = x_grad.data(),
                .workspace = workspace.data()});
  Print("max", out);
  Print("mask", mask);
  Print("gradient", x_grad);

  workspace.resize(max.unpool_workspace_size());
  max.Unpool({out.data(), mask.data(), unpooled.data(), workspace.data()});
  Print("unpooled", unpooled);

  const plo::math::PoolingHandle average({1, 1, 2, 4}, {.ksize = {1, 2}, .adaptive = true},
                                         {.type = plo::math::PoolingType::kAvg});
  workspace.resize(average.workspace_size());
  average.Forward({.x = x.data(), .out = out.data(), .workspace = workspace.data()});
  Print("average", out);
}

}  // namespace

int main() {
  try {
    Run();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
