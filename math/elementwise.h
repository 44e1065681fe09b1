#pragma once

// Functors on dense tensors of any layout, and the copy that makes a tensor dense.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "math/device.h"
#include "math/dtype.h"

namespace plo::detail {

// Where a functor runs.
struct Target {
  Device device = Device::kCPU;
  Stream stream = nullptr;
};

// out[i] = the element at `value`, which is host memory.
void Fill(Target target, size_t element_size, const void* value, void* out, int64_t count);

// out[i] = *scalar / count: the gradient of a mean.
void FillWithShare(Target target, DType dtype, const void* scalar, void* out, int64_t count);

// out[i] = inputs[0][i] + inputs[1][i] + ..., in that order and rounded once.
size_t AddWorkspace(DType dtype, size_t inputs, int64_t count);
void Add(Target target, DType dtype, const std::vector<const void*>& inputs, void* out,
         int64_t count, void* workspace);

// Sums in blocks, in float64, in an order that depends on the count alone.
size_t MeanWorkspace();
void Mean(Target target, DType dtype, const void* x, int64_t count, void* out, void* workspace);

// Gathers a view into row-major memory. Strides are in bytes and may be zero or negative; the view
// need not be aligned.
void CopyStrided(Target target, size_t element_size, const std::vector<int64_t>& shape,
                 const std::vector<int64_t>& strides, const void* from, void* to);

}  // namespace plo::detail
