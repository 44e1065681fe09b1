#pragma once

// Ordinary loops, compiled once for each instruction set within one file. Whatever the compiler
// does not inline stays code for the baseline, so no other caller can meet wider instructions.

#include <cmath>

#include "math/cpu/isa.h"

// `omp simd` for the installed headers. Without the flag that it needs, compilers warn of it.
#ifdef PLO_OMP_SIMD
#define PLO_SIMD _Pragma("omp simd")
#else
#define PLO_SIMD
#endif

namespace plo::detail::cpu {

// a * b + c, rounded once if the instruction set can. The build lets the compiler fuse nothing
// else.
template <typename T>
inline T Fused(T a, T b, T c) {
  return FusesMultiplyAdd() ? std::fma(a, b, c) : a * b + c;
}

// Each of these tells the compiler what Fused will find, so that no branch is left of it.
template <bool kIsWidest, typename F>
[[gnu::flatten]] void WithBaseline(const F& work) {
  if (kIsWidest && FusesMultiplyAdd()) __builtin_unreachable();
  work();
}

#ifdef __x86_64__
// The features must be among those that isa.cc asks the processor for.
template <typename F>
[[gnu::flatten, gnu::target("avx2,fma")]] void WithAvx2(const F& work) {
  if (!FusesMultiplyAdd()) __builtin_unreachable();
  work();
}

template <typename F>
[[gnu::flatten, gnu::target("avx512f,avx512bw,avx512dq,avx512vl,fma")]] void WithAvx512(
    const F& work) {
  if (!FusesMultiplyAdd()) __builtin_unreachable();
  work();
}
#endif

// Calls work(), whose loops marked `omp simd` get the widest vectors there are. Without kPays there
// is only the copy for the baseline.
template <bool kPays = true, typename F>
void WithWidestVectors(const F& work) {
#ifdef __x86_64__
  if constexpr (kPays) {
    const Isa isa = UsableIsas().front();
    if (isa == Isa::kAvx512) return WithAvx512(work);
    if (isa == Isa::kAvx2) return WithAvx2(work);
  }
#endif
  WithBaseline<kPays>(work);
}

}  // namespace plo::detail::cpu
