#include "math/copy/strided.h"

#include <bit>
#include <optional>

#include "math/copy/kernels.h"
#include "math/cpu/threads.h"
#include "math/loops/staging.h"

namespace plo::detail {
namespace {

// The view in the widest words that it allows, and their size.
std::pair<StridedIndex, size_t> InWords(const StridedIndex& bytes, const void* from,
                                        const void* to) {
  uintptr_t bits = reinterpret_cast<uintptr_t>(from) | reinterpret_cast<uintptr_t>(to) | 8;
  bits |= bytes.stride(0) == 1 ? bytes.size(0) : 1;
  for (int axis = 1; axis < bytes.rank(); ++axis) bits |= bytes.stride(axis);
  const int64_t word = int64_t{1} << std::countr_zero(bits);
  std::vector<int64_t> shape, strides;
  for (int axis = bytes.rank(); axis-- > 0;) {
    shape.push_back(bytes.size(axis) / (axis == 0 ? word : 1));
    strides.push_back(bytes.stride(axis) / (axis == 0 ? 1 : word));
  }
  return {StridedIndex(shape, strides), word};
}

std::optional<Transposition> AsTransposition(const StridedIndex& index) {
  int adjacent = index.rank() - 1;
  while (adjacent > 0 && index.stride(adjacent) != 1) --adjacent;
  if (adjacent == 0 || index.stride(0) <= 1) return std::nullopt;
  std::vector<int64_t> sizes, pitches;
  int64_t pitch = index.count(), row_pitch = 0;
  for (int axis = index.rank(); axis-- > 1;) {
    pitch /= index.size(axis);
    if (axis == adjacent) row_pitch = pitch;
    sizes.push_back(axis == adjacent ? 1 : index.size(axis));
    pitches.push_back(pitch);
  }
  return Transposition{.rows = index.size(adjacent),
                       .columns = index.size(0),
                       .from_pitch = index.stride(0),
                       .to_pitch = row_pitch,
                       .from = index.Without(0, adjacent),
                       .to = {sizes, pitches}};
}

}  // namespace

void CopyStrided(Target target, size_t element_size, const std::vector<int64_t>& shape,
                 const std::vector<int64_t>& strides, const void* from, void* to) {
  if (CountElements(shape) == 0) return;
  std::vector<int64_t> byte_shape = shape, byte_strides = strides;
  byte_shape.push_back(static_cast<int64_t>(element_size));
  byte_strides.push_back(1);
  const auto words = InWords({byte_shape, byte_strides}, from, to);
  const StridedIndex& index = words.first;
  const size_t word = words.second;
  std::optional<Transposition> matrices = AsTransposition(index);
  // Small matrices would leave most of a tile empty, and are read from the cache anyway.
  const int64_t least = target.device == Device::kCUDA ? 1024 : 64;
  if (matrices && matrices->rows * matrices->columns < least) matrices.reset();
#if PLO_WITH_CUDA
  if (target.device == Device::kCUDA) {
    return matrices ? cuda::Transpose(target.stream, *matrices, word, from, to)
                    : cuda::Gather(target.stream, index, word, from, to);
  }
#endif
  if (matrices) return cpu::Transpose(*matrices, word, from, to);
  const int threads = cpu::ThreadsFor(static_cast<double>(index.count() * word) / sizeof(float));
  cpu::ParallelFor(index.count(), threads, [&](int64_t begin, int64_t end, int) {
    cpu::Gather(index, word, from, begin, end - begin, static_cast<std::byte*>(to) + begin * word);
  });
}

}  // namespace plo::detail
