#pragma once

// What Winograd's forward pass and the filter's gradient share: the terms of x, and products.

#include "math/conv/cpu/streams.h"
#include "math/conv/cpu/winograd_job.h"

namespace plo::detail::cpu {

inline constexpr int kProductVectors = kVectorBytes == 64 ? 4 : 2;

// The 4x4 pixels of x that a quad reads in one slab of its window.
class QuadInputs {
 public:
  // Of nothing but padding.
  explicit QuadInputs(const float* zeros) {
    Unrolled<kTerms>([&](int i) PLO_LAMBDA { pixels_[i] = zeros; });
  }

  PLO_INLINE QuadInputs(const ConvProblem& p, const void* x, const float* zeros,
                        const Quads::Quad& quad, int64_t slab) {
    const auto has = [](const Axis& axis, int64_t at) { return at >= 0 && at < axis.input; };
    const int64_t d = quad.d - p.d.pad_begin + slab * p.d.dilation, h = quad.h - p.h.pad_begin,
                  w = quad.w - p.w.pad_begin;
    const int64_t first =
        (((quad.sample * p.d.input + d) * p.h.input + h) * p.w.input + w) * p.inputs;
    const int64_t column = p.w.dilation * p.inputs, row = p.h.dilation * p.w.input * p.inputs;
    const auto point = [&](const auto& is_real) PLO_LAMBDA {
      Unrolled<kTerms>([&](int i) PLO_LAMBDA {
        pixels_[i] = is_real(i / 4, i % 4)
                         ? static_cast<const float*>(x) + (first + i / 4 * row + i % 4 * column)
                         : zeros;
      });
    };
    const auto is_real = [&](int i, int j) PLO_LAMBDA {
      return has(p.d, d) && has(p.h, h + i * p.h.dilation) && has(p.w, w + j * p.w.dilation);
    };
    is_real(0, 0) && is_real(3, 3) ? point([](int, int) { return true; }) : point(is_real);
  }

  // Writes the terms of so many channels, at most a vector of them.
  PLO_INLINE void Transform(int64_t channel, int count, float* to, int64_t pitch) const {
    const auto transform = [&](const auto& load) PLO_LAMBDA {
      Unrolled<4>([&](int i) PLO_LAMBDA {
        FloatVector row[4];
        Unrolled<4>([&](int j) PLO_LAMBDA {
          row[j] = Term(i, [&](int k) PLO_LAMBDA { return load(pixels_[4 * k + j] + channel); });
        });
        Unrolled<4>([&](int j) PLO_LAMBDA {
          Store(to, Term(j, [&](int k) PLO_LAMBDA { return row[k]; }), kWidth);
          to += pitch;
        });
      });
    };
    if (count == kWidth) [[likely]] {
      transform([](const float* from) PLO_LAMBDA { return Load(from); });
    } else {
      transform([count](const float* from) { return LoadSome(from, count); });
    }
  }

 private:
  template <typename F>
  static PLO_INLINE FloatVector Term(int term, const F& input) {
    if (term == 0) return input(0) - input(2);
    if (term == 1) return input(1) + input(2);
    return term == 2 ? input(2) - input(1) : input(1) - input(3);
  }

  const float* pixels_[kTerms];
};

// A few rows of a matrix product, in registers.
template <int kRows, int kVectors>
struct Products {
  // Adds the outer product of scalars that are kApart from each other, and a row of vectors.
  template <int kApart>
  PLO_INLINE void Add(const float* scalars, const float* vectors) {
    FloatVector factors[kVectors];
    Unrolled<kVectors>([&](int v) PLO_LAMBDA { factors[v] = Load(vectors + v * kWidth); });
    Unrolled<kRows>([&](int i) PLO_LAMBDA {
      const auto scalar = Broadcast<FloatVector>(scalars[i * kApart]);
      Unrolled<kVectors>([&](int v)
                             PLO_LAMBDA { at[i][v] = MultiplyAdd(scalar, factors[v], at[i][v]); });
    });
  }

  // A long sum rounds less if each stretch is added up on its own.
  PLO_INLINE void Write(float* to, int64_t row, bool adds) {
    Unrolled<kRows>([&](int i) PLO_LAMBDA {
      Unrolled<kVectors>([&](int v) PLO_LAMBDA {
        float* const own = to + i * row + v * kWidth;
        Store(own, adds ? at[i][v] + Load(own) : at[i][v], kWidth);
      });
    });
  }

  FloatVector at[kRows][kVectors] = {};
};

// Calls visit<kRows>(first) for groups of rows that cover `count`, rounded up to an even number.
template <typename F>
PLO_INLINE void ForEachRowGroup(int64_t count, const F& visit) {
  int64_t first = 0;
  for (; count - first > 4; first += kProductRows) visit.template operator()<kProductRows>(first);
  if (count - first > 2) return visit.template operator()<4>(first);
  if (count > first) visit.template operator()<2>(first);
}

// Calls visit<kVectors>().
template <int kMost = kProductVectors, typename F>
PLO_INLINE void VisitVectors(int64_t vectors, const F& visit) {
  if constexpr (kMost > 1) {
    if (vectors < kMost) return VisitVectors<kMost - 1>(vectors, visit);
  }
  visit.template operator()<kMost>();
}

// A sum that is finite only if all that it was shown is.
class FiniteWitness {
 public:
  PLO_INLINE void Show(FloatVector value) { sum_ += value * 0; }
  bool AreAllFinite() const { return !AnyLane(sum_ != 0); }

 private:
  FloatVector sum_{};
};

bool ConvolveQuads(const PackedJob& job, const ConvArgs& args, const WinogradTask& task);
bool DifferentiateQuads(const ConvProblem& p, const ConvArgs& args, const WinogradFilterTask& task);

}  // namespace plo::detail::cpu
