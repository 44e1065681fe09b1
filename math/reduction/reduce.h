#pragma once

// Reductions over any axes of a row-major tensor. The order of their terms depends on the shapes,
// the dtype and the device, and on nothing else.

#include <cstdint>
#include <vector>

#include "math/base/dtype.h"
#include "math/loops/strided_index.h"

namespace plo::detail {

class Reduction {
 public:
  // The result's shape has the same rank, and size 1 on the axes that are reduced.
  Reduction(const std::vector<int64_t>& shape, const std::vector<int64_t>& result_shape);
  explicit Reduction(AxisView view)
      : Reduction({view.outer, view.length, view.inner}, {view.outer, 1, view.inner}) {}

  // Where each result's first term is, and its other terms from there.
  const StridedIndex& kept() const { return kept_; }
  const StridedIndex& reduced() const { return reduced_; }
  int64_t results() const { return kept_.count(); }
  int64_t terms() const { return reduced_.count(); }

  // Whether terms of one result are adjacent in memory; otherwise those of adjacent results are.
  bool is_by_rows() const { return terms() > 1 && reduced_.stride(0) == 1; }

  size_t WorkspaceSize(Device device, DType dtype) const;

 private:
  StridedIndex kept_, reduced_;
};

// Sums are in float64, or wrap around in the integer type; the CPU first adds 16-bit terms four at
// a time, in float32. A NaN wins a maximum or a minimum, which need a term. The mean is for
// floating-point types, and that of nothing is NaN.
enum class Fold : uint8_t { kSum, kMean, kMax, kMin };

using Reducible = Types<float, double, Float16, BFloat16, int32_t, int64_t>;

void Reduce(Target target, Fold fold, const Reduction& reduction, DType dtype, const void* x,
            void* out, void* workspace);

// The number of the largest term, as int32 or int64. The first of equals wins, and a NaN wins over
// numbers.
void ArgMax(Target target, const Reduction& reduction, DType dtype, const void* x, DType out_dtype,
            void* out, void* workspace);

}  // namespace plo::detail
