#pragma once

// All that the author of an op or a kernel includes. See docs/writing-ops.md.

#include "math/cpu/threads.h"                        // IWYU pragma: export
#include "math/window/output_size.h"                 // IWYU pragma: export
#include "paddle_lite_ops/framework/registration.h"  // IWYU pragma: export

// Strings and containers cross to the library, which would otherwise crash on them.
#if defined(_GLIBCXX_DEBUG) || (defined(_GLIBCXX_USE_CXX11_ABI) && _GLIBCXX_USE_CXX11_ABI == 0)
#error \
    "paddle_lite_ops needs the default libstdc++ ABI: drop _GLIBCXX_DEBUG and _GLIBCXX_USE_CXX11_ABI=0"
#endif
