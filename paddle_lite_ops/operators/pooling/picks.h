#pragma once

// For pooling ops of one body, each of whose outputs picks an element of its window.

#include <array>

#include "paddle_lite_ops/operators/common/images.h"
#include "paddle_lite_ops/operators/common/scalar_body.h"

namespace plo::detail {

// One number for each of D, H and W.
using Triple = std::array<int64_t, 3>;

inline Triple TripleOf(const std::vector<int64_t>& last_entries) {
  Triple triple = {1, 1, 1};
  std::ranges::copy(last_entries, triple.end() - std::ssize(last_entries));
  return triple;
}

struct Block {
  // Calls visit(position) for each of its cells, in a plane of those sizes.
  template <typename F>
  PLO_HOST_DEVICE void ForEach(const Triple& sizes, const F& visit) const {
    for (int64_t d = first[0]; d < end[0]; ++d) {
      for (int64_t h = first[1]; h < end[1]; ++h) {
        for (int64_t w = first[2]; w < end[2]; ++w) visit((d * sizes[1] + h) * sizes[2] + w);
      }
    }
  }

  Triple first, end;
};

PLO_HOST_DEVICE inline Triple CellAt(int64_t position, const Triple& sizes) {
  const int64_t row = Quotient(position, sizes[2]), slab = sizes[0] == 1 ? 0 : row / sizes[1];
  return {slab, row - slab * sizes[1], position - row * sizes[2]};
}

struct PooledImages {
  template <typename Tensor>
  PooledImages(const KernelContext& c, const Tensor& pooled) {
    const bool last = NamesChannelsLast(c, "data_format");
    std::tie(in, out) = PlanesOf(c.Input("X"), pooled, last);
    in_sizes = TripleOf(SpatialSizes<int64_t>(c.Input("X").shape(), last));
    out_sizes = TripleOf(SpatialSizes<int64_t>(pooled.shape(), last));
  }

  // The sum of the gradients of those outputs in the block that picked an element.
  template <typename T>
  PLO_HOST_DEVICE T SumPicks(Planes::Place element, const Block& outputs, const int64_t* mask,
                             const T* upstream) const {
    const int64_t plane = out.At(element.image, 0, element.channel);
    Compute<T> sum = 0;
    outputs.ForEach(out_sizes, [&](int64_t position) {
      const int64_t i = plane + position * out.position_step();
      if (mask[i] == element.position) sum += upstream[i];
    });
    return Narrow<T>(sum);
  }

  Planes in{}, out{};
  Triple in_sizes{}, out_sizes{};
};

}  // namespace plo::detail
