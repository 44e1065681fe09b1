#include "math/normalization/sweep.h"

#include <algorithm>

#include "math/cpu/threads.h"
#include "math/cpu/widest.h"
#include "math/loops/staging.h"
#include "math/normalization/passes.h"

namespace plo::detail::cpu {
namespace {

// A pass takes several steps over a chunk, which stays in the L1 cache with its factors and sums.
// A row of channels is split only if it is far longer, as that leaves gaps in what is read.
constexpr int kUsualChunk = 256, kChunk = 1024;

// Where the inner axis is 1, a chunk is some whole rows, or one of the tiles of a long row.
// Otherwise it is one of the tiles of a slot's inner axis. A task takes a piece of the chunks of
// one tile, or of one slot.
struct Tiling {
  // A pass without sums may ask for equal `shares`. With sums, its bits would depend on them.
  explicit Tiling(const SweepView& v, int shares = 1) : across(v.inner == 1) {
    const int64_t length = across ? v.channels : v.inner;
    tiles = CeilDiv(length, across ? kChunk : kUsualChunk);
    width = Min(RoundUp(CeilDiv(length, tiles), 16), length);
    rows = across && tiles == 1 ? Max(kUsualChunk / width, 1) : 1;
    chunks = across ? CeilDiv(v.rows, rows) : v.rows * tiles;
    lines = across ? v.samples * tiles : v.slots();
    // Many tasks for the threads; but few pieces to add up, and short sums in float32.
    piece = std::clamp<int64_t>(lines * chunks / 128, 32, 256);
    pieces = CeilDiv(chunks, piece);
    if (!across || shares == 1 || tasks() == 0 || tasks() >= int64_t{8} * shares) return;
    piece = CeilDiv(chunks, RoundUp(pieces, shares));
    pieces = CeilDiv(chunks, piece);
  }

  int64_t tasks() const { return lines * pieces; }

  bool across;
  int64_t tiles, width, rows, chunks, lines, piece, pieces;
};

// [piece, 2, slot], after the totals. With a slot's pieces adjacent, threads would share cache
// lines.
template <typename Real>
Real* PiecesIn(const SweepArgs& args) {
  return reinterpret_cast<Real*>(static_cast<double*>(args.sums) + 2 * args.view.slots());
}

template <typename Real>
void AddUpPieces(const SweepArgs& args, int64_t pieces) {
  constexpr int64_t kRun = 64;
  const int64_t count = 2 * args.view.slots();
  const int threads = ThreadsFor(static_cast<double>(count * pieces));
  ParallelFor(CeilDiv(count, kRun), threads, [&](int64_t begin, int64_t end, int) {
    double* totals = static_cast<double*>(args.sums) + begin * kRun;
    const int64_t length = Min(end * kRun, count) - begin * kRun;
    std::fill_n(totals, length, 0);
    for (int64_t piece = 0; piece < pieces; ++piece) {
      const Real* own = PiecesIn<Real>(args) + piece * count + begin * kRun;
      PLO_SIMD
      for (int64_t i = 0; i < length; ++i) totals[i] += own[i];
    }
  });
}

// One element of a chunk as a chunk of its own, so that all of a pass's steps are in one loop.
template <typename Whole>
class Element {
 public:
  using Real = typename Whole::Real;

  template <typename Pass>
  static Real Run(const Pass& pass, Whole& whole, int at) {
    Element element(whole, at);
    pass(element);
    return element.out_;
  }

  template <typename F>
  void Each(const F& step) const {
    step(0);
  }

  const Real* in(int k) const { return whole_.in(k) + at_; }
  Real* out() { return &out_; }
  Real factor(int k, int /*i*/) const { return whole_.factor(k, at_); }
  int64_t position(int /*i*/) const { return whole_.position(at_); }
  void Add(int /*i*/, Real a, Real b) { whole_.Add(at_, a, b); }
  void Round(Real* /*values*/) const {}

 private:
  Element(Whole& whole, int at) : whole_(whole), at_(at) {}

  Whole& whole_;
  int at_;
  Real out_ = 0;
};

template <typename R, bool kAcross, typename Pass>
class Chunk {
 public:
  using Real = R;

  explicit Chunk(const SweepArgs& args)
      : args_(args), conversions_(SizeOf(args.dtype) == 2 ? &WidestConversions() : nullptr) {}

