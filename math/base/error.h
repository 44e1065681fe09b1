#pragma once

#include <cstdint>
#include <exception>
#include <initializer_list>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace plo {

// In Python: ValueError, TypeError, NotImplementedError, MemoryError and RuntimeError.
enum class ErrorKind : uint8_t { kValue, kType, kNotImplemented, kMemory, kRuntime };

namespace detail {

template <typename T>
std::string ToText(const T& value) {
  std::ostringstream text;
  text << std::boolalpha << value;
  return text.str();
}

template <typename Range>
std::string Join(const Range& items, std::string_view separator = ", ") {
  std::string text;
  std::string_view before;
  for (const auto& item : items) {
    text.append(before).append(ToText(item));
    before = separator;
  }
  return text;
}

template <typename T>
std::string ToText(const std::vector<T>& items) {
  return "[" + Join(items) + "]";
}

std::string Substitute(std::string_view pattern, std::initializer_list<std::string> texts);

// Replaces each {} with the next argument.
template <typename... Args>
std::string Format(std::string_view pattern, const Args&... args) {
  return Substitute(pattern, {ToText(args)...});
}

}  // namespace detail

// The only exception that the library throws on purpose.
class Error : public std::exception {
 public:
  template <typename... Args>
  Error(ErrorKind kind, std::string_view pattern, const Args&... args)
      : kind_(kind), message_(detail::Format(pattern, args...)) {}

  ErrorKind kind() const { return kind_; }
  const char* what() const noexcept override { return message_.c_str(); }

 private:
  ErrorKind kind_;
  std::string message_;
};

}  // namespace plo

// Throws a ValueError unless the condition holds: PLO_ENFORCE(n > 0, "n must be positive, got {}",
// n).
#define PLO_ENFORCE(condition, ...)                              \
  do {                                                           \
    if (!(condition)) [[unlikely]] {                             \
      throw ::plo::Error(::plo::ErrorKind::kValue, __VA_ARGS__); \
    }                                                            \
  } while (false)
