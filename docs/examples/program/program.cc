// Builds and runs a Program, with its gradient and an op of this executable's own, without Python.

#include <iostream>
#include <numeric>

#include "paddle_lite_ops/runtime.h"

int main() try {
  plo::LoadOwnOps();
  plo::Program program;
  const plo::Var x = program.AddData("x", {-1, 1, 2, 4}, plo::DType::kFloat32);
  const plo::Var pooled =
      program.Append("pool2d", {{"X", {x}}}, {{"ksize", 2}, {"strides", 2}}).at("Out")[0];
  const plo::Var y = program.Append("mylib__softplus", {{"X", {pooled}}}).at("Out")[0];
  const plo::Var gradient = plo::AppendGradients(program, {y}, {x})[0].value_or(plo::Var{});

  const plo::RunContext context{plo::CPUPlace()};
  const plo::Tensor image({{1, 1, 2, 4}, plo::DType::kFloat32}, context);
  auto* pixels = static_cast<float*>(image.data());
  std::iota(pixels, pixels + image.numel(), -5.0F);

  for (const plo::Tensor& result :
       plo::Executor(context).Run(program, {{x, image}}, {y, gradient})) {
    const auto* values = static_cast<const float*>(result.data());
    for (int64_t i = 0; i < result.numel(); ++i) std::cout << values[i] << ' ';
    std::cout << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
