#include <bit>

#include "math/copy/kernels.h"
#include "math/loops/loops.cuh"

namespace plo::detail::cuda {
namespace {

// Some adjacent parts, in one launch.
template <typename Word>
struct JoinBody {
  static constexpr size_t kParts = 32;

  std::array<const Word*, kParts> parts;
  std::array<int64_t, kParts + 1> starts;
  int64_t width, pitch;
  Word* out;

  __device__ void operator()(int64_t i, int64_t row) const {
    const int64_t column = i - row * width;
    int part = 0;
    while (column >= starts[part + 1]) ++part;
    out[row * pitch + column] =
        parts[part][row * (starts[part + 1] - starts[part]) + column - starts[part]];
  }
};

}  // namespace

void JoinRows(Stream stream, int64_t rows, int64_t pitch, const std::vector<JoinedPart>& parts,
              void* out) {
  const auto join = [&]<typename Word>() {
    using Body = JoinBody<Word>;
    constexpr int64_t kSize = sizeof(Word);
    auto* to = static_cast<Word*>(out);
    for (size_t done = 0; done < parts.size();) {
      Body body{{}, {}, 0, pitch / kSize, to};
      for (size_t i = 0; i < Body::kParts && done < parts.size(); ++i, ++done) {
        body.parts[i] = static_cast<const Word*>(parts[done].data);
        body.starts[i + 1] = body.width += parts[done].width / kSize;
      }
      if (body.width != 0) ForEachAlong({1, rows, body.width}, stream, body);
      to += body.width;
    }
  };
  auto bits = reinterpret_cast<uintptr_t>(out);
  for (const JoinedPart& part : parts) bits |= reinterpret_cast<uintptr_t>(part.data) | part.width;
  if (bits % sizeof(uint4) == 0) return join.operator()<uint4>();
  VisitWord(size_t{1} << std::countr_zero(bits), join);
}

}  // namespace plo::detail::cuda
