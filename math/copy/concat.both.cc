#include "math/copy/concat.h"

#include <bit>
#include <cstring>

#include "math/base/dtype.h"
#include "math/loops/loops.h"

namespace plo::detail {
namespace {

// A thread takes a run of the result, as in the ops around it, so that the data stays in its cache.
void JoinOnCpu(int64_t rows, int64_t pitch, const std::vector<JoinedPart>& parts, std::byte* out) {
  const int threads = cpu::ThreadsFor(static_cast<double>(rows * pitch) / sizeof(float));
  cpu::ParallelFor(rows * pitch, threads, [&](int64_t begin, int64_t end, int) {
    for (int64_t row = begin / pitch, at = row * pitch; at < end; ++row) {
      for (const JoinedPart& part : parts) {
        const int64_t first = Max(at, begin), last = Min(at + part.width, end);
        if (first < last) {
          memcpy(out + first,
                 static_cast<const std::byte*>(part.data) + row * part.width + (first - at),
                 last - first);
        }
        at += part.width;
      }
    }
  });
}

#ifdef __CUDACC__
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

void JoinOnGpu(Stream stream, int64_t rows, int64_t pitch, const std::vector<JoinedPart>& parts,
               void* out) {
  uintptr_t bits = reinterpret_cast<uintptr_t>(out) | sizeof(uint64_t);
  for (const JoinedPart& part : parts) bits |= reinterpret_cast<uintptr_t>(part.data) | part.width;
  VisitWord(size_t{1} << std::countr_zero(bits), [&]<typename Word>() {
    using Body = JoinBody<Word>;
    constexpr int64_t kSize = sizeof(Word);
    auto* to = static_cast<Word*>(out);
    for (size_t done = 0; done < parts.size();) {
      Body body{{}, {}, 0, pitch / kSize, to};
      for (size_t i = 0; i < Body::kParts && done < parts.size(); ++i, ++done) {
        body.parts[i] = static_cast<const Word*>(parts[done].data);
        body.starts[i + 1] = body.width += parts[done].width / kSize;
      }
      if (body.width != 0) cuda::ForEachAlong({1, rows, body.width}, stream, body);
      to += body.width;
    }
  });
}
#endif

}  // namespace

void JoinRows(Target target, int64_t rows, const std::vector<JoinedPart>& parts, void* out) {
  int64_t pitch = 0;
  for (const JoinedPart& part : parts) pitch += part.width;
  if (rows * pitch == 0) return;
  if (target.device == Device::kCPU) JoinOnCpu(rows, pitch, parts, static_cast<std::byte*>(out));
#ifdef __CUDACC__
  if (target.device == Device::kCUDA) JoinOnGpu(target.stream, rows, pitch, parts, out);
#endif
}

}  // namespace plo::detail
