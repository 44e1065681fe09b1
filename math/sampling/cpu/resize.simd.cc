// Resizes a row at a time: sums of whole rows for the outer axes, and one pass along the row.

#include <algorithm>

#include "math/cpu/simd.h"
#include "math/sampling/cpu/resize_job.h"

namespace plo::detail::cpu {
namespace {

using Form = ResizeJob::Form;
using Term = ResizeJob::Term;

constexpr int kAheadBytes = 4096;

template <typename T>
PLO_INLINE void StoreRounded(T* to, Vector<ResizeReal<T>> v, int count) {
  if constexpr (std::is_same_v<T, uint8_t>) {
    const auto most = Broadcast<Vector<float>>(255);
    Store(to, Convert<int32_t>(Smaller(Larger(v + kHalfAndMore, Vector<float>{}), most)), count);
  } else {
    Store(to, v, count);
  }
}

// to[i] is the sum of weight * from[at + i] over the terms. `ahead` is how far on, in elements, the
// last term's row will be read later.
template <typename From, typename To>
[[gnu::noinline]] void SumRows(const Reader<From> from, const Term* terms, int count,
                               int64_t length, To* to, int64_t ahead) {
  using Real = ResizeReal<From>;
  using Reals = Vector<Real>;
  constexpr int kStep = kLanes<Real>, kGroup = 4;
  int64_t i = 0;
  for (; i + int64_t{kGroup} * kStep <= length; i += int64_t{kGroup} * kStep) {
    Reals sums[kGroup] = {};
    for (int k = 0; k < count; ++k) {
      const auto weight = Broadcast<Reals>(static_cast<Real>(terms[k].weight));
      Unrolled<kGroup>([&](int g) PLO_LAMBDA {
        const int64_t at = terms[k].at + i + int64_t{g} * kStep;
        if (ahead != 0 && g * kStep * sizeof(From) % 64 == 0) from.Prefetch(at + ahead);
        sums[g] = MultiplyAdd(weight, Convert<Real>(from.ReadInside(at)), sums[g]);
      });
    }
    Unrolled<kGroup>([&](int g) PLO_LAMBDA {
      if (ahead == 0) Prefetch(to, i + int64_t{g} * kStep + kAheadBytes / sizeof(To));
      StoreRounded(to + i + g * kStep, sums[g], kStep);
    });
  }
  for (; i < length; i += kStep) {
    Reals sum{};
    for (int k = 0; k < count; ++k) {
      if (ahead != 0) from.Prefetch(terms[k].at + i + ahead);
      sum = MultiplyAdd(Broadcast<Reals>(static_cast<Real>(terms[k].weight)),
                        Convert<Real>(from.Read(terms[k].at + i)), sum);
    }
    StoreRounded(to + i, sum, static_cast<int>(Min(length - i, kStep)));
  }
}

template <typename Reals>
PLO_INLINE Reals AddUnlessZero(Reals weights, Reals values, Reals sum) {
  return weights != 0 ? MultiplyAdd(weights, values, sum) : sum;
}

// One tile of a row, along itself, between buffers that vectors may overhang.
template <typename Real>
class RowResizer {
 public:
  RowResizer(const ResizeJob& job, int64_t tile)
      : job_(job),
        band_(job.bands[2]),
        first_(tile * job.columns),
        end_(Min(first_ + job.columns, band_.rows)),
        read_(Hull(band_.spans[first_], band_.spans[end_ - 1])) {}

  int64_t from_start() const { return read_.first * job_.inner; }
  int64_t from_length() const { return read_.count * job_.inner; }
  int64_t to_start() const { return first_ * job_.inner; }
  int64_t to_length() const { return (end_ - first_) * job_.inner; }

  [[gnu::noinline]] void Run(const Real* from, Real* to) const {
    if (job_.form == Form::kOneVector) return ByPermuting<false>(from, to);
    if (job_.form == Form::kTwoVectors) return ByPermuting<true>(from, to);
    if (job_.form == Form::kTaps) return ByTaps(from, to);
    ByPixels(from, to);
  }

 private:
  using Reals = Vector<Real>;
  using Indices = Vector<LaneInt<Real>>;
  static constexpr int64_t kStep = kLanes<Real>;

  template <bool kTwo>
  void ByPermuting(const Real* from, Real* to) const {
    const int64_t depth = band_.depth, inner = job_.inner, origin = from_start();
    const int* start = job_.starts + to_start() / kStep;
    const Real* entry = static_cast<const Real*>(job_.lanes) + to_start() * (depth + 1);
    for (const Real* end = to + to_length(); to < end; to += kStep, ++start) {
      const auto index = LoadBits<Indices>(entry);
      const Real* at = from + (*start - origin);
      Reals sum{};
      entry += kStep;
      for (int64_t k = 0; k < depth; ++k, at += inner, entry += kStep) {
        const Reals taps =
            kTwo ? Permute(Load(at), Load(at + kStep), index) : Permute(Load(at), index);
        sum = AddUnlessZero(Load(entry), taps, sum);
      }
      Store(to, sum, kStep);
    }
  }

  void ByTaps(const Real* from, Real* to) const {
    const Band band = band_;
    for (int64_t x = first_, end = end_, origin = read_.first; x < end; ++x) {
      const Span span = band.spans[x];
      const Real *weights = band.WeightsOf<Real>(x), *at = from + (span.first - origin);
      Reals sum{};
      for (int k = 0; k < span.count; k += kStep) {
        const Reals own = Iota<Indices>() < span.count - k ? Load(weights + k) : Reals{};
        sum = AddUnlessZero(own, Load(at + k), sum);
      }
      *to++ = FoldLanes(sum, [](Reals a, Reals b) PLO_LAMBDA { return a + b; });
    }
  }

