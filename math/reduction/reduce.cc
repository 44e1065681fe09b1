#include "math/reduction/reduce.h"

#include <cmath>

#include "math/elementwise/cast.h"
#include "math/elementwise/fill.h"
#include "math/reduction/policies.h"
#include "math/reduction/sharing.h"

namespace plo::detail {
namespace {

StridedIndex AxesOf(const std::vector<int64_t>& shape, const std::vector<int64_t>& result_shape,
                    bool kept) {
  std::vector<int64_t> sizes(shape.size()), strides(shape.size());
  int64_t stride = 1;
  for (size_t i = shape.size(); i-- > 0; stride *= Max(shape[i], 1)) {
    sizes[i] = (shape[i] == result_shape[i]) == kept ? shape[i] : 1;
    strides[i] = stride;
  }
  return {sizes, strides};
}

void Run([[maybe_unused]] Target target, const ReduceCall& call) {
  if (call.reduction.results() == 0) return;
#if PLO_WITH_CUDA
  if (target.device == Device::kCUDA) return cuda::Reduce(target.stream, call);
#endif
  cpu::Reduce(call);
}

}  // namespace

Reduction::Reduction(const std::vector<int64_t>& shape, const std::vector<int64_t>& result_shape)
    : kept_(AxesOf(shape, result_shape, true)), reduced_(AxesOf(shape, result_shape, false)) {}

size_t Reduction::WorkspaceSize(Device device, DType dtype) const {
  if (results() == 0 || terms() == 0) return 0;
  const int64_t splits =
      device == Device::kCPU ? cpu::SplitsOf(*this) : Sharing(*this, dtype).splits;
  return splits == 1 ? 0 : splits * results() * kMaxStateBytes;
}

void Reduce(Target target, Fold fold, const Reduction& reduction, DType dtype, const void* x,
            void* out, void* workspace) {
  if (reduction.terms() == 1) return Cast(target, dtype, x, dtype, out, reduction.results());
  if (reduction.terms() > 1) return Run(target, {reduction, fold, 0, dtype, x, out, workspace});
  if (fold != Fold::kMean) return FillZeros(target, dtype, out, reduction.results());
  Floats::Visit(dtype, [&]<typename T>() {
    const T nan = Narrow<T>(NAN);
    Fill(target, sizeof(T), &nan, out, reduction.results());
  });
}

void ArgMax(Target target, const Reduction& reduction, DType dtype, const void* x, DType out_dtype,
            void* out, void* workspace) {
  Run(target, {reduction, Fold::kMax, SizeOf(out_dtype), dtype, x, out, workspace});
}

}  // namespace plo::detail
