// Softmax on the CPU. Its loops run over whole vectors of a buffer, and so have no scalar tails.

#include "math/reduction/softmax.h"

#include <cstring>
#include <tuple>
#include <utility>

#include "math/cpu/threads.h"
#include "math/cpu/widest.h"
#include "math/loops/staging.h"
#include "math/loops/teams.h"
#include "math/reduction/sharing.h"
#include "math/reduction/softmax_passes.h"
#include "math/reduction/softmax_rows.h"

namespace plo::detail {
namespace {

constexpr int kLanes = 16;
constexpr int64_t kBuffered = 2048, kMostColumns = 256;

// A tensor's elements as W, with room to read or write to the end of the last vector.
template <typename W>
class Window {
 public:
  Window(const void* data, DType dtype)
      : data_(static_cast<std::byte*>(const_cast<void*>(data))),
        dtype_(dtype),
        size_(SizeOf(dtype)) {}

  // `in_vectors` says that the elements will be taken in whole vectors from the first on.
  const W* Read(int64_t first, int64_t count, bool in_vectors) {
    if (size_ == sizeof(W) && in_vectors) return reinterpret_cast<W*>(data_) + first;
    if constexpr (std::is_same_v<W, float>) {
      if (size_ != sizeof(W))
        cpu::WidestConversions().widen(dtype_, data_ + first * size_, buffer_, count);
    }
    if (size_ == sizeof(W)) memcpy(buffer_, data_ + first * size_, count * size_);
    for (int j = 0; j < kLanes; ++j) buffer_[count + j] = 0;
    return buffer_;
  }

  void Prefetch(int64_t first, int64_t count) const {
    cpu::PrefetchBytes(data_, first * size_, count * size_);
  }

  W* BeginWriting(int64_t first, bool in_vectors) {
    return size_ == sizeof(W) && in_vectors ? reinterpret_cast<W*>(data_) + first : buffer_;
  }

  void EndWriting(const W* written, int64_t first, int64_t count) {
    if (written != buffer_) return;
    if constexpr (std::is_same_v<W, float>) {
      if (size_ != sizeof(W))
        return cpu::WidestConversions().narrow(dtype_, buffer_, data_ + first * size_, count);
    }
    memcpy(data_ + first * size_, buffer_, count * size_);
  }

 private:
  alignas(64) W buffer_[kBuffered + kLanes];
  std::byte* data_;
  DType dtype_;
  size_t size_;
};

// One thread's work.
template <typename Passes>
class Worker {
 public:
  Worker(const SoftmaxProblem& p, const SoftmaxArgs& args)
      : view_(p.view),
        x_(args.given, p.dtype),
        g_(args.upstream, p.dtype),
        out_(args.result, p.dtype) {}

  // Short lines come into the buffers several at a time, and a long one in pieces for each pass.
  void Rows(int64_t begin, int64_t end) {
    const int64_t length = view_.length, together = Max(kBuffered / length, 1);
    const bool is_long = length > kBuffered, in_vectors = length % kLanes == 0;
    for (; begin < end; begin += together) {
      const int64_t count = Min(together, end - begin) * length;
      Inputs all{};
      W* results = nullptr;
      if (!is_long) {
        all = Read(begin * length, count, in_vectors);
        results = out_.BeginWriting(begin * length, in_vectors);
      }
      for (int64_t at = 0; at < count; at += length) {
        Row(begin * length + at, !is_long, [&](bool writes, const auto& visit) {
          for (int64_t done = 0; done < length; done += kBuffered) {
            const int64_t n = Min(kBuffered, length - done), first = begin * length + done;
            const Inputs in =
                is_long ? Read(first, n, n % kLanes == 0) : Inputs{all.x + at, all.g + at};
            W* to = is_long ? out_.BeginWriting(first, n % kLanes == 0) : results + at;
            visit(in, static_cast<int>(n), to);
            if (is_long && writes) out_.EndWriting(to, first, n);
          }
        });
      }
      if (!is_long) out_.EndWriting(results, begin * length, count);
    }
  }

