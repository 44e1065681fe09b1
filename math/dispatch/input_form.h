#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "math/base/device.h"

namespace plo::detail {

// How a kernel wants an input rearranged. Whoever holds the input may keep the result between runs.
struct InputForm {
  std::string name;  // For one tensor, forms of one name hold the same bytes.
  size_t bytes;
  std::function<void(const void* from, void* to, Stream stream)> convert;
};

}  // namespace plo::detail
