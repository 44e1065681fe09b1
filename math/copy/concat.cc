#include "math/copy/concat.h"

#include <algorithm>
#include <cstring>

#include "math/copy/kernels.h"
#include "math/cpu/threads.h"

namespace plo::detail {
namespace {

// A thread takes a run of the result, as in the ops around it, so that the data stays in its cache.
void JoinOnCpu(int64_t rows, int64_t pitch, const std::vector<JoinedPart>& parts, std::byte* out) {
  int64_t place = 0;
  const auto is_there = [&](const JoinedPart& part) {
    return part.data == out + std::exchange(place, place + part.width);
  };
  if (std::ranges::all_of(parts, is_there)) return;
  const int threads = cpu::ThreadsFor(static_cast<double>(rows * pitch) / sizeof(float));
  cpu::ParallelFor(rows * pitch, threads, [&](int64_t begin, int64_t end, int) {
    for (int64_t row = begin / pitch, at = row * pitch; at < end; ++row) {
      for (const JoinedPart& part : parts) {
        const int64_t first = Max(at, begin), last = Min(at + part.width, end);
        if (first < last && part.data != out + (at - row * pitch)) {
          memcpy(out + first,
                 static_cast<const std::byte*>(part.data) + row * part.width + (first - at),
                 last - first);
        }
        at += part.width;
      }
    }
  });
}

}  // namespace

void JoinRows([[maybe_unused]] Target target, int64_t rows, const std::vector<JoinedPart>& parts,
              void* out) {
  int64_t pitch = 0;
  for (const JoinedPart& part : parts) pitch += part.width;
  if (rows * pitch == 0) return;
#if PLO_WITH_CUDA
  if (target.device == Device::kCUDA) return cuda::JoinRows(target.stream, rows, pitch, parts, out);
#endif
  JoinOnCpu(rows, pitch, parts, static_cast<std::byte*>(out));
}

}  // namespace plo::detail
