#include "math/copy/pad.h"

#include <cstring>

#include "math/loops/loops.h"

namespace plo::detail {
namespace {

template <typename Word>
struct EmbedBody {
  Embedding embedding;
  Word constant;
  const Word* x;
  Word* larger;

  template <typename Team>
  PLO_HOST_DEVICE void operator()(Team team, AxisLine line) const {
    int64_t row = 0, stride = embedding.axis(0).size, rest = line.number;
    for (int axis = 1; axis < embedding.rank() && row >= 0; ++axis) {
      const int64_t length = embedding.axis(axis).larger, higher = Quotient(rest, length);
      const int64_t source = embedding.Source(axis, rest - higher * length);
      row = source < 0 ? -1 : row + source * stride;
      stride *= embedding.axis(axis).size;
      rest = higher;
    }
    for (int64_t c = team.rank(); c < line.length; c += Team::kSize) {
      const int64_t source = row < 0 ? -1 : embedding.Source(0, c);
      larger[line.At(c)] = source < 0 ? constant : x[row + source];
    }
  }
};

template <typename T>
struct SumCopiesBody {
  Embedding embedding;
  int64_t candidates;
  const T* larger;
  T* x;

  // On each axis a copy is at the element's own place, or in one of the border's cells.
  PLO_HOST_DEVICE static int64_t Choices(const Embedding& embedding, int axis) {
    const Embedding::Axis& a = embedding.axis(axis);
    return embedding.border() == Border::kConstant ? 1 : 1 + a.larger - a.size;
  }

  // Negative if that candidate copies another element.
  PLO_HOST_DEVICE int64_t Locate(int64_t element, int64_t candidate) const {
    int64_t at = 0, stride = 1;
    for (int axis = 0; axis < embedding.rank(); ++axis) {
      const Embedding::Axis& a = embedding.axis(axis);
      const int64_t own = element % a.size, cell = candidate % Choices(embedding, axis) - 1;
      const int64_t position = cell < 0 ? a.first + own : (cell < a.first ? cell : cell + a.size);
      if (embedding.Source(axis, position) != own) return -1;
      at += position * stride;
      stride *= a.larger;
      element /= a.size;
      candidate /= Choices(embedding, axis);
    }
    return at;
  }

  PLO_HOST_DEVICE void operator()(int64_t i) const {
    double sum = 0;
    for (int64_t candidate = 0; candidate < candidates; ++candidate) {
      if (const int64_t at = Locate(i, candidate); at >= 0) sum += larger[at];
    }
    x[i] = Narrow<T>(sum);
  }
};

}  // namespace

Embedding::Embedding(const std::vector<Axis>& axes, Border border) : border_(border) {
  const auto is_whole = [](const Axis& a) { return a.size == a.larger && a.step == 1; };
  for (size_t i = axes.size(); i-- > 0;) {
    if (rank_ > 0 && is_whole(axes[i]) && is_whole(axes_[rank_ - 1])) {
      axes_[rank_ - 1].size = axes_[rank_ - 1].larger *= axes[i].size;
      continue;
    }
    PLO_ENFORCE(rank_ < std::ssize(axes_), "at most {} axes can be told apart, got {}",
                axes_.size(), axes.size());
    axes_[rank_++] = axes[i];
  }
  if (rank_ == 0) axes_[rank_++] = {1, 1};
}

int64_t Embedding::Count(int64_t Axis::* size) const {
  int64_t count = 1;
  for (int axis = 0; axis < rank_; ++axis) count *= axes_[axis].*size;
  return count;
}

void Embedding::Embed(Target target, size_t element_size, const void* constant, const void* x,
                      void* larger) const {
  const int64_t count = Count(&Axis::larger), length = axes_[0].larger;
  if (count == 0) return;
  VisitWord(element_size, [&]<typename Word>() {
    EmbedBody<Word> body{*this, 0, static_cast<const Word*>(x), static_cast<Word*>(larger)};
    memcpy(&body.constant, constant, sizeof(Word));
    ForEachLine(target, {count / length, length, 1}, body);
  });
}

void Embedding::SumCopies(Target target, DType dtype, const void* larger, void* x) const {
  Floats::Visit(dtype, [&]<typename T>() {
    SumCopiesBody<T> body{*this, 1, static_cast<const T*>(larger), static_cast<T*>(x)};
    for (int axis = 0; axis < rank_; ++axis) body.candidates *= body.Choices(*this, axis);
    ForEach(target, Count(&Axis::size), body, 8 * body.candidates);
  });
}

}  // namespace plo::detail
