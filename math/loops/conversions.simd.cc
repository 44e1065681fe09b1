#include "math/loops/conversions.h"

#include "math/cpu/simd.h"

namespace plo::detail::cpu {
namespace {

constexpr int kWidth = kLanes<float>;

template <typename From, typename To>
void ConvertRun(const From* from, To* to, int64_t count) {
  int64_t i = 0;
  for (; i + kWidth <= count; i += kWidth) Store(to + i, Load(from + i), kWidth);
  if (i == count) return;
  if (i != 0) return Store(to + count - kWidth, Load(from + count - kWidth), kWidth);
  From rest[kWidth] = {};
  memcpy(rest, from, count * sizeof(From));
  Store(to, Load(rest), static_cast<int>(count));
}

void WidenRun(DType dtype, const void* from, float* to, int64_t count) {
  if (dtype == DType::kFloat16) return ConvertRun(static_cast<const Float16*>(from), to, count);
  ConvertRun(static_cast<const BFloat16*>(from), to, count);
}

void NarrowRun(DType dtype, const float* from, void* to, int64_t count) {
  if (dtype == DType::kFloat16) return ConvertRun(from, static_cast<Float16*>(to), count);
  ConvertRun(from, static_cast<BFloat16*>(to), count);
}

}  // namespace

PLO_SIMD_TABLE(Conversions) = {.widen = WidenRun, .narrow = NarrowRun};

}  // namespace plo::detail::cpu
