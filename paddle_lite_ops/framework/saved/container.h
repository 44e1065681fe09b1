#pragma once

// The bytes of a saved program, which docs/training.md specifies.

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "paddle_lite_ops/framework/saved/json.h"
#include "paddle_lite_ops/framework/tensor_info.h"

namespace plo::detail {

inline constexpr const char* kFormatName = "paddle_lite_ops";
inline constexpr int kFormatVersion = 2;

// What each language takes from a library of its own.
struct Codecs {
  std::function<Json(std::string_view text)> parse;                         // Throws a TypeError.
  std::function<std::string(const std::string& text)> quote;                // As JSON in ASCII.
  std::function<std::string(const std::vector<std::string_view>&)> sha256;  // In hexadecimal.
};

struct Container {
  struct Entry {
    TensorInfo info;
    std::string_view bytes;  // Within the file's.
  };

  int version = 0;
  std::string program;
  std::map<std::string, Entry> tensors;
};

// Throws a ValueError that says what is wrong with the file.
Container Unpack(std::string_view content, const Codecs& codecs);

}  // namespace plo::detail
