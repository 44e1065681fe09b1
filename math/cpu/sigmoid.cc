#include "math/cpu/sigmoid.h"

#include "math/cpu/threads.h"
#include "math/cpu/vector_kernels.h"

namespace plo::detail::cpu {

void Sigmoid(Isa isa, const float* x, float* out, int64_t count) {
  ParallelFor(count, ThreadsFor(2 * static_cast<double>(count)),
              [=](int64_t begin, int64_t end, int) {
                KernelsFor(isa).sigmoid(x + begin, out + begin, end - begin);
              });
}

}  // namespace plo::detail::cpu
