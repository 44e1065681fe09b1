// Opening a shared library of ops.

#include <cxxabi.h>
#include <dlfcn.h>
#include <link.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>

#include "paddle_lite_ops/framework/registry.h"

namespace plo {
namespace {

std::mutex opening;
// The loader knows a library by its path, and would hand back the old one after a rebuild.
std::map<std::string, size_t> digests_of_loaded;

std::string ReadLibrary(const std::string& path) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error) throw Error(ErrorKind::kRuntime, "{}", error.message());
  std::string content(size, '\0');
  std::ifstream(path, std::ios::binary).read(content.data(), static_cast<std::streamsize>(size));
  // The loader would map the missing part, and crash. The section table ends the file.
  ElfW(Ehdr) header{};
  if (size >= sizeof(header) && content.starts_with(ELFMAG)) {
    memcpy(&header, content.data(), sizeof(header));
    if (header.e_shoff + size_t{header.e_shnum} * header.e_shentsize > size) {
      throw Error(ErrorKind::kRuntime, "the file is truncated");
    }
  }
  return content;
}

std::string ExplainLoaderError(const std::string& text) {
  constexpr std::string_view kUndefined = "undefined symbol: ";
  const size_t at = text.find(kUndefined);
  if (at == std::string::npos) return text;
  std::string symbol = text.substr(at + kUndefined.size());
  if (char* readable = abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr)) {
    symbol = readable;
    std::free(readable);
  }
  return detail::Format("it needs the missing symbol {}{}", symbol,
                        symbol.starts_with("plo::")
                            ? ", so it was built for another ABI version; build it again"
                            : "");
}

std::vector<std::string> LoadAndList(void* handle) {
  auto* entry = reinterpret_cast<const detail::OpLibrary* (*)()>(dlsym(handle, "plo_op_library"));
  PLO_ENFORCE(entry != nullptr,
              "it lacks the symbol plo_op_library; its sources must include paddle_lite_ops/op.h");
  detail::Registry::Load(*entry());
  std::vector<std::string> types;
  const auto registry = detail::Registry::Current();
  for (const auto& [type, registered] : registry->entries()) {
    if (registered.library == entry()) types.push_back(type);
  }
  return types;
}

}  // namespace

std::vector<std::string> LoadOpLibrary(const std::string& path) {
  const std::scoped_lock lock(opening);
  // A library that fails is closed again, so that a mended one can take its place. That comes last,
  // as an exception may be its own.
  std::unique_ptr<void, int (*)(void*)> handle(nullptr, dlclose);
  try {
    // dlopen would search the system's folders for a bare name.
    const std::string absolute =
        std::filesystem::absolute(path.empty() ? "." : path).lexically_normal();
    const size_t digest = std::hash<std::string>()(ReadLibrary(absolute));
    const auto known = digests_of_loaded.find(absolute);
    PLO_ENFORCE(known == digests_of_loaded.end() || known->second == digest,
                "it has changed since it was loaded. {}", detail::kAfterEditing);
    handle.reset(dlopen(absolute.c_str(), RTLD_NOW | RTLD_LOCAL));
    if (!handle) throw Error(ErrorKind::kRuntime, "{}", ExplainLoaderError(dlerror()));
    std::vector<std::string> types = LoadAndList(handle.get());
    [[maybe_unused]] const void* kept_for_good = handle.release();
    digests_of_loaded[absolute] = digest;
    return types;
  } catch (const Error& error) {
    throw Error(error.kind(), "cannot load {}: {}", path, error.what());
  }
}

}  // namespace plo
