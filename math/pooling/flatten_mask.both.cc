#include "math/pooling/flatten_mask.h"

#include <algorithm>

#include "math/loops/on_target.h"

namespace plo::detail {
namespace {

struct FlattenBody {
  using IsScalar = void;

  std::array<int64_t, 3> sizes;
  bool column_major;
  const int64_t* mask;
  int64_t* out;

  PLO_HOST_DEVICE void operator()(int64_t i, int64_t plane) const {
    const int64_t given = mask[i], row = given / sizes[2];
    const int64_t turned =
        (given % sizes[2] * sizes[1] + row % sizes[1]) * sizes[0] + row / sizes[1];
    const int64_t size = sizes[0] * sizes[1] * sizes[2];
    out[i] = given < 0 || given >= size ? -1 : plane * size + (column_major ? turned : given);
  }
};

}  // namespace

void FlattenMask(Target target, int64_t planes, int64_t per_plane,
                 const std::vector<int64_t>& sizes, bool column_major, const int64_t* mask,
                 int64_t* out) {
  FlattenBody body{{1, 1, 1}, column_major, mask, out};
  std::ranges::copy(sizes, body.sizes.begin());
  ForEachAlong(target, {1, planes, per_plane}, body);
}

}  // namespace plo::detail
