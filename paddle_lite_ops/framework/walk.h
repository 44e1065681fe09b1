#pragma once

#include <optional>
#include <vector>

#include "math/training/commit.h"
#include "paddle_lite_ops/framework/execution_plan.h"
#include "paddle_lite_ops/framework/executor.h"
#include "paddle_lite_ops/framework/replay.h"
#include "paddle_lite_ops/framework/storage.h"

namespace plo::detail {

// One walk through a plan. It changes the scope wholly, or not at all.
class Walk {
 public:
  // Waits for the scope, gathers the inputs and allocates, but runs no op. `counting` holds the
  // random step; it is `scope`, if there is one.
  Walk(const ExecutionPlan& plan, const RunContext& context,
       const std::vector<const Tensor*>& feeds, Scope* scope, Scope& counting);

  bool capturing() const { return access_.capturing(); }

  std::vector<Tensor> Finish(Trace* trace);

 private:
  const Tensor& TensorOf(size_t value) const {
    return *tensors_[value];  // NOLINT(bugprone-unchecked-optional-access): callers know its home.
  }
  void* InArena(size_t at) const { return static_cast<std::byte*>(arena_.get()) + at; }
  Target target() const { return {context_.place.device, context_.stream}; }

  bool MustMove(const Tensor& tensor, const Value& value) const;
  Tensor FromScope(size_t index);
  Tensor Zeros(size_t index);
  void NoteReplaced(size_t index);
  void RequireNoCapture(const Value& value) const;
  std::vector<Piece> Drafts(bool back) const;

  std::shared_ptr<const Replays::Stretches> Graphs() const;
  void TakeAll(Trace* trace) const;
  void Take(const Step& step, const RunContext& context) const;
  void TakeTraced(const Step& step, Trace& trace) const;
  BoundOp WithAdvancedSeeds(BoundOp bound) const;
  void Commit(const DeferredCells* errors);

  const ExecutionPlan& plan_;
  const RunContext& context_;
  Scope* scope_;
  Scope& counting_;
  std::optional<Turns::Turn> turn_;
  std::shared_ptr<void> arena_;
  std::vector<std::optional<Tensor>> tensors_;
  std::vector<void*> addresses_;
  std::vector<size_t> absent_;  // The values that the scope lacked, and that start as zeros.
  // By value: the scope's tensor that an update of a copy goes back to, and, on a GPU, the one
  // whose contents a new result takes if the run has failed.
  std::vector<std::pair<size_t, Tensor>> originals_, replaced_;
  Access access_;  // Last, so that it ends before the turn does.
};

}  // namespace plo::detail
