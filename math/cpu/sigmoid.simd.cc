#include <Eigen/Core>
#include <algorithm>

#include "math/cpu/simd_kernels.h"

namespace plo::detail::cpu {

// The last elements fill a vector too, so that no result depends on where a thread's run ends.
void SigmoidRun(const float* x, float* out, int64_t count) {
  using Block = Eigen::Array<float, 16, 1>;
  const auto sigmoid = [](const Block& block) -> Block { return 1 / (1 + (-block).exp()); };
  for (; count >= 16; count -= 16, x += 16, out += 16) Block::Map(out) = sigmoid(Block::Map(x));
  Block rest = Block::Zero();
  std::copy_n(x, count, rest.data());
  rest = sigmoid(rest);
  std::copy_n(rest.data(), count, out);
}

}  // namespace plo::detail::cpu
