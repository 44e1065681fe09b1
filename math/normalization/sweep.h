#pragma once

// A sweep runs one of the passes of passes.h over whole tensors, a chunk of adjacent elements at a
// time. Each element has a slot, and each slot has a few factors and two sums. A chunk offers:
//   Each(f)         calls f(i) for each of its elements
//   in(k), out()    the values of an input, and those that the output will get
//   factor(k, i)    a factor of an element's slot
//   position(i)     the element's position on the inner axis
//   Add(i, a, b)    adds to the sums of its slot
//   Round(values)   rounds them to the tensors' dtype

#include <array>

#include "math/base/divider.h"
#include "math/base/dtype.h"
#include "math/loops/target.h"

namespace plo::detail {

// A row-major tensor as [samples, rows, channels, inner]. A slot is a sample's channel. There are
// several samples only if inner is 1.
struct SweepView {
  PLO_HOST_DEVICE int64_t slots() const { return samples * channels; }
  PLO_HOST_DEVICE int64_t size() const { return slots() * rows * inner; }

  // The elements are numbered through, slot after slot.
  PLO_HOST_DEVICE int64_t At(int64_t first_slot, int64_t element) const {
    const int64_t line = Quotient(element, inner), later = Quotient(line, rows);
    const int64_t slot = first_slot + later, sample = Quotient(slot, channels);
    return ((sample * (rows - 1) + line - later * rows) * channels + slot) * inner +
           (element - line * inner);
  }

  int64_t samples, rows, channels, inner;
};

struct SweepArgs {
  SweepView view;
  DType dtype;
  std::array<const void*, 3> inputs;  // All but the first may be null, and so may the output.
  void* output;
  // [factor, slot], in the widened dtype. On a GPU a summing pass asks its source instead.
  const void* factors;
  // On a GPU [2, slot, piece] in that dtype. On the CPU [2, slot] in float64, and room to work.
  void* sums;
};

// The order of the additions follows from the view, the dtype and the model of the device, and
// never from the threads. `inputs` is that of the pass. No view may be empty.

namespace cpu {
size_t SizeOfSums(const SweepView& view, DType dtype);
template <typename Pass>
void Sweep(const SweepArgs& args, const Pass& pass);
// For a part of a tensor, whose factors lie `factor_step` apart.
template <typename Pass>
void SweepOnThisThread(const SweepArgs& args, const Pass& pass, int64_t factor_step);
}  // namespace cpu

namespace cuda {
int64_t PiecesOfSweep(const SweepView& view, DType dtype, int inputs);
template <typename Pass>
void Sweep(const SweepArgs& args, const Pass& pass, Stream stream);
}  // namespace cuda

}  // namespace plo::detail
