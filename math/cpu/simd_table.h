#pragma once

// The way from code for the baseline into a family's .simd.cc files. Those are compiled once per
// instruction set, each time into a library of its own that exports only the families' tables, so
// that the linker can never hand an AVX-512 copy of an inline function to other code.

#include "math/cpu/isa.h"

namespace plo::detail::cpu {

template <typename Table>
const Table& KernelsFor(Isa isa);

}  // namespace plo::detail::cpu

#ifdef __x86_64__
#define PLO_TABLE_FOR(isa, prefix) \
  ((isa) == Isa::kAvx512 ? prefix##avx512 : ((isa) == Isa::kAvx2 ? prefix##avx2 : prefix##baseline))
#else
#define PLO_TABLE_FOR(isa, prefix) prefix##baseline
#endif

// Both belong in the namespace plo::detail::cpu.
#define PLO_DECLARE_SIMD_TABLE(Table)                                                \
  extern "C" const Table plo_kernels_##Table##_baseline, plo_kernels_##Table##_avx2, \
      plo_kernels_##Table##_avx512;                                                  \
  template <>                                                                        \
  inline const Table& KernelsFor<Table>([[maybe_unused]] Isa isa) {                  \
    return PLO_TABLE_FOR(isa, plo_kernels_##Table##_);                               \
  }

#define PLO_TABLE_OF(Table, isa) plo_kernels_##Table##_##isa
#define PLO_EXPANDED_TABLE_OF(Table, isa) PLO_TABLE_OF(Table, isa)
#define PLO_SIMD_TABLE(Table) const Table PLO_EXPANDED_TABLE_OF(Table, PLO_ISA)
