#pragma once

#include <string>

#include "paddle_lite_ops/framework/op_info.h"

namespace plo::detail {

void CheckSnakeCase(const char* what, const std::string& name);

// Throws unless the op is complete, documented and callable from Python. Passes the defaults
// through their checkers.
void CheckDeclaration(OpInfo& op);

}  // namespace plo::detail
