#include "math/cpu/isa.h"

#include <strings.h>

#include <array>
#include <cstdlib>

#include "math/base/error.h"

namespace plo::detail::cpu {
namespace {

constexpr std::array<const char*, 3> kNames = {"baseline", "avx2", "avx512"};

// The features must match the flags in cmake/InstructionSets.cmake.
Isa Detect() {
#ifdef __x86_64__
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("f16c");
  if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    return Isa::kAvx512;
  }
  if (avx2) return Isa::kAvx2;
#endif
  return Isa::kBaseline;
}

Isa Cap() {
  const char* setting = std::getenv("PLO_CPU_ISA");
  if (setting == nullptr || *setting == '\0') return Isa::kAvx512;
  for (size_t i = 0; i < kNames.size(); ++i) {
    if (strcasecmp(setting, kNames[i]) == 0) return static_cast<Isa>(i);
  }
  throw Error(ErrorKind::kValue, "PLO_CPU_ISA must be one of {}, got '{}'", Join(kNames), setting);
}

}  // namespace

std::string_view NameOf(Isa isa) { return kNames.at(static_cast<size_t>(isa)); }

const std::vector<Isa>& UsableIsas() {
  static const std::vector<Isa> kUsable = [] {
    std::vector<Isa> usable;
    for (int i = static_cast<int>(std::min(Detect(), Cap())); i >= 0; --i) {
      usable.push_back(static_cast<Isa>(i));
    }
    return usable;
  }();
  return kUsable;
}

// Whoever runs a loop has already asked for the instruction sets, so this cannot be the first to
// fail.
// NOLINTNEXTLINE(bugprone-exception-escape)
bool FusesMultiplyAdd() noexcept { return UsableIsas().front() != Isa::kBaseline; }

}  // namespace plo::detail::cpu
