#pragma once

// A shape whose sizes are products of constants and of other tensors' sizes.

#include <vector>

#include "paddle_lite_ops/op.h"

namespace plo::detail {

// The caller adds the attribute `shape`, which holds the constants.
inline void AddBorrowedSizes(OpMaker& op) {
  op.AddInput("Like", "Tensors that lend their sizes. Their values are not read.")
      .AsDuplicable()
      .AsDispensable()
      .AsShapeOnly()
      .InEitherOrder();
  op.AddAttr<std::vector<int64_t>>("factors",
                                   "Triples i, j, k: size i of Out is multiplied by size k of "
                                   "Like[j].")
      .EqualGreaterThan(0)
      .SetDefault({});
}

// For each axis of Out, the sizes whose product it is; the constant comes first.
inline std::vector<Shape> BorrowedFactors(const ShapeContext& c) {
  const auto constants = c.Attr<std::vector<int64_t>>("shape");
  const auto triples = c.Attr<std::vector<int64_t>>("factors");
  const std::vector<VarInfo>& lenders = c.Inputs("Like");
  std::vector<Shape> factors;
  factors.reserve(constants.size());
  for (const int64_t constant : constants) factors.push_back({constant});
  c.Require(triples.size() % 3 == 0, "factors", "must hold triples");
  for (size_t i = 0; i < triples.size(); i += 3) {
    const int64_t axis = triples[i], lender = triples[i + 1], lent = triples[i + 2];
    c.Require(axis < std::ssize(constants) && constants[axis] >= 0 &&
                  lender < std::ssize(lenders) && lent < std::ssize(lenders[lender].shape()),
              "factors", "must name sizes that shape and Like have");
    factors[axis].push_back(lenders[lender].shape()[lent]);
  }
  return factors;
}

inline Dim ProductOf(const Shape& sizes) {
  Dim product = 1;
  for (const Dim& size : sizes) product *= size;
  return product;
}

}  // namespace plo::detail
