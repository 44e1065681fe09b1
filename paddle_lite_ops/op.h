#pragma once

// All that the author of an op or a kernel includes. See docs/writing-ops.md.

#include "paddle_lite_ops/framework/registration.h"  // IWYU pragma: export
