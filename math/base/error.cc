#include "math/base/error.h"

namespace plo::detail {

std::string Substitute(std::string_view pattern, std::initializer_list<std::string> texts) {
  std::string result;
  for (const std::string& text : texts) {
    const size_t hole = pattern.find("{}");
    if (hole == std::string_view::npos) break;
    result.append(pattern.substr(0, hole)).append(text);
    pattern.remove_prefix(hole + 2);
  }
  return result.append(pattern);
}

}  // namespace plo::detail
