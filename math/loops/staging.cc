#include "math/loops/staging.h"

#include <cstring>
#include <utility>

#include "math/cpu/threads.h"
#include "math/cpu/widest.h"
#include "math/loops/conversions.h"

namespace plo::detail::cpu {
namespace {

// The buffers of a few operands stay in the L1 cache.
constexpr int64_t kChunk = 512;

// The processor's own prefetching stops at each page, and leaves results to be fetched when they
// are written. A short chunk lets the fetches go on while it is computed.
constexpr int64_t kCached = 1 << 15, kDenseChunk = 256, kAhead = 2048;

bool IsWidened(DType dtype) { return dtype == DType::kFloat16; }

template <typename Word>
void GatherWords(const StridedIndex& index, const Word* data, int64_t first, int64_t count,
                 Word* to) {
  const int64_t length = index.size(0), stride = index.stride(0);
  const int64_t rows = index.rank() > 1 ? index.size(1) : 1, pitch = index.stride(1);
  // Short rows, such as an image's three channels, cannot each pay for a Locate.
  for (const int64_t end = first + count; first < end;) {
    int64_t number = first, column = index.Take(0, number);
    int64_t left = index.rank() > 1 ? rows - index.Take(1, number) : 1;
    const Word* row = data + index.Locate(first - column).offset;
    for (; left > 0 && first < end; --left, row += pitch, column = 0) {
      const int64_t run = Min(length - column, end - first);
      const Word* from = row + column * stride;
      if (stride == 0) {
        const Word value = *from;
#pragma omp simd
        for (int64_t i = 0; i < run; ++i) to[i] = value;
      } else if (stride == 1 && run >= 8) {
        memcpy(to, from, run * sizeof(Word));
      } else {
        for (int64_t i = 0; i < run; ++i) to[i] = from[i * stride];
      }
      to += run;
      first += run;
    }
  }
}

// One thread's way to an input.
class Stage {
 public:
  void Open(const Operand& operand) {
    operand_ = operand;
    size_ = static_cast<int64_t>(SizeOf(operand.dtype));
    if (operand.index != nullptr && operand.index->is_dense()) operand_.index = nullptr;
  }

  bool is_direct() const { return operand_.index == nullptr && !IsWidened(operand_.dtype); }

  bool is_dense() const { return operand_.index == nullptr; }

  void Prefetch(int64_t first, int64_t count) const {
    if (is_dense()) PrefetchBytes(At(first), kAhead, count * size_);
  }

  // Shortens a chunk so that it ends with a row. Then it may need no copy, or repeat the last one.
  int64_t Fit(int64_t first, int64_t count) const {
    if (operand_.index == nullptr) return count;
    const int64_t length = operand_.index->size(0);
    const int64_t in_row = length - operand_.index->Take(0, first);
    if (in_row >= count) return count;
    return 2 * length > kChunk ? in_row : count - (count - in_row) % length;
  }

  const void* Read(int64_t first, int64_t count) {
    if (operand_.index == nullptr) return Widen(At(first), count);
    const StridedIndex& index = *operand_.index;
    const auto [offset, column] = index.Locate(first);
    const bool in_row = column + count <= index.size(0);
    if (in_row && index.stride(0) == 1) return Widen(At(offset), count);
    // Within one plane of rows, where a chunk starts says what it holds.
    int64_t number = first;
    index.Take(0, number);
    const bool in_plane =
        in_row || column + count <= (index.size(1) - index.Take(1, number)) * index.size(0);
    const std::pair start(offset, in_row && index.stride(0) == 0 ? -1 : column);
    if (!in_plane || start != start_ || count > known_) {
      Gather(index, size_, operand_.data, first, count, gathered_);
      result_ = Widen(gathered_, count);
      start_ = start;
      known_ = in_plane ? count : 0;
    }
    return result_;
  }

 private:
  const void* At(int64_t offset) const {
    return static_cast<const std::byte*>(operand_.data) + offset * size_;
  }

  const void* Widen(const void* from, int64_t count) {
    if (!IsWidened(operand_.dtype)) return from;
    WidestConversions().widen(operand_.dtype, from, widened_, count);
    known_ = 0;
    return widened_;
  }

  alignas(64) std::byte gathered_[kChunk * sizeof(double)];
  alignas(64) float widened_[kChunk];
  Operand operand_{};
  int64_t size_ = 0;
  // What the buffers hold: so many elements from that offset and column on.
  std::pair<int64_t, int64_t> start_;
  int64_t known_ = 0;
  const void* result_ = nullptr;
};

}  // namespace

const Conversions& WidestConversions() {
  static const Conversions& conversions = KernelsFor<Conversions>(UsableIsas().front());
  return conversions;
}

void Gather(const StridedIndex& index, size_t element_size, const void* data, int64_t first,
            int64_t count, void* to) {
  VisitWord(element_size, [&]<typename Word>() {
    WithWidestVectors<sizeof(Word) == 2 || sizeof(Word) == 4>([&] {
      GatherWords(index, static_cast<const Word*>(data), first, count, static_cast<Word*>(to));
    });
  });
}

void MapRuns(int64_t count, RunFunction run, const void* function, DType dtype, void* out,
             std::span<const Operand> inputs) {
  const Conversions& conversions = WidestConversions();
  const auto size = static_cast<int64_t>(SizeOf(dtype));
  const int threads = ThreadsFor(static_cast<double>(count));
  ParallelFor(CeilDiv(count, 64), threads, [&](int64_t begin, int64_t end, int) {
    std::array<Stage, kMaxOperands> stages;
    std::array<const void*, kMaxOperands> runs{};
    alignas(64) float results[kChunk];
    bool is_direct = !IsWidened(dtype) && count <= kCached, is_dense = true;
    for (size_t k = 0; k < inputs.size(); ++k) {
      stages[k].Open(inputs[k]);
      is_direct = is_direct && stages[k].is_direct();
      is_dense = is_dense && stages[k].is_dense();
    }
    for (int64_t at = begin * 64, stop = Min(end * 64, count), n = 0; at < stop; at += n) {
      n = is_direct ? stop - at
                    : Min(stop - at, is_dense && count > kCached ? kDenseChunk : kChunk);
      for (size_t k = 0; k < inputs.size(); ++k) n = stages[k].Fit(at, n);
      void* to = static_cast<std::byte*>(out) + at * size;
      if (count > kCached) {
        for (size_t k = 0; k < inputs.size(); ++k) stages[k].Prefetch(at, n);
        PrefetchBytes(to, kAhead, n * size);
      }
      for (size_t k = 0; k < inputs.size(); ++k) runs[k] = stages[k].Read(at, n);
      run(function, n, IsWidened(dtype) ? results : to, runs.data());
      if (IsWidened(dtype)) conversions.narrow(dtype, results, to, n);
    }
  });
}

}  // namespace plo::detail::cpu
