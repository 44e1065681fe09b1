#pragma once

#include <memory>
#include <vector>

#include "paddle_lite_ops/framework/tensor_info.h"
#include "paddle_lite_ops/platform/context.h"

namespace plo {
namespace detail {

class Access;
struct InputForm;
struct Storage;

}  // namespace detail

// Dense memory on a place. Copies of a Tensor share it.
class Tensor : public TensorInfo {
 public:
  // Uninitialised.
  Tensor(TensorInfo info, const RunContext& context);

  // Wraps memory that is ready in the order of the context's stream; `data` keeps its owner alive.
  Tensor(TensorInfo info, std::shared_ptr<void> data, const RunContext& context);

  // Wraps a view with strides in bytes if it is dense and aligned, in either order; else copies it.
  static Tensor FromView(const std::vector<int64_t>& shape, const std::vector<int64_t>& strides,
                         DType dtype, std::shared_ptr<void> data, const RunContext& context);

  // The contents may be written through this pointer at any time, so from here on a kernel that
  // wants them in a form of its own converts them at each run. A copy starts afresh.
  void* data() const;
  Place place() const;

  // Makes the contents ready for any later work on the context's stream. The memory is then not
  // reused before that work has ended.
  void ShareWith(const RunContext& context) const;

  // A new tensor on the context's place. On the CPU it is complete when this returns.
  Tensor CopyTo(const RunContext& context) const;
  Tensor CopyTo(const RunContext& context, MemoryOrder order) const;

  // The rest is for the framework.

  // Whoever writes through these tells an Access.
  void* address() const { return memory().get(); }
  const std::shared_ptr<void>& memory() const;

  // Whether its memory is wrapped, or data() has been called.
  bool is_exposed() const;

  // The contents in a kernel's form. A few forms are kept with the memory, unless it is exposed.
  Tensor InForm(const detail::InputForm& form, const RunContext& context) const;

 private:
  friend class detail::Access;

  void Download(void* to) const;

  std::shared_ptr<detail::Storage> storage_;
};

namespace detail {

// Copies between two tensors of one shape and dtype on the context's place, in any two orders.
void CopyDense(const TensorInfo& from_info, const void* from, MemoryOrder to_order, void* to,
               const RunContext& context);

}  // namespace detail
}  // namespace plo
