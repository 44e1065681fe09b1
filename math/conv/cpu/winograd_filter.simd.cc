// A part of the filter's gradient, as the transpose of each step of winograd.simd.cc.

#include "math/conv/cpu/winograd_terms.h"

namespace plo::detail::cpu {
namespace {

constexpr int kBlock = kProductVectors * kWidth;

class Differentiator {
 public:
  Differentiator(const ConvProblem& p, const ConvArgs& args, const WinogradFilterTask& task)
      : p_(p), args_(args), task_(task), quads_(p) {}

  bool Run() const {
    Quads::Quad quad = quads_[task_.quads.begin];
    for (int64_t first = task_.quads.begin; first < task_.quads.end; first += task_.step) {
      const int64_t count = Min(task_.quads.end - first, task_.step);
      for (int64_t i = 0; i < count; ++i, quads_.Advance(quad)) {
        TransformX(quad, i);
        TransformY(quad, i);
      }
      Multiply(count, first > task_.quads.begin);
    }
    return WriteResults();
  }

 private:
  [[gnu::noinline]] void TransformX(const Quads::Quad& quad, int64_t row) const {
    const QuadInputs pixels(p_, args_.x, task_.zeros, quad, task_.slab);
    const int64_t first = task_.inputs.begin, count = task_.inputs.size();
    const int64_t pitch = task_.x.pitch, block = task_.step * kBlock;
    float* const to = task_.x.data + row * kBlock;
    for (int64_t c = 0; c < count; c += kWidth) {
      pixels.Transform(first + c, static_cast<int>(Min(count - c, kWidth)),
                       to + c / kBlock * block + c % kBlock, pitch);
    }
  }

  // The last term lacks its minus sign, which Tap supplies.
  template <typename F>
  static PLO_INLINE FloatVector Term(int term, const F& output) {
    if (term == 0 || term == 3) return output(term == 0 ? 0 : 1);
    return term == 1 ? output(0) + output(1) : output(0) - output(1);
  }

  template <typename F>
  static PLO_INLINE FloatVector Tap(int tap, const F& term) {
    if (tap == 1) return (term(1) - term(2)) * 0.5F;
    const FloatVector middle = (term(1) + term(2)) * 0.5F;
    return tap == 0 ? middle + term(0) : middle - term(3);
  }

  [[gnu::noinline]] void TransformY(const Quads::Quad& quad, int64_t row) const {
    const float* pixels[4];
    Unrolled<4>([&](int i) PLO_LAMBDA {
      const int64_t pixel = quads_.PixelOf(quad, i / 2, i % 2);
      pixels[i] = pixel < 0 ? task_.zeros : static_cast<const float*>(args_.y) + pixel * p_.outputs;
    });
    const int64_t pitch = task_.y.pitch, end = task_.outputs.end;
    float* to = task_.y.data + row * task_.y_row;
    for (int64_t c = task_.outputs.begin; c < end; c += kWidth, to += kWidth) {
      FloatVector values[4];
      Unrolled<4>([&](int i) PLO_LAMBDA {
        values[i] = LoadSome(pixels[i] + c, static_cast<int>(Min(end - c, kWidth)));
      });
      float* own = to;
      Unrolled<kTerms>([&](int term) PLO_LAMBDA {
        const auto column = [&](int j) PLO_LAMBDA {
          return Term(term / 4, [&](int i) PLO_LAMBDA { return values[2 * i + j]; });
        };
        Store(own, Term(term % 4, column), kWidth);
        own += pitch;
      });
    }
  }

  [[gnu::noinline]] void Multiply(int64_t count, bool adds) const {
    const int64_t inputs = task_.inputs.size(), y_row = task_.y_row, sums_row = task_.sums_row;
    for (int term = 0; term < kTerms; ++term) {
      ForEachRowGroup(task_.outputs.size(), [&]<int kRows>(int64_t first) PLO_LAMBDA {
        for (int64_t c = 0; c < inputs; c += kBlock) {
          VisitVectors(CeilDiv(inputs - c, kWidth), [&]<int kVectors>() PLO_LAMBDA {
            const float* y = task_.y.data + term * task_.y.pitch + first;
            const float* x = task_.x.data + term * task_.x.pitch + c * task_.step;
            float* const sums = task_.sums.data + term * task_.sums.pitch + first * sums_row + c;
            Products<kRows, kVectors> products;
#pragma GCC unroll 4
            for (int64_t left = count; left > 0; --left, y += y_row, x += kBlock)
              products.template Add<1>(y, x);
            products.Write(sums, sums_row, adds);
          });
        }
      });
    }
  }

  [[gnu::noinline]] bool WriteResults() const {
    const ConvStrides strides = p_.filter();
    const int64_t pitch = task_.sums.pitch, end = task_.inputs.end;
    FiniteWitness witness;
    for (int64_t output = task_.outputs.begin; output < task_.outputs.end; ++output) {
      const float* sums = task_.sums.data + (output - task_.outputs.begin) * task_.sums_row;
      for (int64_t c = task_.inputs.begin; c < end; c += kWidth, sums += kWidth) {
        const auto lanes = static_cast<int>(Min(end - c, kWidth));
        float* const to = static_cast<float*>(args_.result) + strides.At(output, c, 9 * task_.slab);
        Unrolled<3>([&](int i) PLO_LAMBDA {
          FloatVector row[4];
          Unrolled<4>([&](int j) PLO_LAMBDA {
            row[j] = Tap(i, [&](int k) PLO_LAMBDA { return Load(sums + (4 * k + j) * pitch); });
          });
          Unrolled<3>([&](int j) PLO_LAMBDA {
            const FloatVector value = Tap(j, [&](int k) PLO_LAMBDA { return row[k]; });
            witness.Show(value);
            float* const own = to + (3 * i + j) * strides.position;
            if (strides.channel == 1) return Store(own, value, lanes);
            for (int lane = 0; lane < lanes; ++lane) own[lane * strides.channel] = value[lane];
          });
        });
      }
    }
    return witness.AreAllFinite();
  }

  const ConvProblem& p_;
  const ConvArgs& args_;
  const WinogradFilterTask& task_;
  const Quads quads_;
};

}  // namespace

bool DifferentiateQuads(const ConvProblem& p, const ConvArgs& args,
                        const WinogradFilterTask& task) {
  return Differentiator(p, args, task).Run();
}

}  // namespace plo::detail::cpu
