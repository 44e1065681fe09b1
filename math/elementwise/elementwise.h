#pragma once

// Functors on dense tensors of any layout, and the copies that make a tensor dense.

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "math/base/dtype.h"
#include "math/loops/axis_view.h"

namespace plo::detail {

// out[i] = the element at `value`, which is host memory.
void Fill(Target target, size_t element_size, const void* value, void* out, int64_t count);
void FillZeros(Target target, DType dtype, void* out, int64_t count);

// out[i] = *scalar / count: the gradient of a mean.
void FillWithShare(Target target, DType dtype, const void* scalar, void* out, int64_t count);

// out[i] = inputs[0][i] + inputs[1][i] + ..., in that order and rounded once.
size_t AddWorkspace(DType dtype, size_t inputs, int64_t count);
void Add(Target target, DType dtype, const std::vector<const void*>& inputs, void* out,
         int64_t count, void* workspace);

// Sums in blocks, in an order that depends on the count alone.
size_t MeanWorkspace(int64_t count);
void Mean(Target target, DType dtype, const void* x, int64_t count, void* out, void* workspace);

// out[i] = (x[i] + before) * factor + after.
void Scale(Target target, DType dtype, const void* x, double before, double factor, double after,
           void* out, int64_t count);

// out[i] = values[i] where signs[i] is positive or NaN, else values[i] * slope; a slope of 0 gives
// 0 even for an infinity. That is a rectifier, and with other values its gradient.
void Rectify(Target target, DType dtype, const void* signs, const void* values, double slope,
             void* out, int64_t count);

// Floats become integers by dropping the fraction; they saturate, and NaN gives 0. Integers wrap.
void Cast(Target target, DType from_dtype, const void* from, DType to_dtype, void* to,
          int64_t count);

// Gathers a view into row-major memory. Strides are in bytes and may be zero or negative; the view
// need not be aligned.
void CopyStrided(Target target, size_t element_size, const std::vector<int64_t>& shape,
                 const std::vector<int64_t>& strides, const void* from, void* to);

// Two tensors of [outer, D, H, W, inner] that differ in D, H and W.
struct Frames {
  int64_t outer, inner;
  std::array<int64_t, 3> from, to, shift;
};

// Moves every element by the shift. What falls outside is dropped, and the rest is zeros.
void Reframe(Target target, size_t element_size, const Frames& frames, const void* from, void* to);

// Copies rows of `width` bytes whose starts are a pitch apart, also in bytes.
void CopyRows(Target target, int64_t rows, int64_t width, const void* from, int64_t from_pitch,
              void* to, int64_t to_pitch);

}  // namespace plo::detail
