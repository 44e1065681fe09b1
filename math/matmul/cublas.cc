#include "math/matmul/gemm.h"

#include <cublas_v2.h>

#include <array>

#include "math/base/shared_library.h"
#include "math/cuda/libraries.h"

namespace plo::detail::cublas {
namespace {

struct Api {
  SharedLibrary library{
      Format("libcublas.so.{}", CUBLAS_VER_MAJOR),
      CUBLAS_VER_MAJOR < 13 ? "nvidia/cublas/lib" : Format("nvidia/cu{}/lib", CUBLAS_VER_MAJOR)};
  PLO_IMPORT(cublasGetStatusString);
  PLO_IMPORT(cublasCreate_v2);
  PLO_IMPORT(cublasSetMathMode);
  PLO_IMPORT(cublasSetStream_v2);
  PLO_IMPORT(cublasSetWorkspace_v2);
  PLO_IMPORT(cublasGemmStridedBatchedEx_64);
};

const Api& GetApi() {
  static const auto* const kApi = new Api;
  return *kApi;
}

void Check(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Error(cuda::KindOfFailure(status == CUBLAS_STATUS_ALLOC_FAILED), "cuBLAS failed: {}",
              GetApi().cublasGetStatusString(status));
}

cublasHandle_t Handle() {
  return cuda::HandleOfThisThread<cublasContext>([] {
    cublasHandle_t made = nullptr;
    Check(GetApi().cublasCreate_v2(&made));
    Check(GetApi().cublasSetMathMode(made, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));
    return made;
  });
}

// With a workspace of the caller's, its results do not depend on what other streams are doing.
constexpr size_t kWorkspaceBytes = size_t{32} << 20;

// cuBLAS is column-major, so it is asked for the transposed product.
void Multiply(const GemmProblem& p, const GemmArgs& args) {
  const Api& api = GetApi();
  cublasHandle_t handle = Handle();
  Check(api.cublasSetStream_v2(handle, static_cast<cudaStream_t>(args.stream)));
  const size_t skip = -reinterpret_cast<uintptr_t>(args.workspace) % 256;
  Check(api.cublasSetWorkspace_v2(handle, static_cast<char*>(args.workspace) + skip,
                                  kWorkspaceBytes));
  const cudaDataType type =
      std::array{CUDA_R_32F, CUDA_R_64F, CUDA_R_16F, CUDA_R_16BF}.at(static_cast<size_t>(p.dtype));
  const bool wide = p.dtype == DType::kFloat64;
  const bool tf32 = p.dtype == DType::kFloat32 && p.flags.allow_tf32;
  const std::array<double, 2> doubles = {p.alpha, 0};
  const std::array<float, 2> floats = {static_cast<float>(p.alpha), 0};
  const auto scalar = [&](int i) {
    return wide ? static_cast<const void*>(&doubles[i]) : &floats[i];
  };
  Check(api.cublasGemmStridedBatchedEx_64(
      handle, p.transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N, p.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N,
      p.n, p.m, p.k, scalar(0), args.b, type, p.b_pitch(), p.b_step(), args.a, type, p.a_pitch(),
      p.a_step(), scalar(1), args.c, type, p.n, p.m * p.n, p.batch,
      wide ? CUBLAS_COMPUTE_64F : (tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F),
      CUBLAS_GEMM_DEFAULT));
}

}  // namespace

PlanOr<GemmPlan> PlanGemm(const GemmProblem& problem) {
  if (const std::string& failure = GetApi().library.failure(); !failure.empty()) {
    return Decline("cuBLAS cannot be loaded: {}", failure);
  }
  if (problem.dtype == DType::kBFloat16 &&
      cuda::CurrentDevice(cudaDevAttrComputeCapabilityMajor) < 8) {
    return Decline("bfloat16 needs sm_80");
  }
  return PlanOf<GemmArgs>([problem](const GemmArgs& args) { Multiply(problem, args); },
                          kWorkspaceBytes + 256);
}

}  // namespace plo::detail::cublas
