#include "math/loops/sum_across.h"
#include "math/normalization/cpu/rows.h"
#include "math/normalization/frame.h"

namespace plo::detail {

NormProblem NormProblem::OfBatch(const Planes& p, DType dtype) {
  const SweepView view = p.last ? SweepView{1, p.images * p.positions, p.channels, 1}
                                : SweepView{1, p.images, p.channels, p.positions};
  return {.view = view, .channels = p.channels, .group_slots = 1, .dtype = dtype};
}

NormProblem NormProblem::OfGroups(const Planes& p, int64_t channels_in_group, DType dtype) {
  const SweepView view = p.last ? SweepView{p.images, p.positions, p.channels, 1}
                                : SweepView{1, 1, p.images * p.channels, p.positions};
  return {.view = view,
          .channels = p.channels,
          .group_slots = Max(channels_in_group, 1),
          .dtype = dtype};
}

NormProblem NormProblem::OfRows(int64_t rows, int64_t length, DType dtype) {
  return {.view = {1, 1, rows, length},
          .channels = 1,
          .group_slots = 1,
          .dtype = dtype,
          .by_position = true};
}

SweepView NormProblem::result_view() const {
  if (pool.ksize == 0 || view.size() == 0) return view;
  const bool is_batch = view.slots() == channels;
  return (is_batch ? OfBatch(pool.out(), dtype) : OfGroups(pool.out(), group_slots, dtype)).view;
}

int64_t PiecesOf([[maybe_unused]] Device device, [[maybe_unused]] const NormProblem& p,
                 [[maybe_unused]] int inputs) {
#if PLO_WITH_CUDA
  const SweepView view = inputs == MomentsPass::kInputs ? p.view : p.result_view();
  if (device == Device::kCUDA && view.size() != 0)
    return cuda::PiecesOfSweep(view, p.dtype, inputs);
#endif
  return 1;
}

size_t NormProblem::TableSize(Device device) const {
  const int64_t pieces = Max(PiecesOf(device, *this, MomentsPass::kInputs),
                             PiecesOf(device, *this, GradientSumsPass::kInputs));
  const size_t row = view.slots() * SizeOf(WidenedDType(dtype));
  size_t sums = 2 * pieces * row;
  if (device == Device::kCPU && view.size() != 0)
    sums = Max(cpu::SizeOfSums(view, dtype), cpu::SizeOfSums(result_view(), dtype));
  return RoundUp(static_cast<int64_t>(kNormFactors * row + sums), 256);
}

size_t NormProblem::WorkspaceSize(Device device) const {
  if (device == Device::kCPU && cpu::IsOfShortRows(*this))
    return std::max(TableSize(device), cpu::WorkspaceOfRows(*this));
  const int64_t columns = by_position ? PiecesOfSums({view.channels, view.inner, 1}, 2) : 0;
  return TableSize(device) + columns * sizeof(double);
}

}  // namespace plo::detail
