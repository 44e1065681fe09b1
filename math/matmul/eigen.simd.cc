// Eigen's blocked product, called below its expression templates: only there can it be given its
// scratch memory, and block sizes that do not depend on the machine's caches.

#define EIGEN_DONT_PARALLELIZE
#include <Eigen/Core>

#include "math/base/dtype.h"
#include "math/matmul/eigen_job.h"

namespace plo::detail::cpu {
namespace {

// Eigen computes the transposed product, so its left factor is our b.
template <typename T>
struct Blocking : Eigen::internal::level3_blocking<T, T> {
  Blocking(const GemmJob& job, T* scratch) {
    this->m_kc = EvenPiece(job.k, GemmJob::kDepth);
    this->m_mc = Min(job.n, GemmJob::kColumns);
    this->m_nc = Min(job.m, GemmJob::kRows);
    this->m_blockA = scratch;
    this->m_blockB = scratch + this->m_kc * RoundUp(this->m_mc, 16);
  }
};

// One row uses each element of b once, so packing b would only add a pass.
template <typename T, int kOrder>
void MultiplyRow(const GemmJob& job) {
  using Eigen::Index;
  using Matrix = Eigen::internal::const_blas_data_mapper<T, Index, kOrder>;
  using Row = Eigen::internal::const_blas_data_mapper<
      T, Index, kOrder == Eigen::RowMajor ? Eigen::ColMajor : Eigen::RowMajor>;
  Eigen::internal::general_matrix_vector_product<Index, T, Matrix, kOrder, false, T, Row, false>::
      run(job.n, job.k, Matrix(static_cast<const T*>(job.b.data), job.b.pitch),
          Row(static_cast<const T*>(job.a.data), 1), static_cast<T*>(job.c), 1,
          static_cast<T>(job.alpha));
}

template <typename T>
void Multiply(const GemmJob& job, void* scratch) {
  if constexpr (std::is_same_v<T, float>) {
    if (job.m == 1 && (!job.a.transposed || job.a.pitch == 1)) {
      (job.b.transposed ? MultiplyRow<T, Eigen::RowMajor> : MultiplyRow<T, Eigen::ColMajor>)(job);
      return;
    }
  }
  Blocking<T> blocking(job, static_cast<T*>(scratch));
  VisitBool(job.a.transposed, [&]<bool kTurnA>() {
    VisitBool(job.b.transposed, [&]<bool kTurnB>() {
      Eigen::internal::general_matrix_matrix_product<
          Eigen::Index, T, kTurnA ? Eigen::ColMajor : Eigen::RowMajor, false, T,
          kTurnB ? Eigen::ColMajor : Eigen::RowMajor, false, Eigen::RowMajor,
          1>::run(job.m, job.n, job.k, static_cast<const T*>(job.a.data), job.a.pitch,
                  static_cast<const T*>(job.b.data), job.b.pitch, static_cast<T*>(job.c), 1,
                  job.c_pitch, static_cast<T>(job.alpha), blocking);
    });
  });
}

}  // namespace

void MultiplyMatrices(const GemmJob& job, void* scratch) {
  if (job.k != 0) (job.wide ? Multiply<double> : Multiply<float>)(job, scratch);
}

PLO_SIMD_TABLE(GemmKernel) = {.multiply = MultiplyMatrices};

}  // namespace plo::detail::cpu
