#pragma once

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <cstring>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#if PLO_WITH_CUDA
#include <cuda_runtime_api.h>
#endif

#include "math/base/device.h"
#include "math/base/error.h"

#define PLO_SKIP_WITHOUT_GPU() \
  if (::plo::detail::CudaDeviceCount() == 0) GTEST_SKIP() << "there is no GPU"

namespace plo::test {

// A library of ops that was built beside the test program.
inline std::string LibraryPath(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").replace_filename("lib" + name + ".so");
}

template <typename F>
std::string ErrorOf(const F& function) {
  try {
    function();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

// Memory in which an overrun shows. On a GPU it has the exact size, for compute-sanitizer, and
// starts `shift` bytes past an aligned address. On the CPU it follows a page that cannot be touched
// or, with any shift, ends at one.
class Buffer {
 public:
  Buffer(Device device, const std::vector<std::byte>& contents, size_t shift = 0)
      : device_(device), size_(contents.size()), shift_(shift) {
    if (size_ == 0) return;
    void* memory = nullptr;
#if PLO_WITH_CUDA
    if (device == Device::kCUDA) {
      EXPECT_EQ(cudaMalloc(&memory, shift + size_), cudaSuccess);
      memory_.reset(memory, cudaFree);
      EXPECT_EQ(cudaMemcpy(data(), contents.data(), size_, cudaMemcpyDefault), cudaSuccess);
      return;
    }
#endif
    const auto page = static_cast<size_t>(getpagesize());
    const size_t usable = (size_ + page - 1) / page * page, mapped = usable + 2 * page;
    memory = mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memory_.reset(memory, [mapped](void* block) { munmap(block, mapped); });
    EXPECT_EQ(mprotect(static_cast<std::byte*>(memory) + page, usable, PROT_READ | PROT_WRITE), 0);
    shift_ = page + (shift == 0 ? 0 : usable - size_);
    memcpy(data(), contents.data(), size_);
  }

  // Filled with a pattern.
  Buffer(Device device, size_t size, size_t shift = 0)
      : Buffer(device, std::vector(size, std::byte{0x7b}), shift) {}

  void* data() const {
    return size_ == 0 ? nullptr : static_cast<std::byte*>(memory_.get()) + shift_;
  }

  template <typename T>
  std::vector<T> Read() const {
    std::vector<T> values(size_ / sizeof(T));
    if (size_ == 0) return values;
    if (device_ == Device::kCPU) memcpy(values.data(), data(), size_);
#if PLO_WITH_CUDA
    if (device_ == Device::kCUDA) {
      EXPECT_EQ(cudaMemcpy(values.data(), data(), size_, cudaMemcpyDefault), cudaSuccess);
    }
#endif
    return values;
  }

 private:
  Device device_;
  size_t size_, shift_;
  std::shared_ptr<void> memory_;
};

template <typename T>
std::vector<std::byte> BytesOf(const std::vector<T>& values) {
  const auto* first = reinterpret_cast<const std::byte*>(values.data());
  return {first, first + values.size() * sizeof(T)};
}

}  // namespace plo::test
