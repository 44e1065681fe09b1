// Eigen's blocked product, called below its expression templates: only there can it be given its
// scratch memory, and block sizes that do not depend on the machine's caches.

#define EIGEN_DONT_PARALLELIZE
#include <Eigen/Core>

#include "math/cpu/vector/kernels.h"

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

template <typename T>
void Multiply(const GemmJob& job, void* scratch) {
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

}  // namespace plo::detail::cpu
