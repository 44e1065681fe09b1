#include "math/elementwise/fill.h"

#include <cstring>

#include "math/loops/on_target.h"

namespace plo::detail {
namespace {

template <typename Word>
struct Constant {
  PLO_HOST_DEVICE Word operator()() const { return value; }
  PLO_HOST_DEVICE void operator()(int64_t i) const { out[i] = value; }

  Word value;
  Word* out;
};

}  // namespace

void Fill(Target target, size_t element_size, const void* value, void* out, int64_t count) {
  if (count == 0) return;
  VisitWord(element_size, [&]<typename Word>() {
    Constant<Word> constant{0, static_cast<Word*>(out)};
    memcpy(&constant.value, value, sizeof(Word));
#ifdef __CUDACC__
    if (target.device == Device::kCUDA)
      return cuda::Map(count, target.stream, constant, constant.out);
#endif
    cpu::ForEach(count, constant, 1);
  });
}

void FillZeros(Target target, DType dtype, void* out, int64_t count) {
  const uint64_t zero = 0;
  Fill(target, SizeOf(dtype), &zero, out, count);
}

}  // namespace plo::detail
