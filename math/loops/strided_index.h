#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "math/base/divider.h"
#include "math/loops/axis_view.h"

namespace plo::detail {

// Where the elements of a view are, in row-major order. Axes that continue one another are merged
// and those of size 1 dropped; what is left counts from the innermost, whose runs are the rows.
class StridedIndex {
 public:
  static constexpr int kMaxRank = 24;

  struct Place {
    int64_t offset, column;
  };

  // Outermost first. Strides are in elements, and may be zero or negative.
  StridedIndex(const std::vector<int64_t>& shape, const std::vector<int64_t>& strides);

  // Of a row-major tensor that is repeated along its axes of size 1 to the full shape.
  static StridedIndex Broadcast(const std::vector<int64_t>& shape,
                                const std::vector<int64_t>& full_shape);
  // Of a vector that lies along the view's axis.
  static StridedIndex Along(AxisView view) {
    return {{view.outer, view.length, view.inner}, {0, 1, 0}};
  }

  PLO_HOST_DEVICE int rank() const { return rank_; }
  PLO_HOST_DEVICE int64_t count() const { return count_; }
  PLO_HOST_DEVICE int64_t size(int axis) const { return sizes_[axis]; }
  PLO_HOST_DEVICE int64_t stride(int axis) const { return strides_[axis]; }
  PLO_HOST_DEVICE bool is_dense() const { return rank_ == 1 && strides_[0] == 1; }

  // The same, with only the axes that are not listed.
  StridedIndex Without(int axis, int other = -1) const;

  // Takes the lowest digit, which is on that axis, off a number.
  PLO_HOST_DEVICE int64_t Take(int axis, int64_t& number) const {
    const int64_t rest = count_ <= INT32_MAX ? dividers_[axis].Divide(static_cast<int>(number))
                                             : number / sizes_[axis];
    const int64_t digit = number - rest * sizes_[axis];
    number = rest;
    return digit;
  }

  PLO_HOST_DEVICE Place Locate(int64_t number) const {
    return count_ <= INT32_MAX ? LocateIn<int>(static_cast<int>(number)) : LocateIn(number);
  }

 private:
  template <typename Int>
  PLO_HOST_DEVICE Place LocateIn(Int number) const {
    Place place{0, number};
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int axis = 0; axis + 1 < rank_; ++axis) {
      Int digit = 0;
      if constexpr (sizeof(Int) == 4) {
        digit = dividers_[axis].Take(number);
      } else {
        digit = Take(axis, number);
      }
      if (axis == 0) place.column = digit;
      place.offset += digit * strides_[axis];
    }
    place.offset += number * strides_[rank_ - 1];
    return place;
  }

  int rank_ = 0;
  int64_t count_;
  std::array<int64_t, kMaxRank> sizes_{}, strides_{};
  std::array<Divider, kMaxRank> dividers_;
};

// An operand of Map that is not dense.
template <typename T>
struct Strided {
  const T* data;
  const StridedIndex& index;
};

template <typename T>
Strided(const T*, const StridedIndex&) -> Strided<T>;

}  // namespace plo::detail
