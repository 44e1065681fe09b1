#pragma once

#include "math/loops/on_target.h"

namespace plo::detail {

// As ForEachLine, for lines whose finishing takes longer than their sums.
template <typename Body>
void FinishLines(Target target, int64_t lines, int64_t length, const Body& body) {
  const AxisView view{lines, length, 1};
  if (target.device != Device::kCPU) return ForEachLine(target, view, body);
  cpu::ForEachIndex(lines, 256 + 4 * length, [&](int64_t number) { body(Line(view, number)); });
}

}  // namespace plo::detail
