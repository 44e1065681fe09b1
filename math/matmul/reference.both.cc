// The matrix product by its definition.

#include "math/loops/on_target.h"
#include "math/loops/sums.h"
#include "math/matmul/gemm.h"

namespace plo::detail {
namespace {

template <typename T>
struct ProductBody {
  using IsScalar = void;

  GemmProblem p;
  const T *a, *b;
  T* c;

  PLO_HOST_DEVICE void operator()(int64_t i) const {
    const int64_t rows = Quotient(i, p.n), matrix = Quotient(rows, p.m);
    const T* row = a + matrix * p.a_step() + (rows - matrix * p.m) * (p.transpose_a ? 1 : p.k);
    const T* column = b + matrix * p.b_step() + (i - rows * p.n) * (p.transpose_b ? p.k : 1);
    c[i] = Narrow<T>(p.alpha *
                     Dot(row, p.transpose_a ? p.m : 1, column, p.transpose_b ? 1 : p.n, p.k));
  }
};

}  // namespace

PlanOr<GemmPlan> PlanPlainGemm(const GemmProblem& p, Device device) {
  return PlanOf<GemmArgs>([p, device](const GemmArgs& args) {
    Floats::Visit(p.dtype, [&]<typename T>() {
      ForEach({device, args.stream}, p.c_size(),
              ProductBody<T>{p, static_cast<const T*>(args.a), static_cast<const T*>(args.b),
                             static_cast<T*>(args.c)},
              p.k);
    });
  });
}

}  // namespace plo::detail
