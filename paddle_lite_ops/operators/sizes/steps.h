#pragma once

// Arithmetic on sizes, spelled as a list of steps in an attribute.

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "paddle_lite_ops/framework/dim.h"

namespace plo::detail {

// An integer, or a float that has no value while a size is unknown.
using StepValue = std::variant<Dim, std::optional<double>>;

inline constexpr const char* kStepsDoc =
    "Each is a word and its operands. `size j k` is size k of Like[j], and `int v` and `float v` "
    "are "
    "numbers. The others name earlier steps by position: `add`, `sub`, `mul`, `div` (of integers, "
    "rounded down), `min`, `max`, `less`, `equal`, and `same`, which requires two integers to be "
    "equal; `select c a b`; of floats `pow`, `sqrt`, `floor`, `ceil` and `rint`; and `to_int`, "
    "`to_float32` and `to_float64`.";

// The values of the steps that `results` names. Throws a ValueError for a step that is unsound.
std::vector<StepValue> TakeSteps(const std::vector<std::string>& steps,
                                 const std::vector<Shape>& lenders,
                                 const std::vector<int64_t>& results);

}  // namespace plo::detail
