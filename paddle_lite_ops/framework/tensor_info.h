#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "math/base/dtype.h"
#include "paddle_lite_ops/framework/dim.h"
#include "paddle_lite_ops/framework/fraction.h"  // IWYU pragma: export

namespace plo {

// How a dense tensor lies in memory. Channels-last is row-major with axis 1 moved to the end.
enum class MemoryOrder : uint8_t { kRowMajor, kChannelsLast };

// What shape inference knows of a variable.
class VarInfo {
 public:
  VarInfo(Shape shape, DType dtype, MemoryOrder order = MemoryOrder::kRowMajor)
      : shape_(std::move(shape)), dtype_(dtype), order_(order) {}

  const Shape& shape() const { return shape_; }
  DType dtype() const { return dtype_; }
  MemoryOrder order() const { return order_; }

 private:
  Shape shape_;
  DType dtype_;
  MemoryOrder order_;
};

// What a kernel knows of a tensor. Where both orders are the same memory, the order is row-major.
class TensorInfo {
 public:
  TensorInfo(std::vector<int64_t> shape, DType dtype, MemoryOrder order = MemoryOrder::kRowMajor);
  explicit TensorInfo(const VarInfo& known);

  const detail::CheckedVector<int64_t>& shape() const { return shape_; }
  DType dtype() const { return dtype_; }
  MemoryOrder order() const { return order_; }
  int64_t numel() const { return numel_; }
  size_t bytes() const { return numel_ * SizeOf(dtype_); }
  detail::CheckedVector<int64_t> strides() const;  // In elements.

  VarInfo ToVarInfo() const { return {Shape(shape_.begin(), shape_.end()), dtype_, order_}; }
  bool operator==(const TensorInfo&) const = default;

 private:
  detail::CheckedVector<int64_t> shape_;
  DType dtype_;
  MemoryOrder order_;
  int64_t numel_;
};

namespace detail {

// One entry per axis, rearranged from the shape's order to the memory's.
std::vector<int64_t> InMemoryOrder(std::vector<int64_t> per_axis, MemoryOrder order);

}  // namespace detail
}  // namespace plo
