#include "paddle_lite_ops/framework/tensor_info.h"

#include <algorithm>

namespace plo {
namespace {

std::vector<int64_t> ValuesOf(const Shape& shape) {
  std::vector<int64_t> sizes(shape.size());
  std::ranges::transform(shape, sizes.begin(), &Dim::value);
  return sizes;
}

}  // namespace

TensorInfo::TensorInfo(std::vector<int64_t> shape, DType dtype, MemoryOrder order)
    : shape_(std::move(shape)),
      dtype_(dtype),
      order_(order),
      numel_(detail::CountElements(shape_)) {
  if (shape_.size() < 3 || shape_[1] == 1 || shape_[0] * shape_[1] == numel_ || numel_ == 0) {
    order_ = MemoryOrder::kRowMajor;
  }
}

TensorInfo::TensorInfo(const VarInfo& known)
    : TensorInfo(ValuesOf(known.shape()), known.dtype(), known.order()) {}

detail::CheckedVector<int64_t> TensorInfo::strides() const {
  std::vector<int64_t> strides = detail::InMemoryOrder(shape_, order_);
  int64_t step = 1;
  for (size_t i = strides.size(); i-- > 0;) step *= Max(std::exchange(strides[i], step), 1);
  if (order_ == MemoryOrder::kChannelsLast) {
    std::rotate(strides.begin() + 1, strides.end() - 1, strides.end());
  }
  return strides;
}

std::vector<int64_t> detail::InMemoryOrder(std::vector<int64_t> per_axis, MemoryOrder order) {
  if (order == MemoryOrder::kChannelsLast) {
    std::rotate(per_axis.begin() + 1, per_axis.begin() + 2, per_axis.end());
  }
  return per_axis;
}

}  // namespace plo