  // Each run of `period` elements has the same slots, which follow each other if kAcross.
  void Start(int64_t slot, int period, int elements, int64_t factor_step) {
    for (int k = 0; k < Pass::kFactors; ++k) {
      const Real* first = static_cast<const Real*>(args_.factors) + k * factor_step + slot;
      if (!kAcross) factors_[k][0] = *first;
      for (int i = 0; kAcross && i < elements; i += period)
        std::copy_n(first, period, &factors_[k][i]);
    }
    for (int k = 0; Pass::kSums && k < 2; ++k) std::fill_n(sums_[k], RoundUp(elements, 16), 0);
  }

  void Run(const Pass& pass, int64_t start, int count, int64_t position) {
    count_ = count;
    position_ = position;
    for (int k = 0; k < Pass::kInputs; ++k) {
      if (args_.inputs[k] != nullptr) in_[k] = Read(args_.inputs[k], start, staged_[k]);
    }
    const bool is_direct = args_.output != nullptr && conversions_ == nullptr;
    out_ = is_direct ? static_cast<Real*>(args_.output) + start : results_;
    if (!RunInOneLoop(pass)) pass(*this);
    if constexpr (kIsFloat) {
      if (args_.output != nullptr && !is_direct)
        conversions_->narrow(args_.dtype, out_, static_cast<uint16_t*>(args_.output) + start,
                             count);
    }
  }

  void Finish(int64_t slot, int period, int elements, int64_t piece) {
    for (int k = 0; k < 2; ++k) {
      Real* own = sums_[k];
      const int step = kAcross ? period : 16;
      for (int first = step; first < elements; first += step) {
        PLO_SIMD
        for (int i = 0; i < step; ++i) own[i] += own[first + i];
      }
      for (int half = 8; !kAcross && half > 0; half /= 2) {
        for (int i = 0; i < half; ++i) own[i] += own[half + i];
      }
      std::copy_n(own, period, PiecesIn<Real>(args_) + (2 * piece + k) * args_.view.slots() + slot);
    }
  }

  template <typename F>
  void Each(const F& step) const {
    const int count = count_;
    PLO_SIMD
    for (int i = 0; i < count; ++i) step(i);
  }

  const Real* in(int k) const { return in_[k]; }
  Real* out() const { return out_; }
  Real factor(int k, int i) const { return factors_[k][kAcross ? i : 0]; }
  int64_t position(int i) const { return kAcross ? 0 : position_ + i; }

  void Add(int i, Real a, Real b) {
    sums_[0][i] += a;
    sums_[1][i] += b;
  }

  void Round(Real* values) const {
    if constexpr (kIsFloat) {
      if (conversions_ == nullptr) return;
      alignas(64) uint16_t narrow[kChunk];
      conversions_->narrow(args_.dtype, values, narrow, count_);
      conversions_->widen(args_.dtype, narrow, values, count_);
    }
  }

 private:
  // So that the buffers do not all begin in the same sets of the cache.
  static constexpr int kSpaced = kChunk + 80;
  static constexpr bool kIsFloat = std::is_same_v<Real, float>;

  // For the commonest chains in float32. Memory is then read while the arithmetic goes on.
  bool RunInOneLoop(const Pass& pass) {
    if constexpr (kIsFloat && Pass::kInputs > 1) {
      using enum FusedActivation::Kind;
      const NormChain& chain = pass.chain;
      if (conversions_ != nullptr || chain.scale_by_position != nullptr ||
          chain.bias_by_position != nullptr) {
        return false;
      }
      if (!chain.adds_residual) {
        return RunIfIs<kRelu>(pass) || RunIfIs<kNone>(pass) || RunIfIs<kLeakyRelu>(pass) ||
               RunIfIs<kSilu>(pass);
      }
      if constexpr (std::is_same_v<Pass, ResultPass>) return RunIfIs<kRelu, true>(pass);
    }
    return false;
  }

  template <FusedActivation::Kind kKind, bool kAdds = false>
  bool RunIfIs(const Pass& pass) {
    if (pass.chain.activation.kind != kKind) return false;
    if constexpr (std::is_same_v<Pass, GradientPass>) {
      if (pass.from_running) return false;
    }
    const Pass known{{{kKind, pass.chain.activation.alpha}, kAdds, nullptr, nullptr}};
    Real* const out = out_;
    Each([&](int i) {
      const Real result = Element<Chunk>::Run(known, *this, i);
      out[i] = result;
    });
    return true;
  }

  const Real* Read(const void* tensor, int64_t start, Real* staged) const {
    if constexpr (kIsFloat) {
      if (conversions_ != nullptr) {
        conversions_->widen(args_.dtype, static_cast<const uint16_t*>(tensor) + start, staged,
                            count_);
        return staged;
      }
    }
    return static_cast<const Real*>(tensor) + start;
  }

