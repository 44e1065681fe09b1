#include "paddle_lite_ops/platform/cpu_allocator.h"

#include <sys/mman.h>

#include <bit>
#include <cstdlib>
#include <deque>
#include <mutex>

#include "math/base/integer.h"
#include "paddle_lite_ops/platform/fork.h"

namespace plo::detail {
namespace {

constexpr size_t kSmall = size_t{64} << 10;
constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kMaxCachedBytes = size_t{1} << 30;
constexpr size_t kMaxCachedBlocks = 64;

class BlockCache {
 public:
  BlockCache() { GuardAgainstFork(mutex_); }

  void* Take(size_t bytes) {
    const std::scoped_lock lock(mutex_);
    for (auto block = blocks_.begin(); block != blocks_.end(); ++block) {
      if (block->bytes != bytes) continue;
      void* memory = block->memory;
      total_ -= bytes;
      blocks_.erase(block);
      return memory;
    }
    return nullptr;
  }

  void Give(void* memory, size_t bytes) {
    const std::scoped_lock lock(mutex_);
    blocks_.push_front({memory, bytes});
    total_ += bytes;
    Trim(kMaxCachedBytes);
  }

  void Clear() {
    const std::scoped_lock lock(mutex_);
    Trim(0);
  }

 private:
  struct Block {
    void* memory;
    size_t bytes;
  };

  void Trim(size_t limit) {
    while (total_ > limit || blocks_.size() > kMaxCachedBlocks) {
      std::free(blocks_.back().memory);
      total_ -= blocks_.back().bytes;
      blocks_.pop_back();
    }
  }

  std::mutex mutex_;
  std::deque<Block> blocks_;  // The most recently used first.
  size_t total_ = 0;
};

// Never destroyed: tensors may outlive static destructors.
BlockCache& cache = *new BlockCache;

void* AllocateFresh(size_t bytes) {
  const size_t alignment = bytes >= kHugePage ? kHugePage : 64;
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, bytes) != 0) {
    ReleaseCpuCache();
    if (posix_memalign(&memory, alignment, bytes) != 0) {
      throw Error(ErrorKind::kMemory, "cannot allocate {} bytes of host memory", bytes);
    }
  }
  if (bytes >= kHugePage) madvise(memory, bytes, MADV_HUGEPAGE);
  return memory;
}

}  // namespace

std::shared_ptr<void> AllocateOnCpu(size_t bytes) {
#ifndef __SANITIZE_ADDRESS__  // Which should see the exact size.
  // malloc has a cache for each thread, but not for aligned blocks.
  if (void* block = bytes <= 512 ? std::malloc(bytes + 64) : nullptr) {
    void* aligned = static_cast<char*>(block) + -reinterpret_cast<uintptr_t>(block) % 64;
    return {aligned, [block](void*) { std::free(block); }};
  }
#endif
  if (bytes < kSmall || bytes > kMaxCachedBytes) return {AllocateFresh(bytes), std::free};
  // Eight sizes to each power of two let similar shapes share blocks.
  const size_t step = std::bit_floor(bytes) / 8;
  bytes = (bytes + step - 1) / step * step;
  void* memory = cache.Take(bytes);
  return {memory != nullptr ? memory : AllocateFresh(bytes),
          [bytes](void* block) { cache.Give(block, bytes); }};
}

void ReleaseCpuCache() { cache.Clear(); }

}  // namespace plo::detail
