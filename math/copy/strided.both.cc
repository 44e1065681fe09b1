#include <algorithm>
#include <bit>
#include <utility>

#include "math/elementwise/elementwise.h"
#include "math/loops/loops.h"

namespace plo::detail {
namespace {

// Word is the widest unit to which the view is aligned.
template <typename Word>
struct GatherBody {
  static constexpr size_t kMaxRank = 24;

  std::array<int64_t, kMaxRank> shape, strides;  // Innermost first; strides in words.
  int rank;
  const Word* from;
  Word* to;

  PLO_HOST_DEVICE int64_t Locate(int64_t i) const {
    int64_t at = 0;
    for (int axis = 0; axis < rank; ++axis) {
      const int64_t rest = Quotient(i, shape[axis]);
      at += (i - rest * shape[axis]) * strides[axis];
      i = rest;
    }
    return at;
  }

  PLO_HOST_DEVICE void operator()(int64_t i) const { to[i] = from[Locate(i)]; }
};

template <typename Word>
void GatherOnCpu(const GatherBody<Word>& body, int64_t count) {
  const int64_t length = body.shape[0], stride = body.strides[0];
  const int64_t rows = Max(body.shape[1], 1), pitch = body.strides[1];
  const auto gather = [&](int64_t begin, int64_t end, int) {
    // Short rows, such as an image's three channels, cannot each pay for a Locate.
    for (int64_t at = begin; at < end;) {
      int64_t column = at % length;
      const Word* row = body.from + body.Locate(at - column);
      for (int64_t left = rows - at / length % rows; left > 0 && at < end; --left, row += pitch) {
        const int64_t run = Min(length - column, end - at);
        const Word* from = row + std::exchange(column, 0) * stride;
        Word* to = body.to + at;
        if (stride == 1) std::copy_n(from, run, to);
        for (int64_t i = 0; stride != 1 && i < run; ++i) to[i] = from[i * stride];
        at += run;
      }
    }
  };
  cpu::ParallelFor(count, cpu::ThreadsFor(static_cast<double>(count)), gather);
}

template <typename Word>
struct RowsBody {
  const Word* from;
  Word* to;
  int64_t from_pitch, to_pitch, width;

  PLO_HOST_DEVICE void operator()(int64_t i, int64_t row) const {
    to[i + row * (to_pitch - width)] = from[i + row * (from_pitch - width)];
  }
};

template <typename Word>
struct ReframeBody {
  Frames frames;
  const Word* from;
  Word* to;

  PLO_HOST_DEVICE void operator()(int64_t i) const {
    int64_t rest = Quotient(i, frames.inner), at = i - rest * frames.inner, step = frames.inner;
    bool inside = true;
    for (int axis = 2; axis >= 0; --axis) {
      const int64_t higher = Quotient(rest, frames.to[axis]);
      const int64_t position = rest - higher * frames.to[axis] - frames.shift[axis];
      inside = inside && position >= 0 && position < frames.from[axis];
      at += position * step;
      step *= frames.from[axis];
      rest = higher;
    }
    to[i] = inside ? from[at + rest * step] : 0;
  }
};

// The widest word to which all of these are aligned.
template <typename... Ts>
size_t CommonWord(const void* from, const void* to, Ts... bytes) {
  const uintptr_t bits = reinterpret_cast<uintptr_t>(from) | reinterpret_cast<uintptr_t>(to);
  return size_t{1} << std::countr_zero(((bits | sizeof(uint64_t)) | ... | bytes));
}

}  // namespace

void CopyStrided(Target target, size_t element_size, const std::vector<int64_t>& shape,
                 const std::vector<int64_t>& strides, const void* from, void* to) {
  const int64_t count = CountElements(shape);
  if (count == 0) return;
  uintptr_t misalignment = reinterpret_cast<uintptr_t>(from) | element_size;
  for (size_t i = 0; i < shape.size(); ++i) misalignment |= shape[i] > 1 ? strides[i] : 0;
  VisitWord(size_t{1} << std::countr_zero(misalignment), [&]<typename Word>() {
    // An element is a short innermost axis of words; axes that continue one another are joined.
    const auto words = static_cast<int64_t>(element_size / sizeof(Word));
    GatherBody<Word> body{{words}, {1}, 1, static_cast<const Word*>(from), static_cast<Word*>(to)};
    for (size_t i = shape.size(); i-- > 0;) {
      if (shape[i] == 1) continue;
      const int64_t stride = strides[i] / static_cast<int64_t>(sizeof(Word));
      const int last = body.rank - 1;
      if (body.shape[last] == 1) body.strides[last] = stride;
      if (stride == body.shape[last] * body.strides[last]) {
        body.shape[last] *= shape[i];
        continue;
      }
      PLO_ENFORCE(body.rank < static_cast<int>(body.shape.size()),
                  "a strided array must have under {} axes, got {}", body.shape.size(), shape);
      body.shape[body.rank] = shape[i];
      body.strides[body.rank++] = stride;
    }
    if (target.device == Device::kCPU) {
      GatherOnCpu(body, count * words);
    } else {
      ForEach(target, count * words, body);
    }
  });
}

void Reframe(Target target, size_t element_size, const Frames& frames, const void* from, void* to) {
  const size_t cell = frames.inner * element_size;
  VisitWord(CommonWord(from, to, cell), [&]<typename Word>() {
    ReframeBody<Word> body{frames, static_cast<const Word*>(from), static_cast<Word*>(to)};
    body.frames.inner = static_cast<int64_t>(cell / sizeof(Word));
    ForEach(target, frames.outer * frames.to[0] * frames.to[1] * frames.to[2] * body.frames.inner,
            body);
  });
}

void CopyRows(Target target, int64_t rows, int64_t width, const void* from, int64_t from_pitch,
              void* to, int64_t to_pitch) {
  VisitWord(CommonWord(from, to, width, from_pitch, to_pitch), [&]<typename Word>() {
    constexpr int64_t kSize = sizeof(Word);
    ForEachAlong(target, {1, rows, width / kSize},
                 RowsBody<Word>{static_cast<const Word*>(from), static_cast<Word*>(to),
                                from_pitch / kSize, to_pitch / kSize, width / kSize});
  });
}

}  // namespace plo::detail