  // Adjacent lines, each in a lane.
  void Columns(int64_t first, int count) {
    const int width = static_cast<int>(RoundUp(count, kLanes));
    const auto read = [&](int64_t c) {
      return Read(first + c * view_.inner, count, width == count);
    };
    W leads[kMostColumns], sums[kSums][kMostColumns], states[kStates][kMostColumns];
    double totals[kSums][kMostColumns];
    ForLanes(width, [&](int j) {
      leads[j] = Passes::Start();
      Each<kSums>([&](int k) { totals[k][j] = sums[k][j] = 0; });
    });
    for (int64_t c = 0; c < view_.length; ++c) {
      const Inputs in = read(c);
      ForLanes(width,
               [&](int j) { leads[j] = Passes()(leads[j], Passes::Lead(in.x[j], in.g[j])); });
    }
    for (int64_t c = 0; c < view_.length; ++c) {
      const Inputs in = read(c);
      x_.Prefetch(first + c * view_.inner + count, count);
      out_.Prefetch(first + c * view_.inner, count);
      ForLanes(width, [&](int j) {
        const Sums terms = Passes::Terms(leads[j], in.x[j], in.g[j]);
        Each<kSums>([&](int k) { sums[k][j] += terms[k]; });
      });
      if (c % 32 != 31 && c + 1 != view_.length) continue;
      ForLanes(width, [&](int j) {
        Each<kSums>([&](int k) { totals[k][j] += std::exchange(sums[k][j], 0); });
      });
    }
    ForLanes(width, [&](int j) {
      Sums own;
      Each<kSums>([&](int k) { own[k] = static_cast<W>(totals[k][j]); });
      const State state = Passes::Conclude(leads[j], own);
      Each<kStates>([&](int k) { states[k][j] = state[k]; });
    });
    for (int64_t c = 0; c < view_.length; ++c) {
      const Inputs in = read(c);
      W* to = out_.BeginWriting(first + c * view_.inner, width == count);
      ForLanes(width, [&](int j) {
        State state;
        Each<kStates>([&](int k) { state[k] = states[k][j]; });
        to[j] = Passes::Result(state, in.x[j], in.g[j]);
      });
      out_.EndWriting(to, first + c * view_.inner, count);
    }
  }

 private:
  using W = typename Passes::Wide;
  using Sums = typename Passes::Sums;
  using State = typename Passes::State;
  static constexpr int kSums = std::tuple_size_v<Sums>, kStates = std::tuple_size_v<State>;

  struct Inputs {
    const W *x, *g;
  };

  // A loop would keep its caller's scalar.
  template <int kCount, typename F>
  static void Each(const F& visit) {
    [&]<int... K>(std::integer_sequence<int, K...>) {
      (visit(K), ...);
    }(std::make_integer_sequence<int, kCount>());
  }

  template <typename F>
  static void ForLanes(int width, const F& visit) {
    for (int first = 0; first < width; first += kLanes) {
#pragma omp simd
      for (int j = 0; j < kLanes; ++j) visit(first + j);
    }
  }

  template <typename F>
  static W FoldLanes(W (&lanes)[kLanes], const F& merge) {
#pragma GCC unroll 4
    for (int half = kLanes / 2; half > 0; half /= 2) {
#pragma omp simd
      for (int j = 0; j < half; ++j) lanes[j] = merge(lanes[j], lanes[j + half]);
    }
    return lanes[0];
  }

  Inputs Read(int64_t first, int64_t count, bool in_vectors) {
    const W* x = x_.Read(first, count, in_vectors);
    return {x, Passes::kHasUpstream ? g_.Read(first, count, in_vectors) : x};
  }

