#include "math/base/shared_library.h"

#include <dlfcn.h>

#include <filesystem>
#include <mutex>

#include "math/base/error.h"

namespace plo::detail {
namespace {

std::mutex folders_mutex;
std::vector<std::string> package_folders;

// The folder of packages that pip put this library in, if it did. A C++ program names no other.
std::vector<std::string> OwnPackageFolder() {
  Dl_info own{};
  if (dladdr(&folders_mutex, &own) == 0) return {};
  // From paddle_lite_ops/lib/libplo_math.so.
  const std::string folder = std::filesystem::path(own.dli_fname)
                                 .lexically_normal()
                                 .parent_path()
                                 .parent_path()
                                 .parent_path();
  if (!folder.ends_with("-packages")) return {};
  return {folder};
}

}  // namespace

void SetPackageFolders(std::vector<std::string> folders) {
  const std::scoped_lock lock(folders_mutex);
  package_folders = std::move(folders);
}

SharedLibrary::SharedLibrary(const std::string& name, const std::string& in_packages)
    : handle_(dlopen(name.c_str(), RTLD_NOW | RTLD_NOLOAD)) {
  const std::scoped_lock lock(folders_mutex);
  for (const std::string& folder : package_folders.empty() ? OwnPackageFolder() : package_folders) {
    if (handle_ == nullptr)
      handle_ = dlopen(Format("{}/{}/{}", folder, in_packages, name).c_str(), RTLD_NOW);
  }
  if (handle_ == nullptr) handle_ = dlopen(name.c_str(), RTLD_NOW);
  if (handle_ == nullptr) failure_ = dlerror();
}

void* SharedLibrary::Find(const char* function) {
  if (handle_ == nullptr) return nullptr;
  void* address = dlsym(handle_, function);
  if (address == nullptr) failure_ = Format("the library lacks {}", function);
  return address;
}

}  // namespace plo::detail
