#include "math/loops/strided_index.h"

namespace plo::detail {

StridedIndex::StridedIndex(const std::vector<int64_t>& shape, const std::vector<int64_t>& strides)
    : count_(CountElements(shape)) {
  for (size_t i = count_ == 0 ? 0 : shape.size(); i-- > 0;) {
    if (shape[i] == 1) continue;
    if (rank_ > 0 && strides[i] == sizes_[rank_ - 1] * strides_[rank_ - 1]) {
      sizes_[rank_ - 1] *= shape[i];
      continue;
    }
    PLO_ENFORCE(rank_ < kMaxRank, "at most {} axes can be told apart, got the shape {}", kMaxRank,
                shape);
    sizes_[rank_] = shape[i];
    strides_[rank_++] = strides[i];
  }
  if (rank_ == 0) {
    sizes_[0] = strides_[0] = 1;
    rank_ = 1;
  }
  for (int axis = 0; axis < rank_ && count_ <= INT32_MAX; ++axis)
    dividers_[axis] = Divider(sizes_[axis]);
}

StridedIndex StridedIndex::Broadcast(const std::vector<int64_t>& shape,
                                     const std::vector<int64_t>& full_shape) {
  std::vector<int64_t> strides(shape.size());
  int64_t stride = 1;
  for (size_t i = shape.size(); i-- > 0; stride *= shape[i])
    strides[i] = shape[i] == 1 ? 0 : stride;
  return {full_shape, strides};
}

StridedIndex StridedIndex::Without(int axis, int other) const {
  std::vector<int64_t> shape, strides;
  for (int i = rank_; i-- > 0;) {
    if (i == axis || i == other) continue;
    shape.push_back(sizes_[i]);
    strides.push_back(strides_[i]);
  }
  return {shape, strides};
}

}  // namespace plo::detail