  // for_pieces(writes, visit) calls visit(inputs, count, results) on each piece of the line. If
  // that `is_whole`, the results can hold the second pass's terms for the third.
  template <typename F>
  void Row(int64_t first, bool is_whole, const F& for_pieces) {
    W leads[kLanes];
    for (W& lead : leads) lead = Passes::Start();
    for_pieces(false, [&](Inputs in, int count, W* /*to*/) {
      for (int at = 0; at < count; at += kLanes) {
#pragma omp simd
        for (int j = 0; j < kLanes; ++j) {
          const W lead = Passes::Lead(in.x[at + j], in.g[at + j]);
          leads[j] = Passes()(leads[j], j < count - at ? lead : Passes::Start());
        }
      }
    });
    const W lead = FoldLanes(leads, Passes());
    double totals[kSums] = {};
    // The second pass computes most, so it fetches what comes after the buffer.
    int64_t next = first + kBuffered;
    for_pieces(false, [&](Inputs in, int count, W* to) {
      W sums[kSums][kLanes] = {};
      for (int at = 0; at < count; at += kLanes) {
        x_.Prefetch(next, 1);
        if (Passes::kHasUpstream) g_.Prefetch(next, 1);
        out_.Prefetch(next, 1);
        next += kLanes;
        ForLanes(kLanes, [&](int j) {
          const Sums terms = Passes::Terms(lead, in.x[at + j], in.g[at + j]);
          Each<kSums>([&](int k) { sums[k][j] += j < count - at ? terms[k] : 0; });
          if constexpr (Passes::kScalesTerms) to[at + j] = terms[0] + terms[1];
        });
      }
      Each<kSums>([&](int k) { totals[k] += FoldLanes(sums[k], Plus()); });
    });
    Sums sums;
    Each<kSums>([&](int k) { sums[k] = static_cast<W>(totals[k]); });
    const State state = Passes::Conclude(lead, sums);
    for_pieces(true, [&](Inputs in, int count, W* to) {
      if (Passes::kScalesTerms && is_whole)
        return ForLanes(count, [&](int j) { to[j] *= state[1]; });
      ForLanes(count, [&](int j) { to[j] = Passes::Result(state, in.x[j], in.g[j]); });
    });
  }

  AxisView view_;
  Window<W> x_, g_, out_;
};

template <typename Passes>
void RunOnCpu(const SoftmaxProblem& p, const SoftmaxArgs& args) {
  const AxisView view = p.view;
  const int threads = cpu::ThreadsFor(2 * static_cast<double>(view.size()));
  // A tile of lines stays in the L2 cache between the passes.
  const int64_t most = Min(RoundUp(Max(65536 / view.length, 2 * kLanes), kLanes), kMostColumns);
  const int64_t tiles = CeilDiv(view.inner, most);
  cpu::ParallelFor(view.outer * tiles, threads, [&](int64_t begin, int64_t end, int) {
    cpu::WithWidestVectors<sizeof(typename Passes::Wide) == 4>([&] {
      Worker<Passes> worker(p, args);
      if (view.inner == 1) return worker.Rows(begin, end);
      for (int64_t task = begin; task < end; ++task) {
        const int64_t column = task % tiles * most;
        worker.Columns(task / tiles * view.length * view.inner + column,
                       static_cast<int>(Min(most, view.inner - column)));
      }
    });
  });
}

}  // namespace

size_t SoftmaxProblem::WorkspaceSize(Device device) const {
  if (device == Device::kCPU || view.size() == 0) return 0;
  const Sharing sharing{Reduction(view), dtype};
  return sharing.splits == 1 ? 0 : sharing.splits * sharing.results * (kLeadBytes + kSumsBytes);
}

void Softmax([[maybe_unused]] Target target, const SoftmaxProblem& p, const SoftmaxArgs& args) {
  if (p.view.size() == 0) return;
#if PLO_WITH_CUDA
  if (target.device == Device::kCUDA) return cuda::Softmax(target.stream, p, args);
#endif
  if (!p.is_log && !p.is_gradient && p.dtype != DType::kFloat64 && p.view.inner == 1 &&
      p.view.length <= cpu::kLongestSoftmaxRow) {
    const auto forward = cpu::KernelsFor<cpu::SoftmaxRowKernels>(cpu::UsableIsas().front()).forward;
    return ParallelFor(p.view.outer, 2 * p.view.length,
                       [&](int64_t begin, int64_t end) { forward(p, args, begin, end); });
  }
  const auto run = [&]<typename Passes>(Passes /*passes*/) { RunOnCpu<Passes>(p, args); };
  p.dtype == DType::kFloat64 ? VisitPasses<double>(p, run) : VisitPasses<float>(p, run);
}

}  // namespace plo::detail
