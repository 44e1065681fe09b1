#pragma once

// The attributes and shape rules of ops that slide a window over one to three spatial axes.

#include <string>
#include <vector>

#include "math/pooling.h"
#include "paddle_lite_ops/op.h"
#include "paddle_lite_ops/operators/common/layout_attr.h"

namespace plo::detail {

// Such as "height, width".
std::string AxisNames(size_t rank);

// A positive integer per axis.
AttrMaker<std::vector<int>> AddPerAxisAttr(OpMaker& op, size_t rank, std::string name,
                                           std::string doc);
void AddStrides(OpMaker& op, size_t rank);
void AddPaddings(OpMaker& op, size_t rank);
void AddDilations(OpMaker& op, size_t rank);

// For its doc: the size that SAME gives, and the attributes that only EXPLICIT heeds.
void AddPaddingAlgorithm(OpMaker& op, const char* same_size, const char* ignored);
math::PaddingAlgorithm ReadPaddingAlgorithm(const AttrReader& attrs);

// ksize, strides, paddings and the rest of a PoolingGeometry.
void AddPoolingGeometry(OpMaker& op, size_t rank);
math::PoolingGeometry ReadPoolingGeometry(const AttrReader& attrs);

// Checks that the input has a batch, channels and `rank` spatial axes, none of them empty, and has
// it arrive in an order that is one of math's layouts. Returns the index of the first spatial axis.
size_t RequireImages(ShapeContext& c, const std::string& slot, size_t rank);

// A tensor as math takes it.
struct LaidOut {
  std::vector<int64_t> shape;
  math::Layout layout;
};

LaidOut LayOut(const TensorInfo& tensor, const AttrReader& attrs);

}  // namespace plo::detail
