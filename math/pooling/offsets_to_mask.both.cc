#include "math/pooling/offsets_to_mask.h"

#include "math/loops/on_target.h"

namespace plo::detail {
namespace {

struct MaskBody {
  using IsScalar = void;

  PoolingProblem p;
  const uint8_t* offsets;
  int64_t* mask;

  // Bytewise, lowest first, as the offsets need not be aligned. Gives -1 for no winner.
  PLO_HOST_DEVICE int64_t OffsetAt(int64_t i) const {
    uint64_t complement = 0;
    for (int byte = p.offset_bytes - 1; byte >= 0; --byte)
      complement = complement << 8 | static_cast<uint8_t>(~offsets[i * p.offset_bytes + byte]);
    const uint64_t all_ones = ~uint64_t{0} >> (64 - 8 * p.offset_bytes);
    return complement == 0 ? -1 : static_cast<int64_t>(complement ^ all_ones);
  }

  PLO_HOST_DEVICE void operator()(int64_t i, int64_t window) const {
    int64_t tap = mask[i] = OffsetAt(i);
    if (tap < 0 || p.offset_bytes > 2) return;
    int64_t position = 0, step = 1;
    for (const Axis* axis : {&p.w, &p.h, &p.d}) {
      position += (axis->Start(window % axis->output) + tap % axis->ksize * axis->dilation) * step;
      window /= axis->output;
      tap /= axis->ksize;
      step *= axis->input;
    }
    mask[i] = position;
  }
};

}  // namespace

void OffsetsToMask(Target target, const PoolingProblem& p, const void* offsets, int64_t* mask) {
  ForEachAlong(target, {p.outer, p.output_plane(), p.inner},
               MaskBody{p, static_cast<const uint8_t*>(offsets), mask});
}

}  // namespace plo::detail
