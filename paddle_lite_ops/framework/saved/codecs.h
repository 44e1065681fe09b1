#pragma once

#include "paddle_lite_ops/framework/saved/container.h"

namespace plo::detail {

// By nlohmann's JSON library and OpenSSL. Throws if either is absent.
Codecs NativeCodecs();

}  // namespace plo::detail
