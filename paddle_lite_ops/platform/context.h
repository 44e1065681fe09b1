#pragma once

#include <cstddef>
#include <memory>

#include "paddle_lite_ops/platform/place.h"

namespace plo {

struct RunContext;

class Allocator {
 public:
  virtual ~Allocator() = default;

  // Memory aligned to at least 64 bytes, usable in the order of the context's stream. It is
  // released in that order too, so work that is still queued there may go on using it.
  virtual std::shared_ptr<void> Allocate(size_t bytes, const RunContext& context) = 0;
};

// Where a run happens. Another framework can lend its stream and its allocator.
struct RunContext {
  Place place;
  Stream stream = nullptr;
  Allocator* allocator = nullptr;      // Null for the place's own.
  std::shared_ptr<void> stream_owner;  // Held for as long as memory of this run lives.

  // Throws a MemoryError.
  std::shared_ptr<void> Allocate(size_t bytes) const;
};

namespace detail {

// Returns the memory that the allocators hold for reuse.
void ReleaseCachedMemory();

// Has new memory filled with a pattern, so that tests notice an element that no kernel wrote.
// Returns the earlier setting.
bool SetPoisonAllocations(bool poison);

}  // namespace detail
}  // namespace plo
