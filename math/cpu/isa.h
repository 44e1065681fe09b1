#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace plo::detail::cpu {

// The baseline is SSE2 on x86-64 and NEON on Arm.
enum class Isa : uint8_t { kBaseline, kAvx2, kAvx512 };

std::string_view NameOf(Isa isa);

constexpr int VectorBytes(Isa isa) { return 16 << static_cast<int>(isa); }

// What the processor has and PLO_CPU_ISA allows, widest first.
const std::vector<Isa>& UsableIsas();

// Whether the widest of those can multiply and add in one step.
[[gnu::const]] bool FusesMultiplyAdd() noexcept;

}  // namespace plo::detail::cpu
