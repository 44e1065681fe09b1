#pragma once

// Arithmetic between row-major tensors whose shapes have one rank, and differ only where one is 1.

#include <cstdint>
#include <vector>

#include "math/base/dtype.h"
#include "math/loops/axis_view.h"

namespace plo::detail {

// How a tensor stretches to a larger shape, with the axes that go together joined.
class Stretch {
 public:
  Stretch(const std::vector<int64_t>& shape, const std::vector<int64_t>& full_shape);

  struct Run {
    int64_t size;
    bool repeats;  // The tensor has size 1 here.
  };

  // Outermost first; they alternate in `repeats`.
  const std::vector<Run>& runs() const { return runs_; }
  int64_t size() const { return size_; }
  int64_t full_size() const { return full_size_; }
  bool IsIdentity() const { return size_ == full_size_; }

  // Whether the tensor lies along a single axis of the full one, and that axis.
  bool IsAxis() const;
  AxisView AsAxis() const;

  size_t SumWorkspace() const { return IsAxis() && !IsIdentity() ? AsAxis().SumWorkspace() : 0; }

 private:
  std::vector<Run> runs_;
  int64_t size_, full_size_;
};

enum class Arithmetic : uint8_t { kAdd, kMultiply, kDivide };

// Integers wrap, and cannot be divided. `out` may be x or y, if that is not stretched.
void Combine(Target target, Arithmetic arithmetic, DType dtype, const void* x,
             const Stretch& x_stretch, const void* y, const Stretch& y_stretch, void* out);

// out = -upstream * quotient / y, for the gradient of a divisor y. The others are not stretched.
void DivisorTerms(Target target, DType dtype, const void* upstream, const void* quotient,
                  const void* y, const Stretch& y_stretch, void* out);

// The transpose of stretching: adds up all the copies of each element.
void SumCopies(Target target, DType dtype, const void* full, const Stretch& stretch, void* out,
               void* workspace);

}  // namespace plo::detail