  template <int kGroup>
  PLO_INLINE static void SumChannels(const Real* from, int64_t inner, const Real* weights,
                                     int count, Real* to) {
    Reals sums[kGroup] = {};
    for (int k = 0; k < count; ++k, from += inner) {
      const auto weight = Broadcast<Reals>(weights[k]);
      Unrolled<kGroup>([&](int g) PLO_LAMBDA {
        sums[g] = AddUnlessZero(weight, Load(from + g * kStep), sums[g]);
      });
    }
    Unrolled<kGroup>([&](int g) PLO_LAMBDA { Store(to + g * kStep, sums[g], kStep); });
  }

  // What a vector writes beyond its pixel, the next pixel writes again.
  void ByPixels(const Real* from, Real* to) const {
    const Band band = band_;
    const int64_t inner = job_.inner, origin = read_.first;
    for (int64_t x = first_, end = end_; x < end; ++x, to += inner) {
      const Span span = band.spans[x];
      const Real *weights = band.WeightsOf<Real>(x), *at = from + (span.first - origin) * inner;
      int64_t c = 0;
      for (; c + 3 * kStep < inner; c += 4 * kStep)
        SumChannels<4>(at + c, inner, weights, span.count, to + c);
      for (; c < inner; c += kStep) SumChannels<1>(at + c, inner, weights, span.count, to + c);
    }
  }

  const ResizeJob& job_;
  const Band& band_;
  int64_t first_, end_;
  Span read_;
};

// Some rows of one tile of one slab of the result.
template <typename T>
class TileResizer {
 public:
  using Real = ResizeReal<T>;

  TileResizer(const ResizeJob& job, int64_t slab, int64_t tile, void* scratch)
      : job_(job),
        along_(job, tile),
        from_(job.from, job.from_size),
        depths_(job.bands[0].spans[slab % job.bands[0].rows]),
        depth_weights_(job.bands[0].WeightsOf<Real>(slab % job.bands[0].rows)),
        from_pitch_(job.from_sizes[2] * job.inner),
        to_pitch_(job.bands[2].rows * job.inner),
        origin_((slab / job.bands[0].rows * job.from_sizes[0] + depths_.first) * job.from_sizes[1] *
                    from_pitch_ +
                along_.from_start()),
        to_(static_cast<T*>(job.to) + slab * job.bands[1].rows * to_pitch_ + along_.to_start()),
        terms_(job.terms.In<Term>(scratch)),
        keys_(job.keys.In<int>(scratch)),
        summed_(job.buffers.In<Real>(scratch)),
        resized_(summed_ + job.from_run) {}

  void Run(int64_t begin, int64_t end) const {
    const Band& band = job_.bands[1];
    const Reader<Real> resized(resized_, Max(job_.kept_rows, 1) * job_.to_run);
    Term* last_terms = terms_ + int64_t{job_.bands[0].depth} * band.depth;
    std::fill_n(keys_, job_.kept_rows, -1);
    for (int64_t y = begin; y < end; ++y) {
      const Span rows = band.spans[y];
      const Real* weights = band.WeightsOf<Real>(y);
      int count = 0;
      if (job_.kept_rows == 0) {
        Make(rows, weights, resized_);
        last_terms[count++] = {0, 1};
      }
      for (int k = 0; job_.kept_rows != 0 && k < rows.count; ++k) {
        if (weights[k] != 0) last_terms[count++] = {Keep(rows.first + k), weights[k]};
      }
      SumRows(resized, last_terms, count, along_.to_length(), to_ + y * to_pitch_, 0);
    }
  }

 private:
  // Sums those rows over the depths too, and resizes the sum along itself.
  void Make(Span rows, const Real* weights, Real* to) const {
    int count = 0;
    for (int64_t d = 0; d < depths_.count; ++d) {
      for (int k = 0; k < rows.count; ++k) {
        const Real weight = depth_weights_[d] * weights[k];
        if (weight == 0) continue;
        terms_[count++] = {origin_ + (d * job_.from_sizes[1] + rows.first + k) * from_pitch_,
                           weight};
      }
    }
    const int64_t step = CeilDiv(job_.from_sizes[1], job_.bands[1].rows) * from_pitch_;
    SumRows(from_, terms_, count, along_.from_length(), summed_,
            Max(step, kAheadBytes / sizeof(T)));
    along_.Run(summed_, to);
  }

  // Where that row lies among the kept ones.
  int64_t Keep(int row) const {
    const int slot = row & (job_.kept_rows - 1);
    const Real one = 1;
    if (std::exchange(keys_[slot], row) != row) Make({row, 1}, &one, resized_ + slot * job_.to_run);
    return slot * job_.to_run;
  }

  const ResizeJob& job_;
  RowResizer<Real> along_;
  Reader<T> from_;
  Span depths_;
  const Real* depth_weights_;
  int64_t from_pitch_, to_pitch_, origin_;
  T* to_;
  Term* terms_;
  int* keys_;
  Real *summed_, *resized_;
};

void Resize(const ResizeJob& job, int64_t begin, int64_t end, void* scratch) {
  const int64_t rows = job.bands[1].rows;
  ResizedTypes::TryVisit(job.dtype, [&]<typename T>() {
    for (int64_t part = begin / rows; part * rows < end; ++part) {
      TileResizer<T>(job, part / job.tiles, part % job.tiles, scratch)
          .Run(Max(begin - part * rows, 0), Min(end - part * rows, rows));
    }
  });
}

}  // namespace

PLO_SIMD_TABLE(ResizeKernel){Resize};

}  // namespace plo::detail::cpu
