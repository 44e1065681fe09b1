#include "math/sampling/sort_keys.h"

#include <algorithm>
#include <numeric>

namespace plo::detail {

KeySorter::KeySorter(Device device, int64_t count, int64_t largest, Workspace& workspace)
    : device_(device),
      keys_(static_cast<uint32_t*>(workspace.Take(count, sizeof(uint32_t)))),
      order_(static_cast<uint32_t*>(workspace.Take(count, sizeof(uint32_t)))),
      starts_(static_cast<uint32_t*>(workspace.Take(largest + 1, sizeof(uint32_t)))) {
#if PLO_WITH_CUDA
  if (device == Device::kCUDA) PrepareGpu(count, largest, workspace);
#endif
}

void KeySorter::Sort([[maybe_unused]] Stream stream, int64_t count, int64_t largest) const {
#if PLO_WITH_CUDA
  if (device_ == Device::kCUDA) return SortOnGpu(stream, count, largest);
#endif
  std::fill_n(starts_, largest + 1, 0);
  for (int64_t i = 0; i < count; ++i) ++starts_[keys_[i]];
  std::inclusive_scan(starts_, starts_ + largest + 1, starts_);
  for (int64_t i = count; i-- > 0;) order_[--starts_[keys_[i]]] = static_cast<uint32_t>(i);
}

}  // namespace plo::detail