  alignas(64) Real staged_[Pass::kInputs][kSpaced];
  alignas(64) Real results_[kSpaced];
  alignas(64) Real sums_[2][kSpaced];
  alignas(64) Real factors_[Pass::kFactors][kAcross ? kSpaced : 1];
  const SweepArgs& args_;
  const Conversions* conversions_;
  const Real* in_[Pass::kInputs] = {};
  Real* out_ = nullptr;
  int count_ = 0;
  int64_t position_ = 0;
};

template <typename Real, bool kAcross, typename Pass>
void RunTasks(const SweepArgs& args, const Pass pass, const Tiling& t, int64_t begin, int64_t end,
              int64_t factor_step) {
  const SweepView& v = args.view;
  Chunk<Real, kAcross, Pass> chunk(args);
  // In the order of memory, as far as a task's own goes.
  const int64_t side_by_side = kAcross ? t.tiles : (v.rows == 1 ? 1 : v.channels);
  for (int64_t task = begin; task < end; ++task) {
    const int64_t rest = Quotient(task, side_by_side), outer = Quotient(rest, t.pieces);
    const int64_t piece = rest - outer * t.pieces, side = task - rest * side_by_side;
    const int64_t slot =
        kAcross ? outer * v.channels + side * t.width : outer * side_by_side + side;
    const int period = kAcross ? static_cast<int>(Min(t.width, v.channels - side * t.width)) : 1;
    const auto elements = static_cast<int>(kAcross ? period * Min(t.rows, v.rows) : t.width);
    chunk.Start(slot, period, elements, factor_step);
    const int64_t origin = v.At(slot, 0), first = piece * t.piece;
    int64_t row = kAcross ? first * t.rows : Quotient(first, t.tiles);
    int64_t position = kAcross ? 0 : (first - row * t.tiles) * t.width;
    for (int64_t left = Min(t.piece, t.chunks - first); left > 0; --left) {
      const int64_t count =
          kAcross ? period * Min(t.rows, v.rows - row) : Min(t.width, v.inner - position);
      chunk.Run(pass, origin + row * v.channels * v.inner + position, static_cast<int>(count),
                position);
      position += t.width;
      if (position < v.inner) continue;
      position = 0;
      row += t.rows;
    }
    if (Pass::kSums) chunk.Finish(slot, period, elements, piece);
  }
}

template <typename Pass>
void Run(const SweepArgs& args, const Pass& pass, const Tiling& t, int64_t begin, int64_t end,
         int64_t factor_step) {
  VisitBool(t.across, [&]<bool kAcross>() {
    if (args.dtype == DType::kFloat64)
      return RunTasks<double, kAcross>(args, pass, t, begin, end, factor_step);
    WithWidestVectors([&] { RunTasks<float, kAcross>(args, pass, t, begin, end, factor_step); });
  });
}

}  // namespace

size_t SizeOfSums(const SweepView& view, DType dtype) {
  return 2 * view.slots() * (sizeof(double) + Tiling(view).pieces * SizeOf(WidenedDType(dtype)));
}

template <typename Pass>
void Sweep(const SweepArgs& args, const Pass& pass) {
  const int threads = ThreadsFor(static_cast<double>(args.view.size()));
  const int shares = Pass::kSums ? 1 : threads;
  ParallelFor(Tiling(args.view, shares).tasks(), threads, [&](int64_t begin, int64_t end, int) {
    Run(args, pass, Tiling(args.view, shares), begin, end, args.view.slots());
  });
  if (!Pass::kSums) return;
  const int64_t pieces = Tiling(args.view).pieces;
  args.dtype == DType::kFloat64 ? AddUpPieces<double>(args, pieces)
                                : AddUpPieces<float>(args, pieces);
}

// Its callers inline all that they can, once for each instruction set.
template <typename Pass>
[[gnu::noinline]] void SweepOnThisThread(const SweepArgs& args, const Pass& pass,
                                         int64_t factor_step) {
  const Tiling t(args.view);
  Run(args, pass, t, 0, t.tasks(), factor_step);
}

template void SweepOnThisThread(const SweepArgs&, const ResultPass&, int64_t);
template void SweepOnThisThread(const SweepArgs&, const GradientPass&, int64_t);
template void Sweep(const SweepArgs&, const MomentsPass&);
template void Sweep(const SweepArgs&, const ResultPass&);
template void Sweep(const SweepArgs&, const GradientSumsPass&);
template void Sweep(const SweepArgs&, const GradientPass&);

}  // namespace plo::detail::cpu
