#pragma once

#include "paddle_lite_ops/framework/description.h"
#include "paddle_lite_ops/framework/saved/json.h"

namespace plo::detail {

// The `program` of a file of that format version, brought up to the current one. Throws a TypeError
// if a field is missing or of the wrong type.
Description ReadDescription(const Json& program, int version);

}  // namespace plo::detail
