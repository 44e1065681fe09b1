#pragma once

#include "math/cpu/simd_table.h"
#include "math/loops/staging.h"

namespace plo::detail::cpu {

PLO_DECLARE_SIMD_TABLE(Conversions)

}  // namespace plo::detail::cpu
