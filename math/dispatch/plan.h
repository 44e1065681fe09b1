#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <utility>

#include "math/base/integer.h"
#include "math/dispatch/input_form.h"
#include "math/dispatch/selection.h"

namespace plo::detail {

struct NoTraits {};

// A kernel made ready for one problem. Unless its family says otherwise, its tensors are aligned to
// 16 bytes, and the workspace to 64.
template <typename Args, typename Traits = NoTraits>
struct FunctorPlan : Traits {
  std::function<void(const Args&)> run;
  size_t workspace_size = 0;
  // If the problem offers to keep an input, and the kernel then wants it in another form.
  std::shared_ptr<const InputForm> form;
};

template <typename Args, typename Run>
PlanOr<FunctorPlan<Args>> PlanOf(Run run, size_t workspace_size = 0,
                                 std::shared_ptr<const InputForm> form = nullptr) {
  return std::make_shared<FunctorPlan<Args>>(
      FunctorPlan<Args>{{}, std::move(run), workspace_size, std::move(form)});
}

// Shares a workspace out, in parts that keep its alignment.
class WorkspaceLayout {
 public:
  struct Part {
    size_t at = 0;

    template <typename T = std::byte>
    T* In(void* workspace) const {
      return reinterpret_cast<T*>(static_cast<std::byte*>(workspace) + at);
    }
  };

  Part Add(size_t bytes) { return {std::exchange(size_, size_ + RoundUp(bytes, 256))}; }
  size_t size() const { return size_; }

 private:
  size_t size_ = 0;
};

}  // namespace plo::detail
